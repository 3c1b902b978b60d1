"""Fit the gate: linear n-gram models that reject clearly off-topic posts before the network."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE
from crisisflow.inference.triage_manifest import GATE_TENSORS, RELEVANCE, REQUEST
from crisisflow.models.ngrams import NgramVectorizer
from crisisflow.training.distillation.dataset import get_repeats_column, split_folds_by_event
from crisisflow.types import Array

_FOLD_COUNT = 5
_L2_PENALTY = 0.1
# Below this range the gate would admit most posts, and above it reject unfamiliar requests.
_REQUEST_GATE_RANGE = (0.01, 0.05)


def fit_gate(
    transfer_set: pd.DataFrame, classes: Mapping[str, list[str]], vectorizer: NgramVectorizer
) -> tuple[dict[str, Array], pd.DataFrame]:
    """Return the gate's tensors, of shape (n-grams, 2), and its out-of-fold predictions.

    The predictions have a column for each target of `GATE_TENSORS` in `classes`, with the gate's
    probability of the positive class. They also have `teacher_probability`, the teacher's
    probability for a post that is labeled relevant and otherwise 0, and `is_help_request`. Folds
    are grouped by event if there are enough events.
    """
    bags = vectorizer.transform(list(transfer_set["masked"]))
    features = csr_array(bags, shape=(len(transfer_set), vectorizer.term_count))
    folds = split_folds_by_event(transfer_set, _FOLD_COUNT)

    positive_class = classes[RELEVANCE][0]
    is_positive = transfer_set[RELEVANCE] == positive_class
    predictions = {
        "teacher_probability": transfer_set[f"{RELEVANCE}.{positive_class}"] * is_positive,
        "is_help_request": transfer_set["source"] == HELP_REQUEST_SOURCE,
    }
    tensors = {}
    for target in filter(classes.__contains__, GATE_TENSORS):
        soft_labels = transfer_set[f"{target}.{classes[target][0]}"].to_numpy()
        repeats = transfer_set[get_repeats_column(target)].to_numpy()
        class_weights = np.c_[1 - soft_labels, soft_labels].clip(min=0) * repeats[:, None]
        probabilities = np.zeros(len(transfer_set))
        for training_rows, validation_rows in folds:
            coefficients = _fit_regression(features[training_rows], class_weights[training_rows])
            probabilities[validation_rows] = expit(features[validation_rows] @ coefficients)
        predictions[target] = pd.Series(probabilities, transfer_set.index)
        coefficients = _fit_regression(features, class_weights)
        tensors[GATE_TENSORS[target]] = np.c_[coefficients, np.zeros_like(coefficients)]
    return tensors, pd.DataFrame(predictions)


def select_gate_threshold(predictions: pd.DataFrame, max_recall_loss: float) -> float:
    """Return the probability that rejects `max_recall_loss` of the teacher's true positives."""
    threshold = np.quantile(
        predictions[RELEVANCE],
        max_recall_loss,
        weights=predictions["teacher_probability"],
        method="inverted_cdf",
    )
    return float(threshold)


def select_request_gate(predictions: pd.DataFrame, gate: float, request_recall: float) -> float:
    """Return the request probability that admits a post whose relevance is below `gate`.

    The gate may cause half of the misses among the help requests that `request_recall` allows.
    """
    help_requests = predictions[predictions["is_help_request"]]
    if help_requests.empty:
        return _REQUEST_GATE_RANGE[0]
    probabilities = help_requests[REQUEST].mask(help_requests[RELEVANCE] >= gate, 1)
    threshold = np.quantile(probabilities, (1 - request_recall) / 2, method="lower")
    return float(np.clip(threshold, *_REQUEST_GATE_RANGE))


def _fit_regression(features: csr_array, class_weights: Array) -> Array:
    """Fit to soft labels: each row occurs once per class, weighted by `class_weights`."""
    regression = LogisticRegression(alpha=_L2_PENALTY, fit_intercept=False, max_iter=1000)
    labels = np.repeat([0, 1], len(class_weights))
    with threadpool_limits(1):
        regression.fit(vstack([features, features]), labels, class_weights.T.ravel())
    return np.asarray(regression.coef_[0], np.float32)
