"""Extract the model's input fields from a user's table, before cleaning or decoding."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from crisisflow.config.columns import FieldPaths
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.io.image_sources import (
    ImageSources,
    resolve_image_sources,
    validate_image_directory,
)
from crisisflow.io.record_tables import PostColumns, get_post_columns, parse_post_times
from crisisflow.io.records import ParsedPost, format_id
from crisisflow.types import MAX_CHARACTERS, ImageSource

type RawPosts = str | pd.DataFrame | Iterable[str | None] | Iterable[Mapping[str, Any]]

# By input field of a model, the field of a `ParsedPost` that it is read from.
_CONTENT_FIELDS = {"text": "text", "photos": "image"}


class InputRow(NamedTuple):
    """The raw fields of one post, and the errors from reading them. Hashable, as a cache key."""

    images: tuple[ImageSource, ...]
    text: str
    time: float | None  # seconds since the Unix epoch
    errors: tuple[str, ...]

    @classmethod
    def from_text(
        cls,
        text: str,
        images: tuple[ImageSource, ...] = (),
        time: float | None = None,
        errors: tuple[str | None, ...] = (),
    ) -> InputRow:
        """Build a row, replacing a `text` longer than `MAX_CHARACTERS` with an error."""
        if len(text) > MAX_CHARACTERS:
            text = ""
            errors = (f"the text is over {MAX_CHARACTERS:,} characters", *errors)
        return cls(images, text, time, tuple(filter(None, errors)))

    @property
    def paths(self) -> tuple[Path, ...]:
        return ImageSources(self.images).paths

    def describe_missing_input(self, input_fields: Collection[str]) -> str:
        """Return the error for a row in which all of `input_fields` are empty after cleaning."""
        messages = []
        if "text" in input_fields:
            messages.append("no words to score, only links or mentions" if self.text else "no text")
        if "photos" in input_fields:
            messages.append("no photo")
        return " and ".join(messages)


class ParsedChunk(NamedTuple):
    """A post and an input row for each row of a table.

    `columns` has the output columns `id`, `text` and `created_at`, or nothing for a plain table.
    """

    posts: list[ParsedPost]
    rows: list[InputRow]
    columns: dict[str, list[str | None]]


@dataclass
class RowReader:
    """Reads the chunks of one table. The first chunk validates the columns and `image_directory`.

    If `is_streaming`, a later line may still have the text column, so a missing column is stored
    in `deferred_error` and not raised. `reports_posts` is set by the first chunk whose posts are
    not simply in its columns, and adds `ParsedChunk.columns` from then on.
    """

    input_fields: frozenset[str]
    paths: FieldPaths = field(default_factory=FieldPaths)
    image_directory: Path = field(default_factory=Path)
    is_streaming: bool = False
    reports_posts: bool = False
    deferred_error: CrisisflowError | None = field(default=None, init=False)
    _has_valid_columns: bool = field(default=False, init=False)
    _has_valid_image_directory: bool = field(default=False, init=False)

    def read_rows(self, table: pd.DataFrame) -> list[InputRow]:
        return self.read_chunk(table).rows

    def read_chunk(self, table: pd.DataFrame) -> ParsedChunk:
        columns = get_post_columns(table, self.paths)
        self.reports_posts |= bool(self.paths.id or self.paths.time)
        posts = columns.read_posts(table, self.post_fields)
        if not self._has_valid_columns:
            self._validate_or_defer(columns, table, posts)
        self.reports_posts |= columns.is_derived(table, posts)

        times: list[tuple[float | None, str | None]] = [(None, None)] * len(posts)
        if "time" in self.post_fields:
            times = _parse_times(posts)
        output_columns = _build_post_columns(posts, times) if self.reports_posts else {}
        return ParsedChunk(posts, self._build_rows(posts, times), output_columns)

    def build_rows(self, posts: Sequence[ParsedPost]) -> list[InputRow]:
        """Return the input row of each of `posts`, which need not come from a table."""
        reads_time = "time" in self.input_fields
        times = _parse_times(posts) if reads_time else [(None, None)] * len(posts)
        return self._build_rows(posts, times)

    @property
    def post_fields(self) -> list[str]:
        """The fields of each `ParsedPost` that have to be read."""
        needs_time = self.reports_posts or "time" in self.input_fields
        return [*self._content_fields, *(["id", "time"] if needs_time else [])]

    @property
    def _content_fields(self) -> list[str]:
        return [name for key, name in _CONTENT_FIELDS.items() if key in self.input_fields]

    def _build_rows(
        self, posts: Sequence[ParsedPost], times: Sequence[tuple[float | None, str | None]]
    ) -> list[InputRow]:
        reads_text = "text" in self.input_fields
        reads_time = "time" in self.input_fields
        return [
            InputRow.from_text(
                post.text if reads_text else "",
                images.sources,
                time if reads_time else None,
                (post.error, images.error, time_error),
            )
            for post, images, (time, time_error) in zip(
                posts, self._read_images(posts), times, strict=True
            )
        ]

    def _read_images(self, posts: Sequence[ParsedPost]) -> list[ImageSources]:
        if "photos" not in self.input_fields or all(post.image is None for post in posts):
            return [ImageSources()] * len(posts)
        images = resolve_image_sources([post.image for post in posts], self.image_directory)
        if not self._has_valid_image_directory:
            validate_image_directory(images)
            self._has_valid_image_directory = any(row_images.sources for row_images in images)
        return images

    def _validate_or_defer(
        self, columns: PostColumns, table: pd.DataFrame, posts: list[ParsedPost]
    ) -> None:
        try:
            self.validate_columns(columns, table, posts)
        except CrisisflowError as error:
            if not self.is_streaming:
                raise
            if not self.deferred_error:
                log.info("So far, %s.", error)
            self.deferred_error = error
        else:
            self._has_valid_columns = True
            self.deferred_error = None

    def validate_columns(
        self, columns: PostColumns, table: pd.DataFrame, posts: list[ParsedPost]
    ) -> None:
        """Raise if a selected field is missing, or all are. A multimodal model needs only one."""
        fields = self._content_fields
        has_content = any(columns.has_field(name, posts) for name in fields)
        for name in (*fields, "id", "time"):
            if getattr(self.paths, name):
                columns.require_field(name, table, posts)
        for name in fields:
            names = columns.list_columns(name)
            if len(table.columns) and not has_content:
                columns.require_field(name, table, posts)
            elif len(names) > 1 and not columns.is_derived(table, posts):
                log.info("Reading `%s`. To read another column, pass --%s-column.", names[0], name)
            elif not columns.has_field(name, posts):
                log.info("There is no `%s` column, so the posts are scored without one.", name)


def _parse_times(posts: Sequence[ParsedPost]) -> list[tuple[float | None, str | None]]:
    """Return a (timestamp, error) pair for each post, from its time or its tweet id."""
    parsed = parse_post_times(posts)
    parsed = parsed.astype(object).where(parsed.notna(), None)
    return list(parsed.itertuples(index=False, name=None))


def _build_post_columns(
    posts: Sequence[ParsedPost], times: Sequence[tuple[float | None, str | None]]
) -> dict[str, list[str | None]]:
    return {
        "id": [format_id(post.id) for post in posts],
        "text": [post.text or None for post in posts],
        "created_at": [None if time is None else _format_time(time) for time, _ in times],
    }


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def to_table(posts: RawPosts) -> pd.DataFrame:
    if isinstance(posts, pd.DataFrame):
        return posts
    items = [posts] if isinstance(posts, Mapping) else list(posts)
    index = posts.index if isinstance(posts, pd.Series) else None
    records = [item if isinstance(item, Mapping) else {"text": item} for item in items]
    # With an inferred dtype, integer ids beside a missing value become floats and lose digits.
    return pd.DataFrame(records or {"text": []}, index, dtype=object)
