"""Parse the cells of a table's image column into file paths or image bytes."""

import os
import re
from ast import literal_eval
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from crisisflow.errors import CrisisflowError
from crisisflow.io.columns import to_text
from crisisflow.types import ImageSource

MAX_IMAGES_PER_POST = 20
_URL_PREFIX = re.compile(r"(https?://|data:)", re.IGNORECASE)
_DATA_URI_PREFIX = re.compile(r"\Adata:[\w/+.-]*;base64,")
_WHITESPACE_DELETIONS = dict.fromkeys(code for code in range(0x3001) if chr(code).isspace())
# `literal_eval` needs several hundred bytes of memory for each character.
_MAX_LIST_LITERAL_LENGTH = MAX_IMAGES_PER_POST * 4096


class ImageSources(NamedTuple):
    """The images of one row, and the row's error message if its cell is invalid."""

    sources: tuple[ImageSource, ...] = ()
    error: str | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(source for source in self.sources if isinstance(source, Path))


def resolve_image_sources(cells: Iterable[Any], image_directory: Path) -> list[ImageSources]:
    """Parse each of `cells` that is not parsed yet. Paths are relative to `image_directory`."""
    if not image_directory.is_dir():
        raise CrisisflowError(f"the image directory {image_directory} does not exist")
    return [_parse_cell(cell, image_directory) for cell in cells]


def validate_image_directory(rows: list[ImageSources]) -> None:
    """Raise if several distinct `rows` reference files and none of the files exists."""
    distinct_rows = {row.paths for row in rows if any(path.suffix for path in row.paths)}
    paths = list(dict.fromkeys(path for row in rows for path in row.paths))
    if len(distinct_rows) > 1 and not any(map(os.path.isfile, paths)):
        raise CrisisflowError(
            f"none of the {len(paths):,} image files exists, so the image directory looks wrong: "
            f"the first path is {paths[0].absolute()}. Set the base directory of the paths with "
            "--image-folder (in Python, image_folder)"
        )


def decode_base64_image(text: str) -> bytes:
    """Decode base64 or a data URI. A request must not be able to reference a file or a URL."""
    payload = _DATA_URI_PREFIX.sub("", text).translate(_WHITESPACE_DELETIONS)
    try:
        return b64decode(payload, validate=True)
    except ValueError:
        raise ValueError("an image must be in base64, and cannot be a path or a URL") from None


def decode_base64_images(cell: Any) -> ImageSources:
    """Decode a list of base64 images, or a string with `|` between them."""
    items = cell.split("|", MAX_IMAGES_PER_POST) if isinstance(cell, str) else cell
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return ImageSources(error="an image must be a string in base64")
    if len(items) > MAX_IMAGES_PER_POST:
        return ImageSources(error=f"over {MAX_IMAGES_PER_POST} images")
    try:
        images = dict.fromkeys(map(decode_base64_image, items))
    except ValueError as error:
        return ImageSources(error=str(error))
    return ImageSources(tuple(filter(None, images)))


def _parse_cell(cell: Any, image_directory: Path) -> ImageSources:
    if isinstance(cell, ImageSources):
        return cell
    try:
        items = list(islice(_iterate_items(cell, image_directory), MAX_IMAGES_PER_POST + 1))
    except RecursionError, ValueError:  # lists nested too deeply; an integer too long for `str`
        return ImageSources(error="the image cell is not a path or a list of paths")
    if len(items) > MAX_IMAGES_PER_POST:
        return ImageSources(error=f"over {MAX_IMAGES_PER_POST} images")

    sources: list[ImageSource] = []
    error = None
    for item in items:
        if isinstance(item, bytes):
            sources.append(item)
        elif _URL_PREFIX.match(item):
            error = "an image is a URL, not a file; download it first"
        else:
            sources.append(image_directory / item.replace("\\", "/"))  # may be a Windows path
    return ImageSources(tuple(dict.fromkeys(sources)), error)


def _iterate_items(cell: Any, image_directory: Path) -> Iterator[str | bytes]:
    """Flatten `cell`: image bytes, a path, delimited paths, a list, or a JSON or Python literal."""
    if isinstance(cell, bytes):
        if cell:
            yield cell
    elif pd.api.types.is_list_like(cell):
        for item in cell:
            yield from _iterate_items(item, image_directory)
    elif text := to_text(cell):
        items = _split_path_list(text, image_directory)
        if items is None:
            yield text
        else:
            yield from _iterate_items(items, image_directory)


def _split_path_list(text: str, image_directory: Path) -> Any:
    """Return the items of the list that `text` encodes, or None if it is a single path."""
    if (image_directory / text).is_file():
        return None
    if text.startswith("[") and len(text) <= _MAX_LIST_LITERAL_LENGTH:
        # All the exceptions that `literal_eval` documents for malformed input.
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return literal_eval(text.replace(r"\/", "/"))
    # The comma is tried last, because it is also common within file names.
    for delimiter in "\n|;,":
        if delimiter in text and not text.startswith("data:"):
            return text.split(delimiter)
    return None
