"""Select the relevance threshold that reaches a target recall.

The column `probability` holds the probability of the positive class.
"""

import numpy as np
import pandas as pd

from crisisflow.errors import CrisisflowError
from crisisflow.evaluation.metrics import compute_binary_probabilities

_BELOW_ANY_THRESHOLD = -1.0
_MAX_PROBABILITY = 1.0


def get_positive_probabilities(posts: pd.DataFrame, column: str, positive_class: str) -> pd.Series:
    """Return the probability of `positive_class`, from the labels in `column` and their scores.

    A post without a score never reaches a threshold. One in an unsupported language always does.
    """
    probabilities = compute_binary_probabilities(
        posts[column], posts[f"{column}_score"], positive_class
    )
    probabilities = probabilities.round(4).fillna(_BELOW_ANY_THRESHOLD)
    return probabilities.mask(posts["uncovered"], _MAX_PROBABILITY)


def select_threshold(positive_posts: pd.DataFrame, recall: float) -> float:
    """Return the highest threshold that reaches `recall` on `positive_posts`, or 0 if none does."""
    if positive_posts.empty:
        raise CrisisflowError(
            "cannot select a threshold without relevant validation posts; raise holdout_share"
        )
    weights = _compute_event_weights(positive_posts)
    quantile = np.quantile(
        -positive_posts["probability"], recall, weights=weights, method="inverted_cdf"
    )
    return max(0.0, float(-quantile))


def compute_pass_rate(posts: pd.DataFrame, threshold: float) -> float:
    """Return the fraction of `posts` that reach `threshold`, averaged over events."""
    return float(
        np.average(posts["probability"] >= threshold, weights=_compute_event_weights(posts))
    )


def _compute_event_weights(posts: pd.DataFrame) -> pd.Series:
    """Weight all events equally, since the next event is as likely to resemble a small one."""
    events = posts["event"].fillna(posts["source"])
    return 1 / events.groupby(events).transform("size")
