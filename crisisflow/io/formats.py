"""The supported table formats, and the constants that their readers and writers share."""

from pathlib import Path

from crisisflow.errors import CrisisflowError

STANDARD_STREAM = Path("-")
FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".js": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
ROW_BATCH_SIZE = 4096
MAX_CELL_LENGTH = 2**24  # in characters; also the limit of a line of streamed JSON Lines
SURPLUS_COLUMN = "surplus_cells"  # holds the cells beyond the header's last column
UNREAD_LINE_COLUMN = "unread_line"  # holds a line that is no record: invalid JSON, or HXL hashtags
OTHER_FIELDS_COLUMN = "other_fields"  # holds the rare keys of JSON objects with many distinct keys
GZIP_SUFFIX = ".gz"
GEOJSON = "geojson"  # an output format only


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` before any `.gz`. A bare `.gz` counts as `.txt`."""
    if path.suffix.lower() != GZIP_SUFFIX:
        return path.suffix.lower()
    inner_suffix = Path(path.stem).suffix.lower()
    return inner_suffix if inner_suffix in FORMATS else ".txt"


def get_full_suffix(path: Path) -> str:
    """Return the suffix that determines the format of `path`, such as `.csv` or `.csv.gz`."""
    return "".join(path.suffixes[-2:]) if path.suffix.lower() == GZIP_SUFFIX else path.suffix


def is_geojson(path: Path) -> bool:
    return get_full_suffix(path).lower().removesuffix(GZIP_SUFFIX) == f".{GEOJSON}"


def get_format(path: Path) -> str:
    """Return the table format that the suffix of `path` indicates."""
    suffix = get_format_suffix(path)
    if suffix not in FORMATS:
        raise CrisisflowError(
            f"{path}: the file name must end in one of {', '.join(FORMATS)}, "
            f"optionally followed by {GZIP_SUFFIX}"
        )
    return FORMATS[suffix]
