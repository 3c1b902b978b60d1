"""Join the rows of a predictions table to their posts."""

import pandas as pd

from crisisflow.errors import CrisisflowError

# An `id` alone is ambiguous: it can repeat across sources, and across the files of one source.
POST_KEY_COLUMNS = ["source", "id", "group"]
# An image model has a row for each image of a post, and each image has its own label.
_ROW_KEY_COLUMNS = [*POST_KEY_COLUMNS, "label"]


def join_post_columns(
    predictions: pd.DataFrame, posts: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Add `columns` of `posts` to `predictions`, whose index and row order are preserved.

    Rows are matched one to one by source, id, duplicate group and label. Rows that agree in all
    four, such as two images of one post with the same label, are matched in order of occurrence.
    """
    positions = _build_row_index(posts).get_indexer(_build_row_index(predictions))
    unmatched_count = (positions < 0).sum()
    if unmatched_count:
        raise CrisisflowError(
            f"{unmatched_count} of {len(predictions)} predictions match no post. "
            "Run `crisisflow run` to update them"
        )
    return predictions.join(posts[columns].iloc[positions].set_axis(predictions.index))


def _build_row_index(table: pd.DataFrame) -> pd.MultiIndex:
    keys = table[_ROW_KEY_COLUMNS]
    occurrences = keys.groupby(_ROW_KEY_COLUMNS, dropna=False, sort=False).cumcount()
    return pd.MultiIndex.from_frame(keys.assign(occurrence=occurrences))
