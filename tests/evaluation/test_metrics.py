import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from crisisflow.evaluation.metrics import (
    bootstrap_confusion_matrices,
    compute_calibration_error,
    compute_confusion_matrix,
    compute_multi_label_scores,
    compute_overall_scores,
)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_overall_scores_match_scikit_learn(label_pairs):
    true_labels, predicted_labels = np.array(label_pairs).T
    scores = compute_overall_scores(compute_confusion_matrix(true_labels, predicted_labels, 4))

    def compute_expected(average, labels):
        return precision_recall_fscore_support(
            true_labels, predicted_labels, labels=labels, average=average, zero_division=0
        )[:3]

    macro_scores = scores["precision"], scores["recall"], scores["f1_macro"]
    assert macro_scores == pytest.approx(compute_expected("macro", np.unique(true_labels)))
    assert scores["f1_micro"] == pytest.approx(compute_expected("micro", None)[2])
    assert scores["f1_weighted"] == pytest.approx(compute_expected("weighted", None)[2])


@pytest.mark.parametrize("seed", range(5))
def test_multi_label_scores_match_scikit_learn(seed):
    true_mask, predicted_mask = np.random.default_rng(seed).random((2, 40, 4)) < 0.2
    true_mask[:, 3] = False  # a label without support counts only in the micro average
    matrices = bootstrap_confusion_matrices(true_mask, predicted_mask, np.arange(40), 2, seed)
    scores = compute_multi_label_scores(matrices[0])

    def compute_expected(average, labels):
        return precision_recall_fscore_support(
            true_mask, predicted_mask, labels=labels, average=average, zero_division=0
        )[:3]

    macro_scores = scores["precision"], scores["recall"], scores["f1_macro"]
    assert macro_scores == pytest.approx(compute_expected("macro", [0, 1, 2]))
    assert scores["f1_micro"] == pytest.approx(compute_expected("micro", None)[2])
    assert scores["f1_weighted"] == pytest.approx(compute_expected("weighted", None)[2])


@pytest.mark.parametrize("group_size", [1, 10])
def test_bootstrap_standard_error_ignores_duplicates(group_size):
    groups = np.arange(100).repeat(group_size)
    matrices = bootstrap_confusion_matrices(groups * 0, groups % 2, groups, 2, seed=0)
    assert compute_overall_scores(matrices)["accuracy"].std() == pytest.approx(0.05, abs=0.005)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 9)), min_size=1))
def test_bootstrap_mean_approximates_observed_matrix(posts):
    true_labels, predicted_labels, groups = np.array(posts).T
    matrices = bootstrap_confusion_matrices(true_labels, predicted_labels, groups, 3, seed=0)
    expected = compute_confusion_matrix(true_labels, predicted_labels, 3)
    np.testing.assert_array_equal(matrices[0], expected)
    np.testing.assert_allclose(matrices[1:].mean(axis=0), expected, rtol=0.25)


def test_calibration_error_weights_bins_by_post_count():
    is_correct = np.array([True, True, False, True])
    confidence = np.array([1.0, 1.0, 1.0, 0.6])
    assert compute_calibration_error(is_correct, confidence) == pytest.approx(0.75 / 3 + 0.25 * 0.4)
