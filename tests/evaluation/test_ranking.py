import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from crisisflow.evaluation.ranking import (
    bootstrap_event_roc_auc,
    bootstrap_ranking_metrics,
    select_positive_classes,
)


def simulate_scores(post_count, prevalence, seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(post_count) < prevalence
    return is_positive, rng.normal(size=post_count) + 1.5 * is_positive


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("prevalence", [0.01, 0.5])
def test_observed_metrics_match_scikit_learn(prevalence, decimals):
    is_positive, scores = simulate_scores(1000, prevalence, seed=decimals)
    scores = scores.round(decimals)
    metrics = bootstrap_ranking_metrics(is_positive, scores, np.arange(1000), seed=0)
    assert metrics["roc_auc"][0] == pytest.approx(roc_auc_score(is_positive, scores))
    expected = average_precision_score(is_positive, scores)
    assert metrics["average_precision"][0] == pytest.approx(expected)


def test_bootstrap_standard_error_matches_that_of_independent_samples():
    def compute_metrics(seed):
        return bootstrap_ranking_metrics(*simulate_scores(3000, 0.05, seed), np.arange(3000), 0)

    samples = [compute_metrics(seed) for seed in range(40)]
    for name in ("average_precision", "roc_auc"):
        expected = np.std([metrics[name][0] for metrics in samples])
        actual = np.mean([metrics[name][1:].std() for metrics in samples])
        assert actual == pytest.approx(expected, rel=0.3)


def test_one_class_has_no_ranking_metrics():
    assert bootstrap_ranking_metrics(np.ones(3, bool), np.arange(3), np.arange(3), 0) == {}


def test_event_roc_auc_weights_events_equally_and_skips_small_ones():
    events = ["perfect"] * 100 + ["constant"] * 10 + ["small"] * 4 + [None] * 10
    posts = pd.DataFrame({"event": events, "group": range(len(events))})
    is_positive = np.arange(len(posts)) % 2 == 0
    scores = np.select(
        [posts["event"] == "perfect", posts["event"] == "constant"], [is_positive, 0], ~is_positive
    )
    assert bootstrap_event_roc_auc(is_positive, scores, posts, seed=0)[0] == 0.75


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["not_request", "request"], ["request"]),
        (["low", "medium", "high", "critical"], ["high", "critical"]),
        (["flood", "wildfire", "tornado"], []),
    ],
)
def test_positive_classes(classes, expected):
    assert select_positive_classes(classes) == expected
