"""Urgency, requests and multi-label targets in a distilled model whose n-grams decide alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import load_default_params
from transformers import BertTokenizer

from crisisflow.evaluation.urgency import compute_urgency_metrics
from crisisflow.files import write_json
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.inference.urgency import compute_urgency, list_urgency_targets
from crisisflow.models.neural.onnx_export import export_network
from crisisflow.models.ngrams import NgramVectorizer

CLASSES = {
    "relevance": ["disaster", "not_disaster"],
    "priority": ["low", "high"],
    "request": ["request", "not_request"],
    "aid": ["water", "rescue"],
}
# The logits of `disaster`, `high`, `request`, `water` and `rescue`. The first row is the bias.
LOGITS = np.array(
    [
        [-3, -3, -4, -3, -3],
        [0, 0, 0, 0, 0],
        [8, 7, 9, 0, 7],  # trapped
        [2, 0, 8, 2.5, 0],  # thirsty
        [8, 0, 0, 0, 0],  # donate
        [-3, 0, 5, 0, 0],  # charger
        [8, 2.5, 0, 0, 0],  # collapsed
    ],
    np.float32,
)
WORDS = ["trapped", "thirsty", "donate", "charger", "collapsed"]
PROBABILITIES = st.floats(0, 1)


class ZeroLogits(torch.nn.Module):
    def forward(self, ids):
        return ids[:, :1].float().expand(-1, 10) * 0


@pytest.fixture(scope="module")
def load_triage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("triage")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    export_network(ZeroLogits(), tokenizer, 96, directory / "network")
    write_json(directory / "masker/lexicon.json", {})
    NgramVectorizer(WORDS, {"flood": ["flood"]}).save(directory / "terms")
    table = np.zeros((len(LOGITS), 10), np.float32)
    table[:, [0, 3, 4, 6, 8]] = LOGITS
    save_file({"table": table}, directory / "terms/heads.safetensors")
    gate_tensors = {"table": table[:, :2].copy(), "request": table[:, 4:6].copy()}
    save_file(gate_tensors, directory / "terms/gate.safetensors")
    manifest = TriageManifest(
        clean=load_default_params().clean,
        languages="all",
        classes=CLASSES,
        threshold=0.6,
        request_threshold=0.2,
        gate=0.4,
        request_gate=0.05,
        label_thresholds={"aid": {"water": 0.3, "rescue": 0.5}},
    )
    return lambda **update: TriagePredictor(directory, manifest=manifest.model_copy(update=update))


def test_urgency_orders_requests_then_reports_then_the_rest(load_triage):
    texts = ["trapped", "collapsed", "donate", "lunch", ""]
    results = load_triage().predict([*texts, "charger"])
    assert list(results.columns[-2:]) == ["urgency", "error"]
    assert (np.diff(results["urgency"][:4]) < 0).all()
    assert list(results["urgency"].isna()) == [False] * 4 + [True, False]
    assert results["urgency"][5] < 0.05


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ({}, "disaster"),
        ({"request_gate": None}, "not_disaster"),
        ({"request_threshold": None}, "not_disaster"),
    ],
)
def test_likely_request_passes_the_gate_and_the_threshold(load_triage, update, expected):
    assert load_triage(**update).predict("thirsty")["relevance"][0] == expected


def test_each_aid_label_has_its_own_threshold(load_triage):
    triage = load_triage()
    results = triage.predict(["thirsty", "trapped", "donate", "lunch"])
    assert list(results["aid"].fillna("not scored")) == ["water", "rescue", "", "not scored"]
    probabilities = triage.predict_row_proba([InputRow.from_text("thirsty")])["aid"]
    np.testing.assert_allclose(probabilities, [[0.378, 0.047]], atol=0.001)


def test_class_weights_change_the_label_and_not_the_urgency(load_triage):
    unweighted = load_triage().predict("collapsed").iloc[0]
    weighted = load_triage(class_weights={"priority": [1, 2]}).predict("collapsed").iloc[0]
    assert (unweighted["priority"], weighted["priority"]) == ("low", "high")
    assert weighted["urgency"] == unweighted["urgency"]


def test_long_post_has_its_most_urgent_window_and_the_aid_of_all(load_triage):
    filler = "and so on. " * 60
    results = load_triage().predict([f"donate {filler} thirsty {filler} trapped", "trapped"])
    assert results["urgency"][0] == results["urgency"][1]
    assert list(results.loc[0, ["priority", "request", "aid"]]) == [
        "high",
        "request",
        "water;rescue",
    ]


@given(
    relevance=PROBABILITIES, high=PROBABILITIES, is_request=PROBABILITIES, index=st.integers(0, 2)
)
def test_urgency_is_bounded_and_increases_with_each_probability(relevance, high, is_request, index):
    values = np.array([[relevance, high, is_request]] * 2)
    values[1, index] = (1 + values[0, index]) / 2
    probabilities = {
        "priority": np.c_[1 - values[:, 1], values[:, 1]],
        "request": np.c_[values[:, 2], 1 - values[:, 2]],
    }
    lower, higher = compute_urgency(values[:, 0], probabilities, CLASSES)
    assert 0 <= lower <= higher + 1e-12 <= 1 + 1e-9


def test_need_replaces_a_missing_priority_and_three_targets_have_no_urgency():
    classes = {"need": ["affected_individuals", "sympathy_and_support"]}
    assert list_urgency_targets(["relevance", "hazard", "need"]) == []
    assert list_urgency_targets(["relevance", "need", "request"]) == ["need", "request"]
    probabilities = {"need": np.eye(2)[[1, 0, 1]], "request": np.eye(2)[[0, 1, 1]]}
    assert (np.diff(compute_urgency(np.ones(3), probabilities, classes)) < 0).all()


def test_urgency_is_evaluated_within_each_event():
    # Pooled, the ROC AUC would be 0.75: every post of one event outranks all those of the other.
    posts = pd.DataFrame(
        {"event": np.repeat(["a", "b"], 10), "label": ["low", "critical"] * 10, "group": range(20)}
    )
    posts["urgency"] = 0.5 * (posts["event"] == "b") + 0.1 * (posts["label"] == "critical")
    for column in ("ensemble", "baseline"):
        posts[[f"{column}_probability_high", f"{column}_probability_critical"]] = 0.1
    classes = ["low", "high", "critical"]
    metrics = compute_urgency_metrics(posts.assign(part="unseen_events"), classes, seed=0)
    assert metrics["roc_auc_within_events"] == 1
    assert metrics["baseline"]["roc_auc_within_events"] == 0.5
    assert metrics["per_event"]["b"]["urgent_posts"] == 5
