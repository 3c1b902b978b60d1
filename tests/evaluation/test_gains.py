"""Paired gains by each primary metric, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, recall_score

from crisisflow.config.metric import Metric
from crisisflow.evaluation.ensemble import EnsembleEvaluator
from crisisflow.evaluation.gains import GainCalculator

CLASSES = ["low", "high", "critical"]
SCORERS = {
    "macro_f1": lambda posts, column: f1_score(posts["label"], posts[column], average="macro"),
    "recall:critical": lambda posts, column: recall_score(
        posts["label"] == "critical", posts[column] == "critical"
    ),
    "average_precision:critical": lambda posts, column: average_precision_score(
        posts["label"] == "critical", posts[f"{column}_probability_critical"]
    ),
}


def simulate_predictions(seed, post_count=600):
    """`predicted` is better than `champion`. Probabilities are rounded, so that they have ties."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, post_count, p=[0.7, 0.2, 0.1])
    posts = pd.DataFrame(
        {"label": np.take(CLASSES, labels), "group": rng.integers(500, size=post_count)}
    )
    for column, signal in (("predicted", 1), ("champion", 0.2)):
        scores = signal * np.eye(3)[labels] + rng.random((post_count, 3)) * 1.5
        posts[column] = np.take(CLASSES, scores.argmax(axis=1))
        posts[f"{column}_probability_critical"] = (scores[:, 2] / 3).round(1)
    return posts.assign(target="t", event="flood")


def compute_gains(posts, metric):
    calculator = GainCalculator("champion", {}, {"t": Metric.parse(metric).get_key(False)})
    return calculator.compute_gains(posts, "test posts")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", SCORERS)
def test_gain_and_metrics_match_scikit_learn(metric, seed):
    posts = simulate_predictions(seed)
    (gain,) = compute_gains(posts, metric)
    expected = [SCORERS[metric](posts, column) for column in ("predicted", "champion")]
    assert [gain.ours, gain.theirs] == pytest.approx(expected)
    assert 0 < gain.low < gain.difference < gain.high
    metrics = EnsembleEvaluator(CLASSES, 0, metric=metric).compute_column_metrics(
        posts, "predicted"
    )
    assert metrics[Metric.parse(metric).get_key(False)] == pytest.approx(expected[0], abs=1e-4)


@pytest.mark.parametrize("metric", SCORERS)
def test_equal_models_have_no_gain_in_any_sample(metric):
    posts = simulate_predictions(0)
    posts[["champion", "champion_probability_critical"]] = posts.filter(like="predicted")
    (gain,) = compute_gains(posts, metric)
    assert (gain.low, gain.difference, gain.high) == (0, 0, 0)


@pytest.mark.parametrize("metric", ["recall:critical", "average_precision:critical"])
def test_posts_without_the_class_have_no_gain(metric):
    assert compute_gains(simulate_predictions(0).query("label != 'critical'"), metric) == []


def test_average_precision_falls_back_to_f1_without_probabilities():
    posts = simulate_predictions(0).drop(columns="champion_probability_critical")
    (gain,) = compute_gains(posts, "average_precision:critical")
    expected = f1_score(posts["label"] == "critical", posts["predicted"] == "critical")
    assert (gain.metric, gain.ours) == ("F1 of critical", pytest.approx(expected))
