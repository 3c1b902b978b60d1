"""Class weights and thresholds, on calibrated probabilities of imbalanced classes."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

from crisisflow.config.metric import Metric
from crisisflow.models.decision_rule import fit_class_weights, select_class_weights
from crisisflow.models.multi_label import decode_label_sets, fit_thresholds, select_thresholds
from crisisflow.models.voting import Voting

CLASSES = ["low", "high", "critical"]
SEEDS = range(5)


def simulate_posts(seed, post_count=4000):
    rng = np.random.default_rng(seed)
    probabilities = softmax(rng.normal(size=(post_count, 3)) + np.array([3, 1, -0.5]), axis=1)
    return probabilities, rng.multinomial(1, probabilities).argmax(axis=1)


def predict_labels(probabilities, labels, metric, balance=0):
    weights = fit_class_weights(probabilities, labels, CLASSES, Metric.parse(metric), balance)
    return (probabilities * (weights or 1)).argmax(axis=1)


def test_accuracy_needs_no_weights():
    assert fit_class_weights(*simulate_posts(0), CLASSES, Metric(), 0) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_macro_f1_weights_generalize_to_new_posts(seed):
    weights = select_class_weights(*simulate_posts(seed))
    probabilities, labels = simulate_posts(seed + 100)
    weighted, unweighted = (
        f1_score(labels, (probabilities * factors).argmax(axis=1), average="macro")
        for factors in (weights, 1)
    )
    assert weighted > unweighted + 0.02


def test_macro_f1_weights_are_neutral_if_no_post_has_the_rare_class():
    assert select_class_weights(np.tile([0.9, 0.1], (100, 1)), np.zeros(100, int)) == [1, 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_recall_rule_spends_at_most_three_points_of_accuracy(seed):
    probabilities, labels = simulate_posts(seed)
    default = probabilities.argmax(axis=1)
    predicted = predict_labels(probabilities, labels, "recall:critical")
    assert 0.015 < (default == labels).mean() - (predicted == labels).mean() <= 0.03
    assert (predicted[labels == 2] == 2).mean() > (default[labels == 2] == 2).mean() + 0.15


@pytest.mark.parametrize("seed", SEEDS)
def test_average_precision_rule_maximizes_the_f1_of_its_class(seed):
    probabilities, labels = simulate_posts(seed)
    predicted = predict_labels(probabilities, labels, "average_precision:critical")
    alternatives = [(probabilities * [1, 1, 2**power]).argmax(axis=1) for power in range(-2, 8)]
    expected = max(f1_score(labels == 2, other == 2) for other in alternatives)
    assert f1_score(labels == 2, predicted == 2) >= expected


@pytest.mark.parametrize("metric", ["recall:critical", "average_precision:critical"])
def test_class_without_posts_keeps_a_weight_of_one(metric):
    probabilities = np.array([[1.0, 0, 0], [0.2, 0.7, 0.1]])
    weights = fit_class_weights(probabilities, np.array([0, 1]), CLASSES, Metric.parse(metric), 0)
    assert weights == [1, 1, 1]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_recall_of_the_rarest_class_grows_with_the_balance(seed, metric):
    probabilities, labels = simulate_posts(seed)
    recalls = [
        (predict_labels(probabilities, labels, metric, balance)[labels == 2] == 2).mean()
        for balance in (0, 0.5, 1)
    ]
    assert recalls[0] < recalls[1] < recalls[2]


@pytest.mark.parametrize("rule", ["learned", "mean", "majority", "rank"])
def test_class_weights_change_labels_and_not_probabilities(rule):
    probabilities, labels = simulate_posts(0, post_count=500)
    modalities = np.full(len(labels), "text")
    scores = probabilities[None, None]
    voting = Voting.fit(rule, scores.repeat(3, axis=0), modalities, labels[:, None])
    weighted = voting.model_copy(update={"class_weights": [1, 1, 20]})
    predicted, predicted_scores = weighted.predict(scores, modalities)
    calibrated = voting.predict_proba(scores)
    np.testing.assert_array_equal(weighted.predict_proba(scores), calibrated)
    np.testing.assert_array_equal(predicted_scores, calibrated[np.arange(500), predicted])
    assert (predicted != calibrated.argmax(axis=1)).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_metric_and_balance_only_lower_label_thresholds(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.beta(0.1, 3, (4000, 3))
    values = decode_label_sets(rng.random((4000, 3)) < probabilities, CLASSES)
    default = select_thresholds(probabilities, values, CLASSES)

    def fit(metric, balance=0):
        return fit_thresholds(probabilities, values, CLASSES, Metric.parse(metric), balance)

    assert fit("accuracy") == fit("macro_f1") == fit("average_precision:high") == default
    thresholds = fit("recall:high")
    assert 0.01 < thresholds["high"] < default["high"]
    assert thresholds | {"high": default["high"]} == default
    expected = pytest.approx(probabilities.mean(axis=0), abs=1e-4)
    assert list(fit("accuracy", balance=1).values()) == expected
