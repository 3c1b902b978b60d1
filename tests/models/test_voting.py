import numpy as np
import pytest
from scipy.special import softmax

from crisisflow.models.calibration import Calibration, compute_logits
from crisisflow.models.voting import ScoreAggregator, Voting

POST_COUNT = 3000
GENERATOR = np.random.default_rng(0)
LABELS = GENERATOR.integers(2, size=POST_COUNT)
FUSED_MODALITIES = np.full(POST_COUNT, "fused")


def create_scores(*positive_probabilities):
    """Return one post's scores from single-fold members, given their probabilities of class 0."""
    return np.array([[[[score, 1 - score]]] for score in positive_probabilities])


def simulate_member(signal, logit_scale):
    noise = GENERATOR.normal(size=(POST_COUNT, 2))
    return softmax(logit_scale * (signal * np.eye(2)[LABELS] + noise), axis=1)


TEXT_SCORES = simulate_member(signal=2.5, logit_scale=1)
IMAGE_SCORES = simulate_member(signal=0.3, logit_scale=8)  # weak and overconfident
NAN_SCORES = np.full((POST_COUNT, 2), np.nan)
OUT_OF_FOLD_SCORES = np.array(
    [[TEXT_SCORES, IMAGE_SCORES], [TEXT_SCORES, NAN_SCORES], [NAN_SCORES, IMAGE_SCORES]]
)


def fit_voting(rule):
    return Voting.fit(rule, OUT_OF_FOLD_SCORES, FUSED_MODALITIES, LABELS[:, None])


def compute_accuracy(rule):
    labels, _ = fit_voting(rule).predict(OUT_OF_FOLD_SCORES[0][:, None], FUSED_MODALITIES)
    return (labels == LABELS).mean()


@pytest.mark.parametrize(
    ("scores", "rule", "expected_label", "expected_probability"),
    [
        (create_scores(0.6, 0.6, 0.0), "mean", 1, 0.6),
        (create_scores(0.6, 0.6, 0.0), "majority", 0, 0.4),
        (create_scores(0.6, 0.2), "majority", 1, 0.6),
        (create_scores(0.6, 0.0), "or", 0, 0.6),
        (create_scores(0.4, 0.3), "or", 1, 0.6),
    ],
    ids=["mean", "majority", "majority-tie", "or-one-positive", "or-no-positive"],
)
def test_rule_selects_expected_class(scores, rule, expected_label, expected_probability):
    labels, probabilities = ScoreAggregator().predict(rule, scores, excluded_class_mask=False)
    assert labels[0] == expected_label
    assert probabilities[0] == pytest.approx(expected_probability)


@pytest.mark.parametrize(
    ("weighted_rule", "unweighted_rule"), [("learned", "mean"), ("rank", "borda")]
)
def test_weak_member_degrades_only_unweighted_rules(weighted_rule, unweighted_rule):
    text_accuracy = (TEXT_SCORES.argmax(axis=1) == LABELS).mean()
    assert compute_accuracy(weighted_rule) > text_accuracy - 0.005
    assert compute_accuracy(unweighted_rule) < text_accuracy - 0.05


@pytest.mark.parametrize("rule", ["mean", "majority", "learned", "rank", "borda", "or"])
def test_prediction_is_batch_independent_and_calibrated_by_modality(rule):
    voting = fit_voting(rule)
    scores = np.stack([OUT_OF_FOLD_SCORES[index, :, index] for index in range(3)], axis=1)[:, None]
    modalities = np.array(["fused", "text", "photo"])
    _, probabilities = voting.predict(scores, modalities)
    for index, probability in enumerate(probabilities):
        _, (expected,) = voting.predict(scores[:, :, [index]], modalities[[index]])
        assert probability == pytest.approx(expected)
    assert probabilities[2] < 0.75  # the image member is weak


@pytest.mark.parametrize(("rule", "expected_label"), [("majority", 0), ("majority_of_members", 1)])
def test_majority_counts_folds_or_members(rule, expected_label):
    positive_scores = np.array([[0.6, 0.6, 0.0], [0.6, 0.6, 0.0], [0.9, 0.9, 0.9]])[..., None]
    scores = np.stack([positive_scores, 1 - positive_scores], axis=-1)
    labels, _ = ScoreAggregator().predict(rule, scores, excluded_class_mask=False)
    assert labels[0] == expected_label


@pytest.mark.parametrize(("positive_probability", "expected"), [(0.01, 0.5), (0.9, 0.9)])
def test_class_exclusion_gives_at_least_uniform_probability(positive_probability, expected):
    labels, probabilities = ScoreAggregator().predict(
        "mean", create_scores(positive_probability), excluded_class_mask=np.array([[False, True]])
    )
    assert labels[0] == 0
    assert probabilities[0] == pytest.approx(expected)


def test_calibration_corrects_overconfidence_and_class_bias():
    generator = np.random.default_rng(1)
    true_logits = generator.normal(size=(5000, 3))
    expected = softmax(true_logits, axis=1)
    labels = generator.multinomial(1, expected).argmax(axis=1)
    features = compute_logits(softmax(3 * true_logits + [1, 0, -1], axis=1))[None]
    calibrated = Calibration.fit(features, labels).predict_proba(features)
    assert np.abs(calibrated - expected).mean() < 0.02


@pytest.mark.parametrize("class_bias", [True, False])
def test_only_a_class_bias_shifts_uninformative_scores_to_the_prior(class_bias):
    scores = np.full((3, 1, 200, 2), 0.5)
    modalities = np.full(200, "text")
    voting = Voting.fit("learned", scores, modalities, np.c_[[0] * 180 + [1] * 20], class_bias)
    probability = voting.predict_proba(scores[0][:, None])[0, 0]
    assert probability == pytest.approx(0.9 if class_bias else 0.5, abs=0.02)
