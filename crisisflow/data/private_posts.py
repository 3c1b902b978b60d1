"""Apply the rule of `crisisflow.text.privacy` to the private rows of a posts table."""

import pandas as pd

from crisisflow.data.corpora import CORPUS_BY_SOURCE
from crisisflow.data.posts_table import STORABLE_TEXT
from crisisflow.text.privacy import remove_private_words, select_storable_terms


def is_confidential(posts: pd.DataFrame) -> pd.Series:
    """Return a mask of the posts whose corpus requires that its text be kept confidential."""
    return posts["source"].isin(
        [name for name, corpus in CORPUS_BY_SOURCE.items() if corpus.confidential]
    )


def is_private(posts: pd.DataFrame) -> pd.Series:
    """Return a mask of the posts that are user data or confidential."""
    return posts["own"] | ~posts["source"].isin(CORPUS_BY_SOURCE) | is_confidential(posts)


def redact_private_posts(posts: pd.DataFrame, text_column: str) -> pd.Series:
    """Return `text_column`, with only the storable words left in the private rows."""
    private_mask = is_private(posts).to_numpy()
    texts = posts[text_column].copy()
    texts[private_mask] = remove_private_words(
        texts[private_mask].tolist(), posts["group"][private_mask].tolist()
    )
    return texts


def list_storable_terms(posts: pd.DataFrame) -> list[tuple[str, ...] | None]:
    """Return each row's `Post.storable_terms`, for a model that trains on exactly these rows."""
    private_mask = is_private(posts).to_numpy()
    if not private_mask.any():
        return [None] * len(posts)
    private_posts = posts[private_mask]
    terms = iter(
        select_storable_terms(
            private_posts[STORABLE_TEXT].tolist(), private_posts["group"].tolist()
        )
    )
    return [tuple(next(terms)) if private else None for private in private_mask]
