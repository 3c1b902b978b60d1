"""Models that share an encoder: their group, their common table, and their separate heads."""

import numpy as np
import pandas as pd
import pytest
from support import SMALL_ENCODER, load_default_params

from crisisflow.config.multi_task import find_task_group
from crisisflow.config.stages import SplitStage
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.multi_task import (
    Target,
    build_shared_table,
    find_shared_rows,
    get_output_slice,
    list_heads,
)
from crisisflow.data.splitting import split_posts
from crisisflow.io.images import ImageStore
from crisisflow.models.base import Dataset
from crisisflow.models.member import load_member, save_member, select_outputs
from crisisflow.models.neural.base import FoldEnsemble
from crisisflow.text.synonyms import swap_hazard_synonyms
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.types import Post

TEXT_MODELS = ["relevance", "hazard", "need", "priority", "request", "aid"]
HOLDOUT = "split.test_events=[denholm_floods_2023]"
TARGETS = [Target(["flood", "fire"], False, "hazard"), Target(["water", "food"], True, "aid")]
LABELS_BY_TEXT = {
    "the river flooded": [0, -1, -1],
    "the house is on fire": [1, -1, -1],
    "we need water": [-1, 0, 1],
    "we need food": [-1, 1, 0],
    "we need water and food": [-1, 0, 0],
    "we are fine": [-1, 1, 1],
}


def split_group(posts, model_name, *assignments):
    config = SplitStage.from_params(load_default_params(HOLDOUT, *assignments), model_name)
    return split_posts(posts, config, ImageIndex(ImageStore(None), config.photo_side))


def build_table(splits):
    return build_shared_table([(split.target, split.posts) for split in splits.values()])


def test_default_text_models_form_one_group():
    params = load_default_params()
    assert find_task_group(params, "need") == TEXT_MODELS
    assert find_task_group(params, "informative") == []


@pytest.mark.parametrize(
    "override",
    ["architectures.encoder.epochs=3", "split.test_share=0.2", "events=[a]", "members=[tfidf]"],
)
def test_model_with_different_settings_trains_alone(override):
    params = load_default_params(f"models.need.{override}")
    assert find_task_group(params, "need") == []
    assert find_task_group(params, "aid") == [name for name in TEXT_MODELS if name != "need"]


def test_every_model_of_a_group_builds_the_same_table(sample_posts):
    first, second = (build_table(split_group(sample_posts, name)) for name in ("hazard", "need"))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("seed", range(3))
def test_shared_table_leaks_no_test_post_and_no_fold(seed, sample_posts):
    splits = split_group(sample_posts, "relevance", f"seed={seed}", "split.test_share=0.15")
    shared = build_table(splits)
    assert shared.groupby("group")["fold"].nunique().max() == 1
    assert len(splits) >= 3
    for name, split in splits.items():
        posts = split.posts
        assert not posts.loc[posts["role"] == "test", "group"].isin(shared["group"]).any()
        train = posts[posts["role"] == "train"]
        rows = shared.iloc[find_shared_rows(train, shared)]
        assert list(rows["fold"]) == list(train["fold"])
        assert list(rows[f"train_label@{name}"]) == list(train["train_label"])


def test_post_over_one_models_cap_still_trains_its_head(sample_posts):
    splits = split_group(sample_posts, "hazard", "models.hazard.split.max_posts_per_event=10")
    shared = build_table(splits)
    training_counts = {
        name: (split.posts["role"] == "train").sum() for name, split in splits.items()
    }
    assert shared["train_label@hazard"].count() > 2 * training_counts["hazard"]
    assert len(shared) < sum(training_counts.values())


def test_shared_table_keeps_the_exact_hashes_if_no_post_is_over_a_cap(sample_posts):
    shared = build_table(split_group(sample_posts, "need"))
    for column in ("wording", "group"):
        assert shared[column].dtype == sample_posts[column].dtype
        assert set(shared[column]) <= set(sample_posts[column])


def test_model_with_fewer_events_than_folds_has_posts_in_every_fold(sample_posts):
    event_names = "flood_" + (sample_posts["group"] % 8).astype("str")
    has_priority = event_names.isin(["flood_0", "flood_1"])
    priorities = (sample_posts["wording"] % 3 == 0).map({True: "high", False: "low"})
    posts = sample_posts.assign(event=event_names, label_priority=priorities.where(has_priority))
    splits = split_group(posts, "priority")
    assert set(splits["priority"].posts.query("role == 'train'")["fold"]) == set(range(5))
    other_posts = build_table(splits).query("event not in ['flood_0', 'flood_1']")
    assert other_posts.groupby("event")["fold"].nunique().max() == 1


@pytest.mark.parametrize("seed", range(3))
def test_target_with_few_user_labels_has_posts_in_every_fold(seed, sample_posts):
    is_own = sample_posts["source"] == "kaggle"
    labeled = sample_posts[is_own & ~sample_posts["group"].duplicated(keep=False)]
    index = labeled.sample(10, random_state=seed).index
    priorities = pd.Series(["high", "low"] * 5, index)
    posts = sample_posts.assign(own=is_own, label_priority=priorities)
    train = split_group(posts, "priority", "split.test_share=0")["priority"].posts
    assert list(train.groupby("fold")["label"].nunique()) == [2] * 5


def create_member_config(kind):
    values = {"checkpoint": SMALL_ENCODER, "frozen_share": 0.84, "epochs": 12, "batch_size": 4}
    config = load_default_params().architectures[kind]
    return config.apply_hyperparameters(values if kind == "encoder" else {})


def train_all_heads(config, cache_directory):
    dataset = Dataset([*map(Post, LABELS_BY_TEXT)] * 2, np.array([*LABELS_BY_TEXT.values()] * 2))
    return train_fold(config, FoldData(dataset, dataset, list_heads(TARGETS)), 0, cache_directory)


@pytest.mark.parametrize("kind", ["tfidf", "encoder"])
def test_each_head_learns_from_the_posts_that_have_its_labels(kind, tmp_path):
    fold = train_all_heads(create_member_config(kind), tmp_path)
    assert max(epoch["accuracy"] for epoch in fold.history) == 1
    np.testing.assert_allclose(fold.valid_scores[0].reshape(-1, 3, 2).sum(axis=2), 1, atol=1e-5)


def test_saved_heads_match_training_and_share_one_encoder_pass(tmp_path, monkeypatch):
    config = create_member_config("encoder")
    fold = train_all_heads(config, tmp_path)
    for target in TARGETS:
        outputs = get_output_slice(TARGETS, target.model_name)
        directory = tmp_path / target.model_name
        weights = select_outputs(fold.weights, outputs)
        save_member(directory, config, target.heads, [weights], tmp_path)
        score_posts = load_member(directory, config, target.heads, 1, tmp_path)
        (scores,) = score_posts([*map(Post, LABELS_BY_TEXT)])
        np.testing.assert_allclose(scores, fold.valid_scores[0, : len(scores), outputs], atol=0.02)
        monkeypatch.setattr(FoldEnsemble, "extract_features", None)  # the next model needs none


def test_synonyms_keep_the_hazard_the_case_and_other_words():
    texts = {swap_hazard_synonyms("Hurricane Ida, hurricanes, a Quaker", seed) for seed in range(9)}
    assert texts == {"Cyclone Ida, cyclones, a Quaker", "Typhoon Ida, typhoons, a Quaker"}
