import sqlite3
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from support import SAMPLE_IMAGES, write_file

from crisisflow.io.images import MAX_IMAGE_BYTES, ImageError, ImageStore, decode_image

UPRIGHT_IMAGE = Image.open(SAMPLE_IMAGES[0]).convert("RGB")


def compute_mean_pixel_error(path, expected=UPRIGHT_IMAGE):
    reference = path.with_name("reference.png")
    expected.save(reference)
    return np.abs(decode_image(path, 64).astype(int) - decode_image(reference, 64)).mean()


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("JPEG", "L"),
        ("PNG", "RGBA"),
        ("PNG", "LA"),
        ("WEBP", "RGB"),
        ("GIF", "RGB"),
        ("BMP", "RGB"),
        ("TIFF", "CMYK"),
    ],
)
def test_decode_image_detects_format_and_mode_from_content(image_format, mode, tmp_path):
    path = tmp_path / "image.txt"
    save_options = {} if image_format == "TIFF" else {"quality": 95}
    UPRIGHT_IMAGE.convert(mode).save(path, image_format, **save_options)
    assert compute_mean_pixel_error(path, UPRIGHT_IMAGE.convert(mode).convert("RGB")) < 3


def test_decode_image_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    UPRIGHT_IMAGE.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert compute_mean_pixel_error(tmp_path / "a.jpg") < 3


def test_decode_image_whitens_transparency_and_scales_16_bit_values(tmp_path):
    Image.new("RGBA", (9, 9), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.new("I;16", (9, 9), 2**15).save(tmp_path / "deep.png")
    assert (decode_image(tmp_path / "clear.png", 8) == 255).all()
    assert (decode_image(tmp_path / "deep.png", 8) == 128).all()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "GIF"])
@given(fraction=st.floats(0, 0.9))
def test_decode_image_rejects_truncated_file(image_format, fraction, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "truncated"
    UPRIGHT_IMAGE.save(path, image_format)
    write_file(path, path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ImageError):
        decode_image(path, 64)


def test_read_images_reports_reason_for_each_unreadable_image(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "wide.png")
    with write_file(tmp_path / "oversized.jpg", "").open("wb") as stream:
        stream.truncate(MAX_IMAGE_BYTES + 1)
    write_file(tmp_path / "page.jpg", "<html>")
    paths = [
        tmp_path / name for name in ("wide.png", "oversized.jpg", "page.jpg", "missing.jpg", ".")
    ]
    assert [error.reason[:22] for _, error in ImageStore(None).read_images(paths, 64)] == [
        "is over 64 megapixels",
        "is over 50 MB",
        "is none of JPEG, PNG, ",
        "is missing",
        "is missing",
    ]


def test_read_images_decodes_identical_files_once(tmp_path, monkeypatch):
    decode_spy = Mock(wraps=decode_image)
    monkeypatch.setattr("crisisflow.io.images.decode_image", decode_spy)
    paths = [
        SAMPLE_IMAGES[0],
        write_file(tmp_path / "duplicate.jpg", SAMPLE_IMAGES[0].read_bytes()),
    ]
    for _ in range(2):
        images = dict(ImageStore(tmp_path).read_images(paths, 64))
        assert [image.load_pixels(64).shape for image in images.values()] == [(64, 64, 3)] * 2
    assert decode_spy.call_count == 1


def test_in_memory_cache_closes_when_images_are_released(tmp_path):
    store = ImageStore(None)
    images = dict(store.read_images([SAMPLE_IMAGES[0], tmp_path], 64))
    (database,) = (
        value for value in vars(store._cache).values() if isinstance(value, sqlite3.Connection)
    )
    del store, images
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        database.execute("SELECT 1")
