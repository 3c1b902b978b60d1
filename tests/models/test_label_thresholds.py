import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_curve

from crisisflow.models.multi_label import (
    build_head_scores,
    decode_label_sets,
    encode_label_sets,
    get_label_probabilities,
    predict_label_sets,
    select_thresholds,
)

LABELS = ["water", "food"]


def test_label_sets_round_trip_and_null_has_no_label():
    label_mask = encode_label_sets(["water;food", "", "food", None, "food"], LABELS)
    assert list(decode_label_sets(label_mask, LABELS)) == ["water;food", "", "food", "", "food"]
    assert encode_label_sets([], LABELS).shape == (0, 2)


def test_head_scores_round_trip():
    probabilities = np.array([[0.25, 0.5]])
    head_scores = build_head_scores(probabilities)
    assert head_scores.tolist() == [[0.25, 0.75, 0.5, 0.5]]
    np.testing.assert_array_equal(get_label_probabilities(head_scores), probabilities)


@pytest.mark.parametrize("seed", range(5))
def test_threshold_maximizes_f1(seed):
    rng = np.random.default_rng(seed)
    probabilities = (rng.random((300, 2)) ** [2, 8]).round(3)
    label_mask = rng.random((300, 2)) < probabilities
    thresholds = select_thresholds(probabilities, decode_label_sets(label_mask, LABELS), LABELS)
    for is_positive, scores, label in zip(label_mask.T, probabilities.T, LABELS, strict=True):
        precision, recall, _ = precision_recall_curve(is_positive, scores)
        expected = (2 * precision * recall / (precision + recall).clip(min=1e-9)).max()
        assert f1_score(is_positive, scores >= thresholds[label]) == pytest.approx(expected)


def test_threshold_is_centered_between_separable_classes_and_defaults_to_half():
    thresholds = select_thresholds(np.array([[0.1, 0.2], [0.3, 0.9]]), ["", "water"], LABELS)
    assert thresholds == pytest.approx({"water": 0.2, "food": 0.5}, abs=0.001)


def test_score_is_the_probability_of_the_exact_set():
    probabilities = np.array([[0.9, 0.3], [0.1, 0.1], [0.1, 0.1]])
    is_unreadable = np.array([False, False, True])
    values, scores = predict_label_sets(probabilities, {"water": 0.5, "food": 0.3}, is_unreadable)
    assert list(values) == ["water;food", "", ""]
    assert scores == pytest.approx([0.27, 0.81, 0.5])
