"""Read and validate every source, and concatenate them into the posts table."""

from pathlib import Path

import pandas as pd

from crisisflow.config.stages import IngestStage
from crisisflow.console import log
from crisisflow.data.corpora import get_corpus
from crisisflow.data.ingestion import build_posts_table
from crisisflow.data.raw_files import RawFile, read_corpus
from crisisflow.data.validation import validate_raw_files
from crisisflow.files import write_json
from crisisflow.paths import (
    POSTS_FILE,
    RAW_DIRECTORY,
    SOURCES_SNAPSHOT,
    VALIDATION_DIRECTORY,
    list_sources,
)
from crisisflow.workspace.provenance import read_source_pointers
from tasks._context import Stage

_REJECTED_ROWS_FILE = VALIDATION_DIRECTORY / "set_aside.csv"


def run(stage: Stage) -> None:
    config = stage.load_config(IngestStage)
    files_by_corpus = {
        name: read_corpus(
            get_corpus(name), RAW_DIRECTORY / name, config.targets, config.multi_label
        )
        for name in list_sources(Path())
    }
    all_files = [file for raw_files in files_by_corpus.values() for file in raw_files]
    rejected_rows = validate_raw_files(
        all_files, config.validation.max_bad_share, VALIDATION_DIRECTORY / "data_docs"
    )
    rejected_rows.to_csv(_REJECTED_ROWS_FILE, index=False)

    tables = []
    counts = {}
    for name, raw_files in files_by_corpus.items():
        valid_files = [file.drop_rejected_rows(rejected_rows) for file in raw_files]
        posts = build_posts_table(
            get_corpus(name), RAW_DIRECTORY / name, valid_files, config.targets
        )
        tables.append(posts)
        original_count = int(posts["translation"].count())  # these share a row with a translation
        row_count = _count_post_rows(raw_files) + original_count
        valid_row_count = _count_post_rows(valid_files) + original_count
        counts[name] = {
            "rows": row_count,
            "set_aside": row_count - valid_row_count,
            "repeats_merged": valid_row_count - len(posts),
            "posts": len(posts),
        }
        log.info("%s: %s posts from %s rows", name, f"{len(posts):,}", f"{row_count:,}")
    if not rejected_rows.empty:
        log.info("%d invalid rows rejected: see %s", len(rejected_rows), _REJECTED_ROWS_FILE)
    write_json(VALIDATION_DIRECTORY / "counts.json", counts)
    write_json(SOURCES_SNAPSHOT, read_source_pointers(Path()))
    pd.concat(tables, ignore_index=True).to_parquet(POSTS_FILE)


def _count_post_rows(raw_files: list[RawFile]) -> int:
    return sum(len(file.rows) for file in raw_files if file.has_posts)
