"""The transfer set, and the validation on which `ship` selects decision rules and a variant."""

import pandas as pd
import pytest
from support import ROOT, load_default_params, split_model_posts

from crisisflow.evaluation.metrics import compute_interval
from crisisflow.evaluation.teacher_gap import bootstrap_teacher_gap, compute_teacher_gap
from crisisflow.training.distillation.dataset import (
    HOLDOUT,
    build_transfer_set,
    build_validation_set,
)
from crisisflow.training.distillation.soft_labels import build_soft_targets, generate_soft_labels
from crisisflow.training.distillation.synthetic import generate_synthetic_posts
from crisisflow.training.distillation.teachers import Teacher

TARGETS = ["relevance", "hazard", "need", "request", "aid"]
CLASSES = {target: load_default_params().targets[target] for target in [*TARGETS, "priority"]}
SPLIT_OVERRIDE = "split.test_events=[denholm_floods_2023]"


class StubTeacher(Teacher):
    """Its `model_directory` is the name of its target, and every class has probability 0.5."""

    @property
    def classes(self):
        return CLASSES[self.model_directory]

    @property
    def is_multi_label(self):
        return self.model_directory == "aid"

    def predict_proba(self, texts, cache_directory):
        return pd.DataFrame(0.5, texts.index, self.classes)


def build_teacher(target, posts):
    """Build a teacher that predicts each post's text as its label, to expose a wrong join."""
    training_posts = posts[posts["role"] == "train"]
    predictions = training_posts.assign(part="out_of_fold", predicted=training_posts["clean"])
    return StubTeacher(target, posts, predictions)


@pytest.mark.parametrize("need_sources", ["all", "[humaid]"])
def test_every_target_is_validated_on_posts_outside_training_and_test(sample_posts, need_sources):
    splits = {target: split_model_posts(sample_posts, target, SPLIT_OVERRIDE) for target in TARGETS}
    splits["need"] = split_model_posts(
        sample_posts, "need", SPLIT_OVERRIDE, f"sources={need_sources}"
    )
    teachers = {target: build_teacher(target, posts) for target, posts in splits.items()}
    posts = build_transfer_set(teachers, load_default_params().distilled["triage"].lessons)

    validation_set = build_validation_set(posts[posts["role"] == HOLDOUT], TARGETS)

    assert set(validation_set["target"]) == set(TARGETS)
    test_posts = pd.concat(splits.values()).query("role == 'test'")
    excluded_groups = {*posts.loc[posts["role"] == "train", "group"], *test_posts["group"]}
    assert excluded_groups.isdisjoint(validation_set["group"])
    assert (validation_set["ensemble"] == validation_set["clean"]).mean() > 0.9
    assert "messages_pleas" in set(validation_set["source"])
    assert "messages_original" in set(splits["aid"]["source"]) - set(posts["source"])


def test_off_topic_and_synthetic_posts_override_the_request_teacher():
    rows = [
        ("kaggle", "not_disaster", None),
        ("kaggle", None, None),
        ("messages", "not_disaster", "request"),
        ("model_written", "disaster", "request"),
    ]
    posts = pd.DataFrame(rows, columns=["source", "relevance", "request"]).assign(text="text")
    teachers = {target: StubTeacher(target, None, None) for target in ("relevance", "request")}
    posts = generate_soft_labels(posts, teachers, None)
    assert list(posts["request.request"]) == [0, 0.25, 0.5, 1]
    assert list(posts["request.not_request"]) == [1, 0.75, 0.5, 0]


def test_multi_label_soft_targets_distinguish_no_label_from_unlabeled():
    posts = pd.DataFrame(
        {"aid": ["water", "", None, None], "aid.water": [0.5, 0.5, 0.5, None], "aid:repeats": 2}
    )
    targets = build_soft_targets(posts, "aid", ["water"], is_multi_label=True, label_weight=0.5)
    assert targets.tolist() == [[1.5, 0.5], [0.5, 1.5], [1, 1], [0, 0]]


def test_synthetic_posts_cover_every_label_and_copy_no_probe():
    posts = generate_synthetic_posts(3000, CLASSES, ["aid"])
    for target in ("relevance", "priority", "request", "aid"):
        assert set(posts[target].dropna().str.split(";").explode()) - {""} == set(CLASSES[target])
    assert posts["hazard"].isna().all()
    probes = pd.read_csv(ROOT / "benchmarks/probes.csv")["text"].str.lower()
    texts = "\n".join(posts["text"].str.lower())
    assert not [probe for probe in probes if probe in texts]


def build_validation_posts(error_counts):
    """Build an event of 200 posts for each count of the student's errors. The teacher has none."""
    rows = [
        (f"event{event_index}", "b" if index < error_count else "a")
        for event_index, error_count in enumerate(error_counts)
        for index in range(200)
    ]
    return pd.DataFrame(rows, columns=["event", "likeliest"]).assign(label="a", ensemble="a")


@pytest.mark.parametrize(
    ("error_counts", "is_significant"), [([40, 0, 0, 0], False), ([10, 10, 10, 10], True)]
)
def test_gap_in_one_event_is_not_significant(error_counts, is_significant):
    gaps = bootstrap_teacher_gap(build_validation_posts(error_counts), ["a", "b"], "accuracy", 0)
    assert gaps[0] == pytest.approx(0.05)
    assert (compute_interval(gaps[1:])[0] > 0.01) == is_significant


def test_multi_label_gap_penalizes_a_student_that_predicts_no_label():
    labels = ["water;food"] + [""] * 99
    posts = pd.DataFrame({"label": labels, "ensemble": labels, "predicted": ""})
    assert compute_teacher_gap(posts, ["water", "food"], "f1_micro") == 1
