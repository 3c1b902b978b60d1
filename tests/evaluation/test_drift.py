import numpy as np
import pandas as pd
import pytest
from support import load_default_params

from crisisflow.evaluation.drift import DriftDetector
from crisisflow.evaluation.profile import TrainingProfile
from crisisflow.inference.inputs import InputRow

VOCABULARY = [f"w{index}" for index in range(400)]


def build_event(name, class_a_fraction=0.5, score=0.9, post_count=300, seed=0, words=VOCABULARY):
    rng = np.random.default_rng([seed, *name.encode()])
    texts = [" ".join([name, *rng.choice(words, 10)]) for _ in range(post_count)]
    labels = np.where(rng.random(post_count) < class_a_fraction, "a", "b")
    posts = pd.DataFrame({"clean": texts, "group": texts, "t": labels, "predicted": labels})
    return posts.assign(
        source="kaggle", own=False, event=name, target="t", t_score=score, predicted_score=score
    )


TRAINING_POSTS = pd.concat([build_event("north", 0.4), build_event("south", 0.6)])
PROFILE = TrainingProfile.from_posts(
    TRAINING_POSTS, TRAINING_POSTS, {"t": ["a", "b"]}, load_default_params().clean
)


def detect_drift(feed, profile=PROFILE):
    detector = DriftDetector(profile)
    for chunk in (feed[:100], feed[100:]):
        detector.add_chunk([InputRow.from_text(text) for text in chunk["clean"]], chunk)
    return detector.build_report().findings


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("post_count", [30, 2000])
def test_detector_finds_no_drift_in_new_posts_of_training_event(post_count, seed):
    assert detect_drift(build_event("south", 0.6, post_count=post_count, seed=seed)) == []


@pytest.mark.parametrize(
    ("feed", "expected_finding"),
    [
        (build_event("west"), "west (100%)"),
        (build_event("north", 0.97), "are a, against"),
        (build_event("north", score=0.6), "mean t score is 0.60"),
        (
            build_event("north", words=[f"v{index}" for index in range(9000)]),
            "of words are unknown",
        ),
    ],
)
def test_detector_reports_each_kind_of_drift(feed, expected_finding):
    assert expected_finding in detect_drift(feed)[0]


def test_detector_counts_each_label_of_a_multi_label_value():
    posts = TRAINING_POSTS.assign(t=TRAINING_POSTS["t"].map({"a": "a;b", "b": ""}))
    profile = TrainingProfile.from_posts(posts, posts, {"t": ["a", "b"]}, PROFILE.clean)
    assert detect_drift(posts[:300], profile) == []
    (finding,) = detect_drift(posts[:300].replace({"t": {"": "b"}}), profile)
    assert finding.startswith("100% are b")


def test_label_frequency_that_the_model_also_had_in_training_is_no_drift():
    predictions = build_event("north", 0.9)
    profile = TrainingProfile.from_posts(
        TRAINING_POSTS, predictions, {"t": ["a", "b"]}, PROFILE.clean
    )
    feed = build_event("north", 0.9, seed=1)
    assert detect_drift(feed) != detect_drift(feed, profile) == []
