"""No stored vocabulary takes names, numbers or rare words from private posts."""

from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted_posts import PRIVATE_WORDS, build_planted_texts, find_private_words
from safetensors.numpy import save_file
from support import clean_posts, load_default_params

from crisisflow.config.architectures import WordEmbeddingConfig
from crisisflow.data.multi_task import Target
from crisisflow.evaluation.profile import TrainingProfile
from crisisflow.files import write_json
from crisisflow.text.privacy import find_storable_words, select_storable_terms
from crisisflow.training.adaptation import fit_adapter
from crisisflow.training.distillation.student import fit_ngram_vectorizer
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.training.masking import fit_masker

PARAMS = load_default_params("mask={min_event_posts: 5, swap_share: 0}")
CLASSES = ["a", "b"]
WORD_EMBEDDING_CONFIG = WordEmbeddingConfig(
    kind="words",
    network="lstm",
    vocabulary=200,
    max_tokens=60,
    embedding=4,
    layers=1,
    width=4,
    epochs=1,
    batch_size=32,
    learning_rate=1e-3,
    weight_decay=0,
    dropout=0,
    class_weight=0,
)


@pytest.fixture(scope="module", params=["team", "humaid"])
def masked_posts(request, tmp_path_factory):
    """Return masked private posts and the masker's directory. Each detail is in one event."""
    posts = pd.DataFrame({"text": build_planted_texts(repeat_count=15)})
    posts = clean_posts(posts.assign(id=posts.index.astype(str), corpus="", translation=None))
    assert posts["group"].nunique() > 70
    labels = np.take(CLASSES, posts.index % 2)
    posts = posts.assign(
        source=request.param,
        own=request.param == "team",
        event=(posts.index % 6).astype(str),
        photos=[()] * len(posts),
        label=labels,
        train_label=labels,
        role="train",
        fold=posts.index % 5,
        repeats=5,
        time=np.nan,
        local=True,
    )
    directory = tmp_path_factory.mktemp("private")
    return fit_masker(posts, PARAMS.mask, directory / "model", directory / "cache"), directory


def train_weights(posts, config, cache_directory):
    data = FoldData.from_tables(posts, posts[:4], [Target(CLASSES)], config.input_fields, None)
    return train_fold(config, data, 0, cache_directory).weights


def test_saved_vocabularies_contain_common_words_and_no_private_word(masked_posts, tmp_path):
    posts, directory = masked_posts
    model_directory = directory / "model"
    weights = train_weights(posts, PARAMS.architectures["tfidf"], tmp_path)
    save_file(weights, model_directory / "tfidf")
    fit_ngram_vectorizer(posts).save(model_directory)
    adapter = fit_adapter(posts, np.full((len(posts), 2), 0.5), CLASSES)
    write_json(model_directory / "adapter", adapter.model_dump())
    predictions = posts.assign(target="label", predicted="a", predicted_score=0.9)
    profile = TrainingProfile.from_posts(posts, predictions, {"label": CLASSES}, PARAMS.clean)
    write_json(model_directory / "profile", profile.model_dump())

    assert find_private_words(model_directory) == []
    for name in ("tfidf", "terms.json", "adapter", "profile"):
        assert b"bridge" in (model_directory / name).read_bytes()


def test_hashed_vocabulary_contains_no_private_word(masked_posts, tmp_path):
    vocabulary = set(
        train_weights(masked_posts[0], WORD_EMBEDDING_CONFIG, tmp_path)["body.vocabulary"]
    )
    assert crc32(b"bridge") in vocabulary
    assert vocabulary.isdisjoint(crc32(word.encode()) for word in [*PRIVATE_WORDS, "4471"])


def test_tfidf_trains_when_no_term_is_storable(masked_posts, tmp_path):
    weights = train_weights(masked_posts[0][:2], PARAMS.architectures["tfidf"], tmp_path)
    assert weights["terms"].tobytes() == b"-"


@pytest.mark.parametrize(
    ("text", "group_count", "expected"),
    [
        ("we need boats", 3, {"we", "need", "boats"}),
        ("we need boats", 2, set()),
        ("ask Rose Baker", 50, {"ask"}),
        ("you should ask okonkwo", 50, {"you", "should", "ask"}),
        ("SEND BOATS 0917", 3, set()),
        ("send boats 0917", 3, {"send", "boats"}),
        ("Flood at ward7", 3, {"flood", "at"}),
        ("necesitamos ayuda urgente Zoraida", 9, {"ayuda"}),
        ("necesitamos ayuda urgente Zoraida", 10, {"necesitamos", "ayuda", "urgente"}),
    ],
)
def test_storable_words_count_groups_and_exclude_names(text, group_count, expected):
    groups = list(range(group_count)) * 20
    assert find_storable_words([text] * len(groups), groups) == expected


@given(st.lists(st.tuples(st.lists(st.sampled_from("abc")), st.integers(0, 12)), max_size=40))
def test_every_selected_term_occurs_in_several_groups(rows):
    groups = [group for _, group in rows]
    terms_by_text = select_storable_terms([" ".join(words) for words, _ in rows], groups)
    for term in {term for terms in terms_by_text for term in terms}:
        matches = {group for words, group in rows if term in " ".join(words)}
        assert len(matches) >= (10 if " " in term else 3)
