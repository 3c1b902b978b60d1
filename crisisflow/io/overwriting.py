"""Reject an output path whose replacement would lose data."""

import os
import stat
import sys
from pathlib import Path
from typing import TextIO

from crisisflow.errors import CrisisflowError
from crisisflow.io.decoding import is_compressed
from crisisflow.io.formats import STANDARD_STREAM, get_format
from crisisflow.io.readers import Table, translate_read_errors


def validate_output(source: Path, table: Table, output: Path) -> None:
    """Raise if writing the rows of `table`, read from `source`, to `output` would lose data."""
    is_in_place = _is_same_file(source, output)
    if output == STANDARD_STREAM:
        if is_in_place:
            raise CrisisflowError(f"standard output is redirected to the input {source}")
        return
    output_format = get_format(output)
    if output_format == "xlsx" and output.is_file() and output.stat().st_size:
        _validate_single_sheet(output)
    if is_in_place and (lost_content := _find_lost_content(table, output, output_format)):
        raise CrisisflowError(
            f"--output {output} is the input file, and overwriting it would lose {lost_content}. "
            "Pass a different --output"
        )


def validate_report(report: Path, source: Path, output: Path | None) -> None:
    """Raise if `report` is the same file as `source` or `output`."""
    if _is_same_file(source, report) or (output and _is_same_file(report, output)):
        raise CrisisflowError(
            f"--report {report} is the same file as the input or the output. "
            "Pass a different --report"
        )


def get_sheet_name(source: Path, output: Path) -> str | None:
    """Return the sheet name to preserve if `output` rewrites the workbook `source` in place."""
    is_workbook = output != STANDARD_STREAM and get_format(output) == "xlsx"
    if not is_workbook or not _is_same_file(source, output):
        return None
    from crisisflow.io.excel import read_sheet_names

    return read_sheet_names(output)[0]


def _validate_single_sheet(output: Path) -> None:
    from crisisflow.io.excel import read_sheet_names

    try:
        with translate_read_errors(output, "utf-8"):
            sheet_names = read_sheet_names(output)
    except CrisisflowError as error:  # for example, a workbook with a password
        raise CrisisflowError(
            f"--output exists, and cannot be checked for other sheets ({error}). "
            "Delete it, or pass a different --output"
        ) from error
    if len(sheet_names) > 1:
        raise CrisisflowError(
            f"--output {output} has {len(sheet_names)} sheets ({', '.join(sheet_names)}), and "
            "overwriting it would delete them. Pass a different --output"
        )


def _find_lost_content(table: Table, path: Path, output_format: str) -> str | None:
    # The two JSON formats hold the same records, and a pipe does not distinguish them.
    if output_format != table.format and {output_format, table.format} != {"json", "jsonl"}:
        return f"its {table.format} format"
    if table.description:
        return f"its structure ({table.description})"
    if is_compressed(path.resolve()):
        return "its compressed original"
    if table.has_title:
        return "the title rows above its header"
    if output_format == "xlsx":
        from crisisflow.io.excel import find_workbook_extras

        return find_workbook_extras(path)
    if output_format == "parquet":
        from crisisflow.io.parquet import find_parquet_extras

        return find_parquet_extras(path)
    return None


def _is_same_file(source: Path, destination: Path) -> bool:
    """Compare inodes, which covers links, other spellings of a path, and shell redirections."""
    try:
        source_status = _get_file_status(source, sys.stdin)
        destination_status = _get_file_status(destination, sys.stdout)
    except OSError:  # a missing file, or a stream without a file descriptor
        return False
    is_regular_file = stat.S_ISREG(source_status.st_mode)
    return is_regular_file and os.path.samestat(source_status, destination_status)


def _get_file_status(path: Path, standard_stream: TextIO) -> os.stat_result:
    if path == STANDARD_STREAM:
        return os.fstat(standard_stream.buffer.fileno())
    # `resolve` also handles `missing/../posts.csv`, whose directory the writer would create.
    return path.resolve().stat()
