"""Turn a record into a post's id, text, time and images. Every interface reads posts with this."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from crisisflow.config.columns import (
    ID_COLUMNS,
    IMAGE_COLUMNS,
    TEXT_COLUMNS,
    TIME_COLUMNS,
    TWEET_ID_COLUMN,
    FieldPaths,
)
from crisisflow.io.columns import normalize_name, to_text
from crisisflow.io.exports import (
    Export,
    evaluate_expression,
    evaluate_scalar,
    list_candidate_exports,
)
from crisisflow.io.record_fields import Record, is_blank, is_nested, restore_cell
from crisisflow.io.record_text import select_complete_text, to_post_text

_FULL_TEXT_COLUMN = "full_text"
_MAX_EXACT_FLOAT = 2**53
_MAX_NESTING_DEPTH = 3  # as in a Label Studio task of an item of a Bluesky feed


class ParsedPost(NamedTuple):
    """The fields of a record. `id`, `time` and `image` are unparsed cells, or None."""

    text: str = ""
    id: Any = None
    time: Any = None
    image: Any = None
    error: str | None = None
    export: Export | None = None
    has_tweet_id: bool = False


def read_post(record: Record, paths: FieldPaths | None = None) -> ParsedPost:
    """Read `record` as a known export, or else by its field names. `paths` overrides both."""
    post = _detect_post(record, _MAX_NESTING_DEPTH)
    if paths and any(paths):
        post = _read_selected_fields(record, paths, post)
    if post.export and not post.text and post.image is None:
        return post._replace(time=None, has_tweet_id=False)  # an event such as a deletion
    return post


def _read_selected_fields(record: Record, paths: FieldPaths, post: ParsedPost) -> ParsedPost:
    if paths.text:
        value = restore_cell(record.get_path(paths.text))
        text, error = read_text(value, paths.text)
        post = post._replace(text=text, error=error)
    if paths.image:
        post = post._replace(image=restore_cell(record.get_path(paths.image)))
    if paths.id:
        post = post._replace(has_tweet_id=normalize_name(paths.id) == TWEET_ID_COLUMN)
    for field, path in (("id", paths.id), ("time", paths.time)):
        if path:
            value = restore_cell(record.get_path(path))
            error = post.error or _describe_nested_value(value, path, field)
            post = post._replace(error=error, **{field: _to_scalar(value)})
    return post


def read_text(value: Any, name: str) -> tuple[str, str | None]:
    """Return the text in `value`, which is the field `name`, and an error if it is nested."""
    if isinstance(value, str) or not is_nested(value):
        return to_post_text(value), None
    return "", _describe_nested_value(value, name, "text")


def format_id(post_id: Any) -> str | None:
    """Convert `post_id` to a string. pandas stores the id 7 as 7.0 beside a missing value."""
    if isinstance(post_id, float) and post_id.is_integer() and abs(post_id) < _MAX_EXACT_FLOAT:
        post_id = int(post_id)
    return to_text(post_id) or None


def _detect_post(record: Record, max_depth: int) -> ParsedPost:
    """Read the first matching export that has a text: in a CSV, a blank cell also matches."""
    textless_post = None
    for export in list_candidate_exports(record.names) if max_depth else ():
        if export.matches(record):
            post = _read_export(record, export, max_depth)
            if post.text:
                return post
            textless_post = textless_post or post
    return textless_post or _read_plain_record(record)


def _read_plain_record(record: Record) -> ParsedPost:
    text = ""
    error = None
    for name in TEXT_COLUMNS:
        cell = record.get_cell(name)
        if cell is not None:
            version, version_error = read_text(cell, name)
            text = select_complete_text(text, version, is_same_post=name == _FULL_TEXT_COLUMN)
            error = error or version_error
    post_id = _to_scalar(_find_cell(record, ID_COLUMNS))
    return ParsedPost(
        text,
        post_id,
        _to_scalar(_find_cell(record, TIME_COLUMNS)),
        _find_cell(record, IMAGE_COLUMNS),
        None if text else error,
        has_tweet_id=post_id is not None and post_id is record.get_cell(TWEET_ID_COLUMN),
    )


def _read_export(record: Record, export: Export, max_depth: int) -> ParsedPost:
    inner_record = evaluate_expression(export.inner_record, record)
    inner = (
        _detect_post(inner_record, max_depth - 1)
        if isinstance(inner_record, Record)
        else ParsedPost()
    )
    parts = _read_export_texts(record, export, export.text_parts)
    versions = _read_export_texts(record, export, [*export.text_versions, _FULL_TEXT_COLUMN])
    joined_parts = "\n\n".join(dict.fromkeys(part for part, _ in parts if part))

    text = _read_added_text(record, export)
    if text in joined_parts:
        text = ""  # a copy of one part, such as the source message of a report
    for version in (inner.text, joined_parts, *(version for version, _ in versions)):
        text = select_complete_text(text, version, is_same_post=True)
    errors = [error for _, error in parts]
    if not text:
        errors += [inner.error, *(error for _, error in versions)]
    image = _find_cell(record, IMAGE_COLUMNS) if inner.image is None else inner.image
    post_id = evaluate_scalar(export.id, record) if inner.id is None else inner.id
    time = evaluate_scalar(export.time, record) if inner.time is None else inner.time
    if is_blank(post_id):
        post_id = _find_cell(record, ID_COLUMNS)
    if export.time and is_blank(time):
        time = _find_cell(record, TIME_COLUMNS)
    error = next(filter(None, errors), None)
    has_tweet_id = export.has_tweet_ids or inner.has_tweet_id
    return ParsedPost(
        text, _to_scalar(post_id), _to_scalar(time), image, error, export, has_tweet_id
    )


def _read_export_texts(
    record: Record, export: Export, expressions: Iterable[str]
) -> list[tuple[str, str | None]]:
    results = (read_text(evaluate_scalar(path, record), "text") for path in expressions)
    return [(text, error) for text, error in results if text not in export.placeholders]


def _read_added_text(record: Record, export: Export) -> str:
    """Return the text in a column that a user added to `export`, such as a translation."""
    for name in TEXT_COLUMNS:
        cell = record.get_cell(name)
        if cell is not None and not is_blank(cell):
            return "" if name in export.text_names else read_text(cell, name)[0]
    return ""


def _find_cell(record: Record, names: Iterable[str]) -> Any:
    cells = map(record.get_cell, names)
    return next((cell for cell in cells if cell is not None and not is_blank(cell)), None)


def _to_scalar(value: Any) -> Any:
    return None if value is None or is_nested(value) or is_blank(value) else value


def _describe_nested_value(value: Any, name: str, field: str) -> str | None:
    if not is_nested(value) or is_blank(value):
        return None
    return (
        f"`{name}` is an object or a list, not a single value; "
        f"select a field inside it with --{field}-column and a dotted path"
    )
