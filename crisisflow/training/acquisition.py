"""The acquisition function of active learning: greedy variance reduction in a Gaussian process."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from crisisflow.text.tokenization import tokenize_words
from crisisflow.types import Array

_CANDIDATE_COUNT = 3000
# Prior variances of the logit offset, which approximate the adapter's prior.
_WORD_VARIANCE = 6
_SHARED_VARIANCE = 0.3
_MIN_FISHER_INFORMATION = 0.01


def select_informative_posts(
    cleaned_texts: pd.Series, confidences: pd.Series, count: int
) -> pd.Index:
    """Return the index labels of up to `count` posts to label, the most informative first.

    Each step selects the post whose label most reduces the uncertainty-weighted posterior variance
    of all candidates, given the earlier selections. This favors posts that are uncertain,
    representative and diverse. `cleaned_texts` must have no duplicates.
    """
    confidences = confidences.nsmallest(max(_CANDIDATE_COUNT, count))
    if confidences.empty:
        return confidences.index
    covariance = _compute_prior_covariance(cleaned_texts[confidences.index])
    uncertainty = (1 - confidences).to_numpy(np.float32)
    noise = 1 / (uncertainty * (1 - uncertainty)).clip(min=_MIN_FISHER_INFORMATION)
    influence = uncertainty @ covariance**2
    variance = covariance.diagonal().copy()
    # The posterior covariance is `covariance - factors.T @ factors`, which is never materialized.
    factors = np.zeros((min(count, len(confidences)), len(confidences)), np.float32)
    selected_indices: list[int] = []
    for step in range(len(factors)):
        variance_reduction = influence / (noise + variance)
        variance_reduction[selected_indices] = -np.inf
        best_index = int(variance_reduction.argmax())
        selected_indices.append(best_index)

        previous_factors = factors[:step]
        posterior_row = covariance[best_index] - previous_factors[:, best_index] @ previous_factors
        factor = posterior_row / np.sqrt(noise[best_index] + variance[best_index])
        weighted_factor = uncertainty * factor
        projection = (
            covariance @ weighted_factor - (previous_factors @ weighted_factor) @ previous_factors
        )
        influence += factor**2 * (uncertainty @ factor**2) - 2 * factor * projection
        variance -= factor**2
        factors[step] = factor
    return confidences.index[selected_indices]


def _compute_prior_covariance(cleaned_texts: pd.Series) -> Array:
    """Compute a linear TF-IDF kernel. A text without words gets a token that no other text has."""
    documents = [tokenize_words(text) or [f" {index}"] for index, text in enumerate(cleaned_texts)]
    vectorizer = TfidfVectorizer(analyzer=list, binary=True, dtype=np.float32)
    features = vectorizer.fit_transform(documents)
    return np.asarray((features @ features.T).toarray() * _WORD_VARIANCE + _SHARED_VARIANCE)
