"""Read the lines of a text file, which may be compressed with gzip."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path

GZIP_MAGIC = b"\x1f\x8b"
TRUNCATED_LINE = "(the input ends within this line)"
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` represents it

_NON_ASCII_CHARACTER = re.compile("[^\0-\x7f\udc80-\udcff]")
_ADVICE_SAMPLE_BYTES = 2**24


def is_compressed(path: Path) -> bool:
    """Test the content of `path`, because browsers decompress a download and keep its name."""
    with path.open("rb") as stream:
        return stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC


def open_decompressed(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if is_compressed(path) else path.open("rb")


def read_lines(path: Path, encoding: str, allow_truncation: bool = False) -> Iterator[str]:
    """Yield the lines of `path` with their line endings. A UnicodeError names the invalid line.

    If `allow_truncation`, input that ends within a character or a gzip block ends with
    `TRUNCATED_LINE` instead of raising.
    """
    line_count = 0
    try:
        with io.TextIOWrapper(open_decompressed(path), encoding, newline="") as stream:
            first_line = stream.readline()
            if "\0" in first_line[:4]:
                raise UnicodeError(f"line 1 has a NUL byte. {_suggest_encoding(path)}")
            line_count = 1
            yield first_line.removeprefix("\ufeff")
            for line in stream:
                line_count += 1
                yield line
    except EOFError:
        if not allow_truncation:
            raise
        yield TRUNCATED_LINE
    except UnicodeDecodeError as error:
        if allow_truncation and error.reason in ("unexpected end of data", "truncated data"):
            yield TRUNCATED_LINE
            return
        # The stream decodes a block at a time, and `error.object` is the block that failed.
        valid_bytes = error.object[: error.start]
        line_number = line_count + 1 + (valid_bytes.count(b"\n") or valid_bytes.count(b"\r"))
        raise UnicodeError(
            f"line {line_number} has the byte 0x{error.object[error.start]:02x}. "
            f"{_suggest_encoding(path)}"
        ) from error


def _suggest_encoding(path: Path) -> str:
    """Return the advice for a file that failed to decode."""
    with open_decompressed(path) as stream:
        sample = stream.read1(4)
        if sample.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "Pass --encoding utf-32"
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "Pass --encoding utf-16"
        if b"\0" in sample:
            return f"Pass --encoding {'utf-16-be' if sample[0] == 0 else 'utf-16-le'}"
        sample += stream.read(_ADVICE_SAMPLE_BYTES)
    text = sample.decode(errors="surrogateescape")
    invalid_count = UNDECODED_BYTE.subn("", text)[1]
    if not invalid_count and not sample.isascii():
        return "Pass --encoding utf-8"
    if _NON_ASCII_CHARACTER.subn("", text)[1] >= invalid_count:
        return "Other text in it is UTF-8, which another --encoding would garble: correct the line"
    # cp1252 leaves five bytes undefined, which the Mac encoding uses for accented letters.
    example = "mac-roman" if "\ufffd" in sample.decode("cp1252", "replace") else "cp1252"
    return f"Save it as UTF-8, or pass its --encoding, such as {example} for Western European text"
