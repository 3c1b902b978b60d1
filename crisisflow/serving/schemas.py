"""The request and response schemas, from which the OpenAPI page is generated."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, PlainValidator

from crisisflow.io.image_sources import MAX_IMAGES_PER_POST, decode_base64_images
from crisisflow.io.record_fields import Record
from crisisflow.io.records import ParsedPost, format_id, read_post
from crisisflow.types import MAX_CHARACTERS

MAX_BODY_BYTES = 32 * 10**6
MAX_POSTS = 1000
_MAX_FEED_NAME_LENGTH = 200


class PostSchema(BaseModel):
    """The usual fields of a post. A record of a known export is also accepted."""

    id: str | int | None = Field(None, description="Echoed in the response.")
    text: str | None = Field(None, max_length=MAX_CHARACTERS)
    image: str | list[str] | None = Field(
        None, description=f"Up to {MAX_IMAGES_PER_POST} base64-encoded images."
    )
    created_at: str | float | None = None


def _parse_post(raw_post: Any) -> ParsedPost:
    """Read any JSON value as a post. One that is invalid gets an `error`, and raises nothing."""
    if isinstance(raw_post, str):
        raw_post = {"text": raw_post}
    if not isinstance(raw_post, dict):
        return ParsedPost(error="the post is neither an object nor a string")
    # JSON within a string is not decoded, as it would bypass the limit on JSON values.
    post = read_post(Record(raw_post))
    if post.image is not None:
        post = post._replace(image=decode_base64_images(post.image))
    if isinstance(post.id, bool | float):
        post = post._replace(id=format_id(post.id))
    if isinstance(post.time, str) and len(post.time) > MAX_CHARACTERS:
        post = post._replace(time=None, error=f"created_at is over {MAX_CHARACTERS:,} characters")
    return post


class PredictRequest(BaseModel):
    posts: Annotated[
        list[Annotated[Any, PlainValidator(_parse_post, json_schema_input_type=PostSchema | str)]],
        Field(
            max_length=MAX_POSTS,
            description="Each post is an object, or a string with its text.",
            examples=[[{"id": "7", "text": "The river burst its banks, we need boats"}]],
        ),
    ]
    locate: bool | None = Field(
        None,
        description="Add `locations`, `place`, `latitude` and `longitude`. "
        "The default is true under `serve --locate`.",
    )
    probabilities: bool | None = Field(
        None,
        description="Add `<target>_probability_<class>` for each class. "
        "The default is true under `serve --probabilities`.",
    )
    feed: str | None = Field(
        None,
        max_length=_MAX_FEED_NAME_LENGTH,
        description="Earlier requests with the same `feed` help to settle ambiguous place names.",
        examples=[None],
    )


class BaseResponse(BaseModel):
    model: str
    version: str | None = Field(description="Null for a model that was never registered.")


class HealthResponse(BaseResponse):
    status: str = "ok"


class PredictResponse(BaseResponse):
    predictions: list[dict[str, Any]] = Field(
        description="One per post, in order: `id`, each target's label and score, and `error`.",
        examples=[[{"id": "7", "relevance": "disaster", "relevance_score": 0.98, "error": None}]],
    )


class ErrorResponse(BaseResponse):
    detail: str = Field(description="The cause of the error.")
