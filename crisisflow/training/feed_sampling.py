"""Read a bounded random sample of an unlabeled feed."""

from collections.abc import Iterator

import pandas as pd

from crisisflow.config.columns import EVENT_COLUMN
from crisisflow.console import log
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.io.columns import find_column, to_text, to_text_series
from crisisflow.sampling import ReservoirSampler

_MAX_SAMPLE_SIZE = 20_000


def sample_feed(feed: BatchScoringJob, input_fields: frozenset[str]) -> pd.DataFrame:
    """Return a uniform sample of the posts of `feed`, in file order.

    The columns are `id`, `event`, `created_at`, `text`, `image`, and `row`, the `InputRow`.
    """
    sampler = ReservoirSampler(_MAX_SAMPLE_SIZE)
    for chunk in _read_post_chunks(feed, input_fields):
        sampler.add_chunk(chunk)
    if sampler.row_count > _MAX_SAMPLE_SIZE:
        log.info(
            "Using a random sample of %s of %s posts.",
            f"{_MAX_SAMPLE_SIZE:,}",
            f"{sampler.row_count:,}",
        )
    return sampler.get_sample().sort_index()


def _read_post_chunks(
    feed: BatchScoringJob, input_fields: frozenset[str]
) -> Iterator[pd.DataFrame]:
    with feed.open_table() as table:
        chunks = feed.read_chunks(table, input_fields, reports_posts=True)
        for chunk, (posts, rows, post_columns) in chunks:
            event_column = find_column(chunk.columns, [EVENT_COLUMN])
            ids = [
                post_id or f"{feed.source.stem}:{line_number}"
                for post_id, line_number in zip(post_columns["id"], chunk.index, strict=True)
            ]
            # An unparsed time stays as it is, and one that an id encodes is not repeated.
            times = [
                None if post.time is None else time or to_text(post.time)
                for post, time in zip(posts, post_columns["created_at"], strict=True)
            ]
            columns = {
                "id": ids,
                "event": to_text_series(chunk[event_column]).array if event_column else None,
                "created_at": times,
                "row": pd.Series(rows, dtype=object).array,
                "text": [row.text or None for row in rows],
                "image": [
                    "|".join(str(path.absolute()) for path in row.paths) or None for row in rows
                ],
            }
            yield pd.DataFrame(columns, chunk.index)
