from types import SimpleNamespace

import pytest
from support import load_default_params

from crisisflow.evaluation.changes import VersionInputs, compare_versions, get_model_settings


def build_inputs(*assignments, name="need", members=None, sources=None, training="ab"):
    keys = {"training": set(training), "test": {"z"}}
    return VersionInputs(
        get_model_settings(load_default_params(*assignments), name),
        members or {},
        sources or {},
        SimpleNamespace(get_keys_by_role=lambda: keys),
    )


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("architectures.tfidf.c=50", [("architectures.tfidf.c", "5", "50")]),
        ("clean.emoji=words", [("clean.emoji", "drop", "words")]),
        ("multi_task.mask.swap_share=0", [("mask.swap_share", "0.3", "0")]),
        ("models.need.vote.class_bias=false", [("vote.class_bias", "true", "false")]),
        ("split.repeats={team: 3}", [("split.repeats.team", None, "3")]),
        ("languages=all", [("languages", "[en]", "all")]),
        ("models.priority.seed=1", []),
        ("architectures.photo.c=1", []),
    ],
)
def test_settings_list_the_changes_that_apply_to_the_model(assignment, expected):
    assert compare_versions(build_inputs(), build_inputs(assignment)).settings == expected


def test_distilled_model_lists_its_own_settings():
    old = build_inputs("distilled.triage.recall=0.98", name="triage")
    new = build_inputs("distilled.triage.recall=0.9", "architectures.tfidf.c=50", name="triage")
    assert compare_versions(old, new).settings == [("recall", "0.98", "0.9")]


def test_trained_values_omit_configured_changes_and_new_members():
    old = build_inputs(members={"tfidf": {"c": 5.0, "max_ngram": 2}})
    members = {"tfidf": {"c": 50.0, "max_ngram": 1}, "keywords": {"c": 1.0}}
    changes = compare_versions(old, build_inputs("architectures.tfidf.c=50", members=members))
    assert changes.trained_values == [("architectures.tfidf.max_ngram", "2", "1")]


def test_data_changes_list_sources_and_count_replaced_posts():
    old = build_inputs(sources={"kaggle": {"md5": "1"}, "team": {"md5": "2"}})
    new = build_inputs(sources={"kaggle": {"md5": "1"}, "sms": {"md5": "3"}}, training="bcd")
    changes = compare_versions(old, new)
    assert changes.sources == [("sms", None, {"md5": "3"}), ("team", {"md5": "2"}, None)]
    assert changes.posts == {"training": (2, 3, 2, 1), "test": (1, 1, 0, 0)}
