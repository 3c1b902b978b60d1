from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import load_default_params

from crisisflow.evaluation.invariance import LocationInvarianceTest
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.voting import Voting

PARAMS = load_default_params()
POSTS = pd.DataFrame(
    {"clean": ["help in Jacmel", "lunch in Jacmel and haiti", "help us", "Lunch time"]}
).assign(
    source=["messages_pleas", "messages"] * 2,
    label=["disaster", "not_disaster"] * 2,
    predicted=["disaster"] + ["not_disaster"] * 3,
    part="seen",
    wording=range(4),
    fold=-1,
)


def compute_metrics(posts, *keywords):
    """Test a model with one fold per keyword, which is positive for posts with that keyword."""
    manifest = EnsembleManifest(
        target="relevance",
        classes=PARAMS.targets["relevance"],
        clean=PARAMS.clean,
        normalise=PARAMS.normalise,
        languages="all",
        members={"tfidf": PARAMS.architectures["tfidf"]},
        folds=len(keywords),
        voting=Voting(rule="mean", tallies={}),
    )

    def score_members(texts):
        matches = np.array([[[keyword in text for text in texts] for keyword in keywords]], float)
        return np.stack([matches, 1 - matches], axis=-1)

    model = SimpleNamespace(manifest=manifest, preprocess_texts=list, score_members=score_members)
    return LocationInvarianceTest(model, seed=0).compute_metrics(posts)


@pytest.mark.parametrize(("keyword", "expected_rate"), [("help", 0), ("Jacmel", 1)])
def test_flip_rate_detects_dependence_on_place_name(keyword, expected_rate):
    metrics = compute_metrics(POSTS, keyword)
    assert metrics["place_swap"] == {
        "posts": 2,
        "rate": expected_rate,
        "famous_place": expected_rate,
        "small_town": expected_rate,
    }
    help_requests = metrics["pleas"]
    assert help_requests["naming_a_place"]["passed_with_small_town"] == 1 - expected_rate
    assert help_requests["passed"] == 0.5
    assert help_requests["naming_no_place"] == {"posts": 1, "passed": 0}


@pytest.mark.parametrize(("fold", "expected_rate"), [(0, 0), (1, 1)])
def test_training_post_is_scored_out_of_fold(fold, expected_rate):
    metrics = compute_metrics(POSTS.assign(fold=fold), "help", "Jacmel")
    assert metrics["place_swap"]["rate"] == expected_rate


def test_metrics_are_empty_without_place_names_or_help_requests():
    assert compute_metrics(POSTS[3:], "help") == {}
