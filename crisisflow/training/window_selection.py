"""Select the part of a long training post that a network with a token limit learns from."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from crisisflow.text.tokenization import tokenize_words
from crisisflow.text.windows import TokenLimit
from crisisflow.types import Array

_UNITS_PER_TOKEN = 0.7  # so that most English windows fit without another split
_FEATURE_COUNT = 2**18


def select_training_windows(
    texts: Sequence[str], labels: Array, token_limit: TokenLimit
) -> list[str]:
    """Replace each text that exceeds `token_limit` with the window that best supports its label.

    Truncation could remove the evidence for the label, and most windows of a positive post can be
    off-topic. A naive Bayes model of all `texts` ranks the windows, and is then discarded.
    """
    selected_texts = list(texts)
    window_size = max(1, int(_UNITS_PER_TOKEN * token_limit.max_tokens))
    windows_by_index = token_limit.split_texts(texts, window_size)
    if not windows_by_index:
        return selected_texts
    vectorizer = HashingVectorizer(
        analyzer=tokenize_words, n_features=_FEATURE_COUNT, alternate_sign=False, binary=True
    )
    classifier = MultinomialNB(alpha=0.01, fit_prior=False).fit(vectorizer.transform(texts), labels)
    # The dense weights are transposed once, not for each post.
    weights = np.ascontiguousarray(classifier.feature_log_prob_.T)
    class_indices = np.searchsorted(classifier.classes_, labels)
    for index, windows in windows_by_index.items():
        log_probabilities = log_softmax(vectorizer.transform(windows) @ weights, axis=1)
        selected_texts[index] = windows[log_probabilities[:, class_indices[index]].argmax()]
    return selected_texts
