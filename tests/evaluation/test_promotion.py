"""The promotion checks, on synthetic predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import load_default_params

from crisisflow.evaluation.candidate import Candidate, ChampionRecord
from crisisflow.evaluation.checks import PromotionChecks
from crisisflow.evaluation.decision import PromotionDecision
from crisisflow.evaluation.rollbacks import check_rolled_back

POST_COUNT = 1000
INDICES = np.arange(POST_COUNT)
CHAMPION_ERRORS = range(800, 1000)
# A literal, since the decisions that release 2468683 stored contain it.
IMPROVEMENT_CHECK = "Is better, by a paired bootstrap"


def build_candidate(
    errors, classes="ab", split="unseen_events", groups=INDICES, training_indices=(), **fields
):
    """Build a candidate that mislabels the posts at the indices `errors`.

    Even posts have class a. The first 100 come from the source `small`. The baseline has 70%
    accuracy.
    """
    labels = np.where(INDICES % 2, "b", "a")
    posts = pd.DataFrame({"text": INDICES.astype(str), "wording": INDICES, "group": groups}).assign(
        photos=[()] * POST_COUNT,
        source=np.where(INDICES < 100, "small", "large"),
        event="quake",
        own=False,
        target="t",
        part=split,
        label=labels,
        predicted=np.where(np.isin(INDICES, errors), "x", labels),
        baseline=np.where(INDICES >= 700, "x", labels),
    )
    return Candidate(
        name="m",
        model_directory=None,
        classes={"t": list(classes)},
        metrics={},
        predictions=posts,
        training_posts=posts.loc[list(training_indices)],
        posts=posts,
        **fields,
    )


def build_record(candidate, directory):
    candidate.save_record(directory)
    return ChampionRecord(None, directory)


def decide_promotion(challenger, champion_record):
    decision = PromotionDecision(model="m", version="2", champion="1", manual=False, checks=[])
    checks = PromotionChecks(challenger, load_default_params().promotion)
    checks.compare_with_champion(champion_record, decision)
    decision.checks.append(checks.compare_with_baseline(binding=True))
    return decision


@pytest.fixture
def list_failed_checks(tmp_path):
    def list_names(challenger, champion):
        decision = decide_promotion(challenger, build_record(champion, tmp_path))
        assert (decision.outcome == "promoted") == (not decision.failed_checks)
        return [check.name for check in decision.failed_checks]

    return list_names


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        (range(850, 1000), []),
        (CHAMPION_ERRORS, [IMPROVEMENT_CHECK]),
        (range(595, 790), [IMPROVEMENT_CHECK]),  # a gain of 5 among 395 discordant posts
        (range(780, 1000), ["Loses at most 0.01 of accuracy", IMPROVEMENT_CHECK]),
        (range(700, 1000, 2), ["Loses at most 0.05 of any class's recall"]),
        (range(10), ["Loses at most 0.03 of any source's accuracy"]),
    ],
)
@pytest.mark.parametrize("split", ["unseen_events", "out_of_fold"])
def test_each_check_detects_its_regression(errors, expected, split, list_failed_checks):
    training_indices = INDICES if split == "out_of_fold" else ()
    champion = build_candidate(CHAMPION_ERRORS, split=split, training_indices=training_indices)
    assert list_failed_checks(build_candidate(errors, split=split), champion) == expected


def test_promotion_requires_beating_the_baseline(list_failed_checks):
    challenger = build_candidate(range(650, 1000))
    champion = build_candidate(range(500, 1000))
    assert list_failed_checks(challenger, champion) == ["Beats the baseline"]


@pytest.mark.parametrize(
    ("post_count", "error_count", "expected"),
    [(5, 2, True), (17, 3, True), (17, 12, False), (50, 1, False), (50, 0, True)],
)
def test_baseline_check_needs_a_significant_loss_on_few_posts(post_count, error_count, expected):
    candidate = build_candidate(range(error_count))  # the baseline has no error on these posts
    candidate = replace(candidate, predictions=candidate.predictions[:post_count])
    checks = PromotionChecks(candidate, load_default_params().promotion)
    assert checks.compare_with_baseline(binding=True).passed is expected


def test_promotion_rejects_gain_within_one_duplicate_group(list_failed_checks):
    groups = np.where((INDICES >= 800) & (INDICES < 850), 800, INDICES)
    challenger = build_candidate(range(850, 1000), groups=groups)
    assert list_failed_checks(challenger, build_candidate(CHAMPION_ERRORS)) == [IMPROVEMENT_CHECK]


def test_promotion_rejects_gain_with_five_discordant_groups(list_failed_checks):
    challenger = build_candidate(range(805, 1000))
    assert list_failed_checks(challenger, build_candidate(CHAMPION_ERRORS)) == [IMPROVEMENT_CHECK]


def test_comparison_excludes_champion_training_posts(list_failed_checks):
    challenger = build_candidate([*range(200, 500), *range(900, 1000)], is_baseline=True)
    champion = build_candidate(CHAMPION_ERRORS, training_indices=range(200, 500))
    assert list_failed_checks(challenger, champion) == []


@pytest.mark.parametrize(
    ("challenger_classes", "champion_classes", "expected"),
    [("abc", "ab", []), ("ab", "abc", ["Supports every class of the champion"])],
)
def test_promotion_allows_added_class_but_not_removed_class(
    challenger_classes, champion_classes, expected, list_failed_checks
):
    challenger = build_candidate(range(900, 1000), challenger_classes)
    champion = build_candidate(CHAMPION_ERRORS, champion_classes)
    assert list_failed_checks(challenger, champion) == expected


@pytest.mark.parametrize(
    ("version", "promoted_teachers", "expected"),
    [(2, ["need"], []), (1, ["need"], [IMPROVEMENT_CHECK]), (2, [], [IMPROVEMENT_CHECK])],
)
def test_promoted_teacher_counts_as_student_improvement(
    version, promoted_teachers, expected, list_failed_checks
):
    challenger = build_candidate(
        CHAMPION_ERRORS, teacher_versions={"need": version}, promoted_teachers=promoted_teachers
    )
    champion = build_candidate(CHAMPION_ERRORS, teacher_versions={"need": 1})
    assert list_failed_checks(challenger, champion) == expected


def test_promotion_rejects_candidate_that_dropped_a_source(list_failed_checks):
    challenger = build_candidate(range(900, 1000))
    challenger = replace(
        challenger, predictions=challenger.predictions[100:], posts=challenger.posts[100:]
    )
    expected = ["Retains the champion's evaluation set"]
    assert list_failed_checks(challenger, build_candidate(CHAMPION_ERRORS)) == expected


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([*range(900, 1000), *range(20)], False),  # 98% agreement with the rolled-back version
        ([*range(900, 1000), *range(200)], False),  # 80% agreement, with all of its changes
        (range(800, 900), True),  # none of its changes
    ],
)
def test_rollback_check_rejects_repeated_changes(errors, expected, tmp_path):
    champion = build_record(build_candidate(CHAMPION_ERRORS), tmp_path / "champion")
    rolled_back = build_record(build_candidate(range(900, 1000)), tmp_path / "rolled_back")
    assert check_rolled_back(build_candidate(errors), champion, rolled_back, "2").passed is expected


def test_rollback_check_accepts_similar_model_without_repeated_changes(tmp_path):
    champion = build_record(build_candidate(range(100)), tmp_path / "champion")
    rolled_back = build_record(build_candidate(range(115)), tmp_path / "rolled_back")
    assert check_rolled_back(build_candidate(range(95)), champion, rolled_back, "2").passed


def build_multi_label_candidate(missed=(), false_alarms=(), labels=("water", "food")):
    """Posts 200 to 299 have `water`, and 250 to 299 also `food`. The baseline predicts no label."""
    candidate = build_candidate(())
    true_values = np.select([INDICES // 50 == 4, INDICES // 50 == 5], ["water", "water;food"], "")
    predicted = np.where(np.isin(INDICES, false_alarms), "water", true_values)
    predicted = np.where(np.isin(INDICES, missed), "", predicted)
    posts = candidate.posts.assign(label=true_values, predicted=predicted, baseline="")
    return replace(
        candidate, classes={"t": list(labels)}, multi_label_targets={"t"}, predictions=posts
    )


def test_multi_label_promotion_is_not_decided_by_exact_matches(list_failed_checks):
    silent = build_multi_label_candidate(missed=INDICES)  # 90% exact matches
    sensitive = build_multi_label_candidate(false_alarms=range(300, 450))  # 85%
    assert list_failed_checks(sensitive, silent) == []
    assert list_failed_checks(silent, sensitive) == [
        "Loses at most 0.01 of micro F1",
        IMPROVEMENT_CHECK,
        "Loses at most 0.05 of any label's F1",
        "Loses at most 0.03 of any source's micro F1",
        "Beats the baseline",
    ]


def test_multi_label_gain_cannot_hide_the_loss_of_one_label(tmp_path):
    champion = build_multi_label_candidate(false_alarms=range(300, 450))
    challenger = build_multi_label_candidate(missed=range(280, 300))
    decision = decide_promotion(challenger, build_record(champion, tmp_path))
    (check,) = decision.failed_checks
    assert check.detail.startswith("F1 0.750 against 1.000 on 50 posts of food")


def test_added_label_cannot_hide_a_loss_on_the_other_labels(list_failed_checks):
    champion = build_multi_label_candidate(labels=["water"])
    champion.predictions["predicted"] = champion.predictions["label"].str.removesuffix(";food")
    challenger = build_multi_label_candidate(missed=range(200, 204))
    assert list_failed_checks(challenger, champion) == ["Loses at most 0.01 of micro F1"]


def test_equal_version_replaces_champion_that_stores_private_terms(tmp_path):
    challenger = build_candidate(CHAMPION_ERRORS)
    champion = build_record(challenger, tmp_path)
    private_posts = challenger.posts.assign(own=True, source="team")
    challenger = replace(challenger, training_posts=private_posts)
    assert decide_promotion(challenger, champion).is_only_unimproved
    champion.filters_private_terms = False
    assert decide_promotion(challenger, champion).outcome == "promoted"


def test_record_has_the_shared_posts_that_trained_the_models_head(tmp_path):
    candidate = build_candidate([], training_indices=[0])
    shared_posts = candidate.posts[:3].assign(label=["a", "b", None])
    record = build_record(replace(candidate, shared_posts=shared_posts), tmp_path)
    assert list(record.find_training_groups(candidate.posts)) == [0, 1]


def build_rare_class_candidate(metric, found=(), false_alarms=(), separation=0):
    """Posts 900 to 949 have the class `b`, and their probability is higher by `separation`."""
    candidate = build_candidate(())
    is_rare = INDICES // 50 == 18
    noise = np.random.default_rng(0).random(POST_COUNT) / 2
    posts = candidate.posts.assign(
        label=np.where(is_rare, "b", "a"),
        predicted=np.where(np.isin(INDICES, [*found, *false_alarms]), "b", "a"),
        predicted_probability_b=noise + separation * is_rare,
        baseline="a",
        baseline_probability_b=0.05,
    )
    return replace(candidate, predictions=posts, metrics={"metric": metric})


@pytest.mark.parametrize("metric", ["f1_macro", "recall_b"])
def test_primary_metric_promotes_a_less_accurate_model(metric, list_failed_checks):
    champion = build_rare_class_candidate("accuracy")
    challenger = build_rare_class_candidate(metric, range(900, 940), range(200, 270))
    assert list_failed_checks(challenger, champion) == []
    failed_checks = list_failed_checks(replace(challenger, metrics={}), champion)
    assert "Loses at most 0.01 of accuracy" in failed_checks


def test_margin_applies_to_the_primary_metric(list_failed_checks):
    champion = build_rare_class_candidate("recall_b", range(900, 940), range(200, 270))
    challenger = build_rare_class_candidate("recall_b", range(900, 939))
    expected = ["Loses at most 0.01 of recall of b", IMPROVEMENT_CHECK]
    assert list_failed_checks(challenger, champion) == expected


def test_recall_cannot_be_won_by_predicting_one_class(list_failed_checks):
    champion = build_rare_class_candidate("recall_b", range(900, 920))
    challenger = build_rare_class_candidate("recall_b", INDICES)
    assert list_failed_checks(challenger, champion) == ["Loses at most 0.05 of any class's F1"]


def test_average_precision_compares_the_stored_probabilities(list_failed_checks):
    champion = build_rare_class_candidate("accuracy", separation=0.1)
    challenger = build_rare_class_candidate("average_precision_b", separation=0.4)
    assert list_failed_checks(challenger, champion) == []
    unimproved = replace(challenger, predictions=champion.predictions)
    assert list_failed_checks(unimproved, champion) == [IMPROVEMENT_CHECK]


def test_version_is_held_back_if_no_test_post_has_the_class_of_its_metric(tmp_path):
    candidate = build_rare_class_candidate("recall_b")
    candidate = replace(candidate, predictions=candidate.predictions[:900])
    decision = decide_promotion(candidate, build_record(candidate, tmp_path))
    assert decision.failed_checks[0].detail == "no post of b is held out from both models"
