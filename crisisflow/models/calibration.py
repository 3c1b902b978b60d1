"""Probability calibration: temperature scaling with a bias per class."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.optimize import minimize
from scipy.special import log_softmax

from crisisflow.models.probabilities import softmax
from crisisflow.types import Array

_MIN_WEIGHT = 0.01
_MIN_PROBABILITY = 1e-7


class Calibration(BaseModel):
    """A weighted sum of features of shape (features, posts, classes), plus a bias per class.

    With one feature, the weight is an inverse temperature. The bias undoes class weighting.
    """

    weights: list[float]
    bias: list[float]

    @classmethod
    def create_neutral(cls, features: Array) -> Self:
        """Return the calibration that averages `features` and has no bias."""
        return cls(weights=[1 / len(features)] * len(features), bias=[0] * features.shape[-1])

    @classmethod
    def fit(
        cls,
        features: Array,
        labels: Array,
        class_bias: bool = True,
        sample_weights: Array | float = 1,
    ) -> Self:
        """Minimize log loss, with an L2 penalty toward the neutral values for small samples."""
        feature_count, _, class_count = features.shape
        one_hot_labels = np.eye(class_count)[labels]
        row_weights = np.reshape(sample_weights, (-1, 1))
        neutral = cls.create_neutral(features)
        initial_parameters = np.r_[neutral.weights, neutral.bias]

        def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
            weights, bias = np.split(parameters, [feature_count])
            log_probabilities = log_softmax(np.tensordot(weights, features, 1) + bias, axis=1)
            residuals = (np.exp(log_probabilities) - one_hot_labels) * row_weights
            deviation = parameters - initial_parameters
            log_loss = -(log_probabilities * one_hot_labels * row_weights).sum()
            gradient = np.r_[(residuals * features).sum(axis=(1, 2)), residuals.sum(axis=0)]
            return log_loss + deviation @ deviation / 2, gradient + deviation

        bias_bounds = (None, None) if class_bias else (0, 0)
        bounds = [(_MIN_WEIGHT, None)] * feature_count + [bias_bounds] * class_count
        result = minimize(compute_loss_and_gradient, initial_parameters, jac=True, bounds=bounds)
        solution = result.x.tolist()
        return cls(weights=solution[:feature_count], bias=solution[feature_count:])

    def predict_proba(self, features: Array, logit_offsets: Array | float = 0) -> Array:
        logits = np.tensordot(self.weights, features, 1) + self.bias
        return softmax(logits + logit_offsets)


def compute_calibrated_loss(scores: Array, labels: Array, class_weight: float = 0) -> float:
    """Return the log loss of `scores` after calibration.

    It has less variance than F1 on small samples, and does not penalize overconfidence. A post's
    weight is the inverse frequency of its class, raised to `class_weight`.
    """
    sample_weights = np.bincount(labels)[labels] ** -float(class_weight)
    sample_weights /= sample_weights.mean()
    features = compute_logits(scores)[None]
    calibration = Calibration.fit(features, labels, sample_weights=sample_weights)
    label_probabilities = calibration.predict_proba(features)[np.arange(len(labels)), labels]
    return float(-(np.log(label_probabilities) * sample_weights).mean())


def compute_logits(probabilities: Array) -> Array:
    """Return finite float64 log-probabilities."""
    return np.asarray(np.log(probabilities.astype(np.float64).clip(min=_MIN_PROBABILITY)))
