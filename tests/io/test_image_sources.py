import json

import pytest
from support import write_file

from crisisflow import CrisisflowError
from crisisflow.io.image_sources import (
    decode_base64_images,
    resolve_image_sources,
    validate_image_directory,
)
from crisisflow.io.images import ImageError, ImageStore


@pytest.fixture
def image_directory(tmp_path):
    for name in ("a.jpg", "in/b.jpg", "day 1, noon.jpg"):
        write_file(tmp_path / name, "")
    return tmp_path


@pytest.mark.parametrize(
    "cell",
    [
        "a.jpg;in/b.jpg",
        " a.jpg | in\\b.jpg",
        "a.jpg, in/b.jpg",
        "a.jpg\r\nin/b.jpg",
        '["a.jpg", "in/b.jpg"]',
        "['a.jpg', 'in/b.jpg']",
        ["a.jpg", None, "in/b.jpg", "a.jpg"],
    ],
)
def test_resolve_image_sources_splits_cell_with_several_paths(cell, image_directory):
    assert resolve_image_sources([cell], image_directory) == [
        ((image_directory / "a.jpg", image_directory / "in/b.jpg"), None)
    ]


def test_resolve_image_sources_handles_blanks_absolute_paths_and_commas(image_directory):
    rows = resolve_image_sources(
        [None, " ", image_directory / "a.jpg", "day 1, noon.jpg;a.jpg"], image_directory
    )
    assert [[path.name for path in row.paths] for row in rows] == [
        [],
        [],
        ["a.jpg"],
        ["day 1, noon.jpg", "a.jpg"],
    ]


def test_url_or_too_many_images_becomes_row_error(image_directory):
    url_row, oversized_row = resolve_image_sources(
        ["https://example.org/a.jpg", ["a.jpg"] * 21], image_directory
    )
    assert "not a file" in url_row.error
    assert oversized_row == ((), "over 20 images")


@pytest.mark.parametrize(
    ("subdirectory", "expected_message"), [("in", "looks wrong"), ("out", "does not exist")]
)
def test_wrong_image_directory_raises(subdirectory, expected_message, image_directory):
    with pytest.raises(CrisisflowError, match=f"image directory.*{expected_message}"):
        validate_image_directory(
            resolve_image_sources(["a.jpg", "in/b.jpg"], image_directory / subdirectory)
        )


@pytest.mark.parametrize(
    "cell",
    [
        "[{{}}]",
        "[{[]: 1}]",
        "[" * 5000,
        f"[{'-' * 50_000}1]",
        f"[0x{'f' * 5000}]",
        "[\0]",
        f"[{'1+' * 30_000}1]",
        f"[{'1,' * 10**6}]",
        json.loads("[" * 2000 + "1" + "]" * 2000),
    ],
    ids=range(9),
)
def test_malformed_cell_becomes_row_error(cell, image_directory):
    (row,) = resolve_image_sources([cell], image_directory)
    results = dict(ImageStore(None).read_images(row.sources, 32))
    assert row.error or isinstance(results[row.sources[0]], ImageError)


def test_request_cannot_reference_a_file():
    assert "cannot be a path or a URL" in decode_base64_images("photos/a.jpg").error
