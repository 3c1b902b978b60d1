"""Long posts in members, out-of-fold scores, the NER masker, `triage` and attributions."""

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from support import KeywordModel, load_default_params
from transformers import BertConfig, BertForTokenClassification, BertModel, BertTokenizer

from crisisflow.config.architectures import WordEmbeddingConfig
from crisisflow.config.preprocessing import NormalizationConfig
from crisisflow.files import write_json
from crisisflow.heads import create_heads
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.models.base import Dataset
from crisisflow.models.member import load_member, save_member
from crisisflow.models.neural.ner import NerTagger
from crisisflow.models.neural.onnx_export import export_network
from crisisflow.models.ngrams import NgramVectorizer
from crisisflow.models.voting import Voting
from crisisflow.models.windowing import WindowedBatch, slice_by_characters, split_posts
from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.training.window_selection import select_training_windows
from crisisflow.types import Post

PARAMS = load_default_params()
REQUEST = "the flood has trapped us so please send a boat to the school for the children now"
OFF_TOPIC = "we had a lovely lunch and then played cards in the garden"
TRAINING_SET = Dataset([Post(REQUEST), Post(OFF_TOPIC)] * 6, np.array([[0], [1]] * 6))
CLASSES = {"relevance": ["disaster", "not_disaster"], "hazard": ["flood", "earthquake"]}
WORDS = sorted({*REQUEST.split(), *OFF_TOPIC.split(), "lisbon"})
VOCABULARY = {
    token: index
    for index, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
}
BERT_SIZES = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
}


def insert_passage(passage, index, sentence_count=20):
    return " ".join([*[OFF_TOPIC] * index, passage, *[OFF_TOPIC] * (sentence_count - index)])


LONG_REQUESTS = [insert_passage(REQUEST, index) for index in (0, 9, 20)]
LONG_OFF_TOPIC = insert_passage(OFF_TOPIC, 0)


def save_checkpoint(model, directory):
    model.save_pretrained(directory)
    BertTokenizer(vocab=VOCABULARY).save_pretrained(directory)
    return str(directory)


def create_config(kind, directory):
    schedule = {"epochs": 20, "batch_size": 4, "learning_rate": 3e-3, "dropout": 0}
    if kind == "words":
        sizes = {"vocabulary": 40, "max_tokens": 20, "embedding": 8, "layers": 1, "width": 8}
        return WordEmbeddingConfig(
            kind=kind, network="feed_forward", weight_decay=0, class_weight=0, **sizes, **schedule
        )
    if kind == "encoder":
        torch.manual_seed(0)
        encoder = BertModel(BertConfig(num_hidden_layers=1, **BERT_SIZES))
        values = {"checkpoint": save_checkpoint(encoder, directory), "frozen_share": 0}
        return PARAMS.architectures[kind].apply_hyperparameters(values | schedule)
    return PARAMS.architectures[kind]


@pytest.mark.parametrize("kind", ["tfidf", "keywords", "words", "encoder"])
def test_member_finds_request_at_any_position_as_in_validation(kind, tmp_path):
    config = create_config(kind, tmp_path / "checkpoint")
    posts = [*map(Post, [*LONG_REQUESTS, LONG_OFF_TOPIC, REQUEST])]
    validation_set = Dataset(posts, np.c_[[0, 0, 0, 1, 0]])
    heads = create_heads(CLASSES["relevance"])
    fold = train_fold(config, FoldData(TRAINING_SET, validation_set, heads), 0, tmp_path)
    save_member(tmp_path / "member", config, heads, [fold.weights], tmp_path)
    (scores,) = load_member(tmp_path / "member", config, heads, 1)(posts)
    assert list(scores.argmax(axis=1)) == [0, 0, 0, 1, 0]
    np.testing.assert_allclose(scores, fold.valid_scores[0], atol=0.02)


def test_pooling_selects_least_negative_or_most_confident_window():
    batch = WindowedBatch(["short", "long"], {1: ["first", "second", "third"]})
    scores = np.array([[0.2, 0.2, 0.6], [0.0, 0.1, 0.9], [0.5, 0.4, 0.1], [0.1, 0.7, 0.2]])
    is_candidate = np.array([True, True, False, True])
    np.testing.assert_array_equal(batch.pool_scores(scores, [2]), scores[[0, 2]])
    np.testing.assert_array_equal(batch.pool_scores(scores, []), scores[[0, 1]])
    np.testing.assert_array_equal(batch.pool_scores(scores, [2], is_candidate), scores[[0, 3]])


def test_slices_cover_all_texts_with_bounded_length():
    slices = list(slice_by_characters(["a" * 10_000] * 250))
    assert slices == [slice(0, 100), slice(100, 200), slice(200, 250)]


def test_long_tags_are_split_and_other_fields_are_kept():
    post = Post("short text", tags=f"{LONG_OFF_TOPIC} flood", time=1.0)
    windows = split_posts([post], DEFAULT_TOKEN_LIMIT).windows
    assert {window._replace(tags="") for window in windows} == {post._replace(tags="")}
    assert windows[-1].tags.endswith("flood")


def test_training_window_has_the_evidence_for_its_label():
    texts = [*LONG_REQUESTS, *[REQUEST, OFF_TOPIC] * 30]
    labels = np.array([0, 0, 0, *[0, 1] * 30])
    windows = select_training_windows(texts, labels, DEFAULT_TOKEN_LIMIT)
    assert windows[3:] == texts[3:]
    assert all(REQUEST in window for window in windows[:3])
    assert not DEFAULT_TOKEN_LIMIT.find_long_texts(windows)


def test_ner_tags_words_beyond_its_token_limit(tmp_path):
    config = BertConfig(num_hidden_layers=0, id2label={0: "O", 1: "B-LOC"}, **BERT_SIZES)
    model = BertForTokenClassification(config).requires_grad_(False)
    for embedding in model.modules():
        if isinstance(embedding, torch.nn.Embedding):
            embedding.weight.zero_()
    model.get_input_embeddings().weight[VOCABULARY["lisbon"], 0] = 1
    model.classifier.weight.copy_(torch.eye(16)[[1, 0]])
    model.classifier.bias.copy_(torch.tensor([1.0, 0.0]))
    texts = ["lisbon now", " ".join([insert_passage("lisbon", 7)] * 4) + " lisbon"]
    expected = [["place" if word == "lisbon" else None for word in text.split()] for text in texts]
    assert NerTagger(save_checkpoint(model, tmp_path)).tag_texts(texts) == expected


class MeanLogits(torch.nn.Module):
    """`boat` means a disaster and a flood. `lunch` means an earthquake, more confidently."""

    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Embedding.from_pretrained(torch.zeros(len(VOCABULARY), 4))
        self.logits.weight[VOCABULARY["boat"]] = torch.tensor([150.0, 0, 150, 0])
        self.logits.weight[VOCABULARY["lunch"]] = torch.tensor([0.0, 20, 0, 100])

    def forward(self, ids):
        return self.logits(ids).mean(1)


@pytest.fixture(scope="module")
def triage_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("triage")
    export_network(MeanLogits(), BertTokenizer(vocab=VOCABULARY), 96, directory / "network")
    write_json(directory / "masker/lexicon.json", {})
    NgramVectorizer(["boat", "lunch"], {"flood": ["flood"]}).save(directory / "terms")
    gate_weights = np.array([[-2, 0], [0, 0], [6, 0], [-6, 0]], np.float32)
    save_file({"table": gate_weights}, directory / "terms/gate.safetensors")
    save_file({"table": np.zeros((4, 4), np.float32)}, directory / "terms/heads.safetensors")
    for target in CLASSES:
        save_tfidf_ensemble(directory / "ensembles" / target, target)
    return directory


def save_tfidf_ensemble(directory, target):
    """Save one fold that maps `REQUEST` to the first class and `OFF_TOPIC` to the second."""
    config = PARAMS.architectures["tfidf"]
    heads = create_heads(CLASSES[target])
    fold = train_fold(config, FoldData(TRAINING_SET, TRAINING_SET, heads), 0, directory)
    save_member(directory / "members/tfidf", config, heads, [fold.weights], directory)
    write_json(directory / "masker/lexicon.json", {})
    manifest = EnsembleManifest(
        target=target,
        classes=CLASSES[target],
        clean=PARAMS.clean,
        normalise=NormalizationConfig(**dict.fromkeys(NormalizationConfig.model_fields, False)),
        languages="all",
        members={"tfidf": config},
        folds=1,
        voting=Voting(rule="mean", tallies={}),
    )
    manifest.save(directory)


@pytest.fixture(
    params=[[], ["hazard"], ["relevance", "hazard"]], ids=["student", "mixed", "fallback"]
)
def triage(request, triage_directory):
    manifest = TriageManifest(
        clean=PARAMS.clean,
        languages=["en"],
        classes=CLASSES,
        threshold=0.6,
        gate=None if "relevance" in request.param else 0.1,
        ensembles=request.param,
    )
    return TriagePredictor(triage_directory, manifest=manifest)


def test_triage_finds_request_and_takes_hazard_from_its_window(triage):
    results = triage.predict([LONG_OFF_TOPIC, *LONG_REQUESTS, OFF_TOPIC, REQUEST])
    assert list(results["relevance"] == "disaster") == [False, True, True, True, False, True]
    assert list(results["hazard"].dropna()) == ["flood"] * 4
    assert results["error"].isna().all()


def test_triage_score_of_short_post_is_independent_of_long_posts(triage):
    rows = [*map(InputRow.from_text, [LONG_REQUESTS[1], REQUEST, "", LONG_OFF_TOPIC])]
    for target, scores in triage.predict_row_proba(rows).items():
        np.testing.assert_array_equal(scores[1:2], triage.predict_row_proba(rows[1:2])[target])


def test_attributions_reach_the_end_of_a_long_post():
    text = " ".join(f"word{index}" for index in range(900)) + " flood"
    assert list(KeywordModel().predict([text], explain=True)["relevance_words"]) == ["flood"]


def test_long_post_without_words_has_no_attributions():
    results = KeywordModel().predict(["!?" * 100, "flood"], explain=True)
    assert list(results["relevance_words"].fillna("")) == ["", "flood"]
