"""The multilingual student: its data, its training on a tiny encoder, and the routing to it."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file, save_file
from support import ROOT, load_default_params
from transformers import BertConfig, BertModel, BertTokenizer

from crisisflow.evaluation.languages import compute_language_metrics
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.training.distillation.multilingual_dataset import build_multilingual_set
from crisisflow.training.distillation.multilingual_rules import select_multilingual_rules
from crisisflow.training.distillation.multilingual_student import train_multilingual_student
from crisisflow.training.distillation.synthetic import generate_multilingual_posts

CLASSES = {
    "relevance": ["disaster", "not_disaster"],
    "hazard": ["earthquake", "flood"],
    "request": ["request", "not_request"],
    "aid": ["water", "food"],
}
CREOLE_REQUEST = "Nou bezwen dlo ak manje tanpri ede nou"
CREOLE_CHAT = "Mwen renmen mizik sa a anpil, mwen pral danse"
ARABIC_REPORT = "السيول تغرق الشوارع والمنازل في المدينة"
GERMAN_CHAT = "Ich gehe heute Abend mit meinen Freunden ins Kino"
ENGLISH_CHAT = "What a lovely day it is in the park"
PAIR_COUNT = 120
CONFIG = load_default_params(
    "distilled.triage.multilingual.lessons={min_posts: 20, min_test_posts: 10, test_events: [b]}",
    "distilled.triage.multilingual.student={layers: 2, batch_size: 16, learning_rate: 0.005}",
).distilled["triage"]


def build_posts():
    """Build Arabic posts, and Creole ones with translations, of which a tenth are test posts."""
    rows = []
    for index in range(PAIR_COUNT):
        is_request = index % 4 > 0
        labels = {
            "relevance": CLASSES["relevance"][not is_request],
            "request": CLASSES["request"][not is_request],
            "aid": "water;food" if is_request else "",
            "source": "messages",
            "group": index,
        }
        translation = "We are out of water and food in the camp" if is_request else ENGLISH_CHAT
        original = CREOLE_REQUEST if is_request else CREOLE_CHAT
        role = "train" if index % 10 else "test"
        rows.append({"text": f"{translation} {index}", "role": role, **labels})
        rows.append({"text": f"{original} {index}", "role": "unsupported language", **labels})
        rows.append(
            {
                "text": f"{ARABIC_REPORT} {index}",
                "role": "unsupported language",
                "hazard": "flood",
                "source": "idrisi_ar",
                "event": "b" if index < 5 else "a",
                "group": PAIR_COUNT + index,
            }
        )
    posts = pd.DataFrame(rows)
    return posts.assign(
        clean=posts["text"], wording=posts.index, own=False, repeats=1, unseen=False
    )


def build_dataset(posts, languages=("en",), **config_update):
    teachers = {
        target: SimpleNamespace(
            classes=classes,
            is_multi_label=target == "aid",
            posts=posts.assign(label=posts[target], train_label=None).dropna(subset="label"),
        )
        for target, classes in CLASSES.items()
    }
    transfer_set = posts[posts["role"] == "train"].assign(masked=posts["clean"])
    for target, classes in CLASSES.items():
        transfer_set[f"{target}:repeats"] = 1.0
        for name in classes:
            has_label = (
                transfer_set[target]
                .str.split(";")
                .map(lambda labels, name=name: name in labels, na_action="ignore")
            )
            transfer_set[f"{target}.{name}"] = 0.1 + 0.8 * has_label.astype(float)
    config = CONFIG.multilingual.lessons.model_copy(update=config_update)
    return build_multilingual_set(teachers, transfer_set, languages, config)


@pytest.fixture(scope="module")
def dataset():
    return build_dataset(build_posts())


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory, dataset):
    """A model whose first student is a copy of the multilingual one, and dismisses every post."""
    root = tmp_path_factory.mktemp("multilingual")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CREOLE_REQUEST.lower().split()[:-1]]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(root)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(tokens), num_hidden_layers=2, **sizes)).save_pretrained(
        root
    )
    predictions = train_multilingual_student(
        dataset[dataset["role"] == "train"],
        CLASSES,
        ["aid"],
        CONFIG.multilingual.student.model_copy(update={"checkpoint": str(root)}),
        CONFIG.student.label_share,
        0,
        root / "student",
        root / "cache",
    )
    directory = shutil.copytree(root / "student", root / "model")
    shutil.copytree(root / "student", directory / "network/multilingual")
    table = load_file(directory / "terms/heads.safetensors")["table"].copy()
    table[0, [1, 5]] = 100  # the biases of `not_disaster` and `not_request`
    save_file({"table": table}, directory / "terms/heads.safetensors")
    manifest = TriageManifest(
        clean=load_default_params().clean,
        languages=["en"],
        classes=CLASSES,
        threshold=0.5,
        label_thresholds={"aid": {"water": 0.5, "food": 0.5}},
    )
    test_posts = dataset[dataset["role"] == "test"]
    manifest.multilingual = select_multilingual_rules(
        manifest,
        predictions,
        test_posts[(test_posts["language"] != "ar") | (test_posts["event"] == "b")],
        CONFIG.multilingual.lessons,
        CONFIG,
    )
    manifest.save(directory)
    return directory


def test_original_of_a_test_post_is_a_test_post(dataset):
    test_posts = dataset[dataset["role"] == "test"]
    training_posts = dataset[dataset["role"] == "train"]
    assert set(test_posts.query("language == 'ht'")["group"]) == set(range(0, PAIR_COUNT, 10))
    assert set(test_posts["group"]).isdisjoint(training_posts["group"])
    assert "b" in set(test_posts["event"]) - set(training_posts["event"])


def test_original_has_the_soft_labels_of_its_translation(dataset):
    originals = dataset.query("role == 'train' and source == 'messages' and language == 'ht'")
    assert set(originals["request.request"].round(4)) == {0.1, 0.9}


def test_language_determines_neither_relevance_nor_hazard(dataset):
    posts = dataset[dataset["role"] == "train"]
    weights = posts.pivot_table("relevance:repeats", "language", "relevance", "sum", fill_value=0)
    assert weights.loc["ar", "disaster"] > 0
    np.testing.assert_allclose(weights["disaster"], weights["not_disaster"])
    assert posts.loc[posts["source"] == "idrisi_ar", "hazard.flood"].isna().all()


@pytest.mark.parametrize(
    ("is_english_only", "options"),
    [(True, {}), (False, {"languages": "all"}), (False, {"min_posts": 500})],
)
def test_dataset_is_empty_without_enough_posts_in_another_language(is_english_only, options):
    posts = build_posts()
    if is_english_only:
        posts = posts[posts["role"] != "unsupported language"]
    assert build_dataset(posts, **options).empty


def test_private_post_adds_no_rare_word_to_the_vocabulary():
    posts = build_posts()
    is_private = posts["text"].isin([f"{CREOLE_REQUEST} {index}" for index in (1, 2, 3)])
    posts.loc[is_private, ["source", "own"]] = "team", True
    posts.loc[is_private, "clean"] += " Dieudonne"
    storable_texts = build_dataset(posts).query("own")["storable_text"]
    assert len(storable_texts) == 3
    assert not storable_texts.str.contains("Dieudonne").any()


def test_synthetic_posts_have_every_label_in_every_language_and_copy_no_probe():
    posts = generate_multilingual_posts(3000, CLASSES, ["aid"])
    for target in ("relevance", "hazard", "request"):
        assert pd.crosstab(posts["language"], posts[target]).all(axis=None)
    probes = pd.read_csv(ROOT / "benchmarks/language_probes.csv")["text"].str.lower()
    texts = "\n".join(posts["text"].str.lower())
    assert not [probe for probe in probes if probe in texts]


def test_each_post_is_scored_by_the_student_for_its_language(model_directory):
    triage = TriagePredictor(model_directory)
    texts = [CREOLE_REQUEST, "We are out of water and food in the camp", "", CREOLE_CHAT]
    results = triage.predict(texts)
    assert list(results["relevance"].fillna("")) == ["disaster", "not_disaster", "", "not_disaster"]
    assert list(results.loc[0, ["request", "aid"]]) == ["request", "water;food"]
    assert list(results["error"].notna()) == [False, False, True, False]
    probabilities = triage.predict_row_proba(list(map(InputRow.from_text, texts)))["relevance"]
    assert probabilities[0, 0] == pytest.approx(results["relevance_score"][0], abs=1e-4)
    assert probabilities[1, 0] < 0.01


def test_language_without_enough_evidence_is_flagged_and_gets_no_default_request(model_directory):
    results = TriagePredictor(model_directory).predict([GERMAN_CHAT, ARABIC_REPORT])
    assert set(results["error"]) == {"not in a language that the model covers (en, ht)"}
    assert set(results["relevance"]) == {"disaster"}
    assert results["request"].isna().all()
    assert results["urgency"].between(0, 0.5).all()


def test_distress_word_or_very_short_post_is_never_dismissed(model_directory):
    results = TriagePredictor(model_directory).predict([f"{CREOLE_CHAT}, anmwey", "Mwen renmen sa"])
    assert list(results["relevance"]) == ["disaster", "disaster"]


def test_english_posts_do_not_load_the_multilingual_student(model_directory, tmp_path):
    ignore = shutil.ignore_patterns("multilingual")
    triage = TriagePredictor(shutil.copytree(model_directory, tmp_path / "model", ignore=ignore))
    assert triage.predict([ENGLISH_CHAT, "lol ok"])["relevance"].notna().all()


def test_metrics_cover_each_language_of_the_test_set(model_directory, dataset):
    test_posts = dataset[dataset["role"] == "test"]
    test_posts = test_posts.replace({"hazard": {"flood": "an untrained class"}})
    metrics = compute_language_metrics(TriagePredictor(model_directory), test_posts, ["a"], 0)
    assert metrics["supported"] == ["en", "ht"]
    creole_metrics = metrics["per_language"]["ht"]["seen"]
    assert (creole_metrics["recall"], creole_metrics["flagged"]) == (1, 0)
    assert creole_metrics["targets"]["request"]["f1"] == 1
    arabic_metrics = metrics["per_language"]["ar"]["unseen_events"]
    assert (arabic_metrics["posts"], arabic_metrics["flagged"]) == (5, 1)
