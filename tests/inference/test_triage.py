import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.evaluation.threshold import (
    compute_pass_rate,
    get_positive_probabilities,
    select_threshold,
)
from crisisflow.models.ngrams import NgramVectorizer
from crisisflow.text.tokenization import HAZARD_WORDS
from crisisflow.training.distillation.gate import (
    fit_gate,
    select_gate_threshold,
    select_request_gate,
)

EVENT_SCORE_PAIRS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 100)), min_size=1)


@given(pairs=EVENT_SCORE_PAIRS, recall=st.floats(0.01, 1))
def test_select_threshold_returns_highest_value_that_reaches_recall(pairs, recall):
    positives = pd.DataFrame(pairs, columns=["event", "probability"]).assign(source="s")
    threshold = select_threshold(positives, recall)
    assert compute_pass_rate(positives, threshold) >= recall - 1e-9
    assert compute_pass_rate(positives, threshold + 0.5) < recall + 1e-9


def test_select_threshold_weights_events_equally():
    posts = {"event": ["large"] * 99 + ["small"], "probability": [0.9] * 99 + [0.2], "source": "s"}
    assert select_threshold(pd.DataFrame(posts), 0.95) == 0.2


def test_gated_post_never_passes_and_unsupported_language_always_passes():
    posts = pd.DataFrame(
        {
            "predicted": list("ynny"),
            "predicted_score": [0.8, 0.7, None, 0.5],
            "uncovered": [False, False, False, True],
        }
    )
    assert list(get_positive_probabilities(posts, "predicted", "y")) == [0.8, 0.3, -1, 1]


def test_saved_vectorizer_encodes_unigrams_bigrams_and_hazard_groups(tmp_path):
    NgramVectorizer(["help", "us", "help us"], HAZARD_WORDS).save(tmp_path)
    vectorizer = NgramVectorizer.load(tmp_path)
    features = vectorizer.transform(["Help us, help", "unknown", "flooding", "inundación"])
    known, unknown, english, spanish = features.multiply(np.eye(vectorizer.term_count))
    assert known[-3:] == pytest.approx([3**-0.5] * 3)
    assert unknown.sum() == 1
    assert english.sum() == 2
    assert list(english) == list(spanish)


def test_gate_is_validated_on_held_out_events():
    events = [f"town{index}" for index in range(5)]
    rows = [(event, text, 0.99) for event in events for text in (event, "need water")]
    rows += [(event, "nice lunch", 0.01) for event in events]
    transfer_set = pd.DataFrame(rows * 10, columns=["event", "masked", "relevance.yes"]).assign(
        relevance="yes", source="s", group=range(len(rows) * 10), **{"relevance:repeats": 1}
    )
    vectorizer = NgramVectorizer([*events, "need", "water", "nice", "lunch"], {"flood": ["flood"]})
    _, held_out = fit_gate(transfer_set, {"relevance": ["yes", "no"]}, vectorizer)
    scores = held_out["relevance"].groupby(transfer_set["masked"]).mean()
    assert scores["nice lunch"] < select_gate_threshold(held_out, 0.1) < scores["need water"]
    assert scores["town0"] < scores["need water"] - 0.03


def test_request_gate_admits_the_help_requests_that_the_relevance_gate_rejects():
    predictions = pd.DataFrame(
        {
            "relevance": [0.9, 0.1, 0.1],
            "request": [0, 0.03, 0],
            "is_help_request": [True, True, False],
        }
    )
    assert select_request_gate(predictions, gate=0.2, request_recall=0.99) == 0.03
