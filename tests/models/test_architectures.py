"""The contract that every architecture must satisfy, and architecture-specific behavior."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from support import SMALL_BACKBONE, SMALL_ENCODER, load_default_params
from transformers import AutoConfig, AutoModel, AutoTokenizer

from crisisflow import CrisisflowError
from crisisflow.config.architectures import ArchitectureConfig, FusionConfig, WordEmbeddingConfig
from crisisflow.inference.gradcam import GradCam
from crisisflow.models.base import Dataset, Scorer
from crisisflow.models.image_embedding import CenterCrop
from crisisflow.models.member import load_member, save_member
from crisisflow.models.neural.encoder_split import FrozenLayers
from crisisflow.training.fold import FoldData, FoldResult, find_best_epoch, train_fold
from crisisflow.types import Post, PostImage

DEFAULT_CONFIGS = load_default_params().architectures
LOCATIONS = ["school", "harbour", "old town", "north side of the market square", "farm", "station"]
HEADS = (("flood", "fire", "picnic"),)
VALIDATION_LABELS = [0, 2, 0, 2]  # class 1 has no posts
OPTIMIZATION = {
    "epochs": 12,
    "batch_size": 4,
    "learning_rate": 1e-3,
    "weight_decay": 0,
    "dropout": 0.1,
    "class_weight": 0,
}
LSTM_SIZES = {"vocabulary": 12, "max_tokens": 10, "embedding": 8, "layers": 1, "width": 16}
LSTM_CONFIG = WordEmbeddingConfig(kind="words", network="lstm", **LSTM_SIZES, **OPTIMIZATION)


def create_encoder_config(frozen_fraction, **overrides):
    values = {"checkpoint": SMALL_ENCODER, "frozen_share": frozen_fraction, "batch_size": 4}
    return DEFAULT_CONFIGS["encoder"].apply_hyperparameters(values | overrides)


def create_image_config(frozen_fraction, **overrides):
    values = {"checkpoint": SMALL_BACKBONE, "frozen_share": frozen_fraction, "size": 48}
    return DEFAULT_CONFIGS["photo"].apply_hyperparameters(values | {"batch_size": 6} | overrides)


def create_fusion_config(text_config, image_config, join, parts_first=False, **overrides):
    values = {"text": text_config, "photo": image_config, "join": join, "parts_first": parts_first}
    return FusionConfig(kind="fusion", width=16, **values, **OPTIMIZATION | overrides)


def create_image(name, channel):
    """Return a noisy image, seeded by `name`, in which the color `channel` dominates."""

    def generate_pixels(size):
        noise = np.random.default_rng(list(name.encode())).integers(60, size=(size, size, 3))
        return (noise + 190 * np.eye(3)[channel]).astype(np.uint8)

    return PostImage(f"{name} {channel}", generate_pixels)


def create_dataset(locations):
    posts = [
        Post(f"{topic} at the {location}", (create_image(location, label),), topic, 1e9)
        for location in locations
        for label, topic in ((0, "deadly flood"), (2, "fun picnic"))
    ]
    return Dataset(posts, np.array([[0], [2]] * len(locations)))


def create_fold_data(config):
    datasets = create_dataset(LOCATIONS), create_dataset(["hospital", "long beach road"])
    readable_datasets = (dataset.select_readable(config.input_fields) for dataset in datasets)
    return FoldData(*readable_datasets, HEADS)


def train_config(config, cache_directory, seed=1):
    return train_fold(config, create_fold_data(config), seed, cache_directory)


CONFIGS = {
    "tfidf": DEFAULT_CONFIGS["tfidf"],
    "keywords": DEFAULT_CONFIGS["keywords"],
    "lstm": LSTM_CONFIG,
    **{
        network: LSTM_CONFIG.apply_hyperparameters({"network": network, "layers": 2, "epochs": 30})
        for network in ("feed_forward", "cnn", "bilstm")
    },
    # Configs with the same backbone are adjacent, because only the last one loaded is cached.
    "encoder-unfrozen": create_encoder_config(0),
    "encoder-split": create_encoder_config(0.84),
    "encoder-frozen": create_encoder_config(1),
    "encoder-attention": create_encoder_config(
        1, pooling="bilstm_attention", extras=["tags", "time"], epochs=4
    ),
    "encoder-deep-head": create_encoder_config(1, pooling="cls", head_layers=10, resample=True),
    "encoder-bilstm": create_encoder_config(1, pooling="bilstm"),
    "fusion-product": create_fusion_config(
        create_encoder_config(1), create_image_config(1), "product"
    ),
    "image-frozen": create_image_config(1),
    "fusion-gated": create_fusion_config(
        LSTM_CONFIG, create_image_config(1, runtime="torch"), "gated"
    ),
    "image-frozen-torch": create_image_config(1, runtime="torch"),
    "image-last-blocks": create_image_config(0.8, several="or"),
    "fusion-last-blocks": create_fusion_config(
        LSTM_CONFIG, create_image_config(0.9), "sum", learning_rate=3e-4
    ),
    "fusion-parts-first": create_fusion_config(
        LSTM_CONFIG, create_image_config(0.9), "concatenation", parts_first=True
    ),
    "image-from-scratch": create_image_config(1, pretrained=False, epochs=20, learning_rate=1e-4),
    "image-transformer": create_image_config(1, checkpoint="test_vit", pretrained=False, epochs=20),
}


class TrainedMember(NamedTuple):
    config: ArchitectureConfig
    fold: FoldResult
    member_directory: Path
    cache_directory: Path
    score_posts: Scorer


@pytest.fixture(scope="module", params=CONFIGS)
def member(request, tmp_path_factory):
    """Train one fold, save it as a member with two equal folds, and load it."""
    config = CONFIGS[request.param]
    member_directory = tmp_path_factory.mktemp("member")
    cache_directory = tmp_path_factory.mktemp("cache")
    fold = train_config(config, cache_directory)
    save_member(member_directory, config, HEADS, [fold.weights] * 2, cache_directory)
    scorer = load_member(member_directory, config, HEADS, 2)
    return TrainedMember(config, fold, member_directory, cache_directory, scorer)


def test_training_fits_data_with_absent_class(member):
    scores = member.fold.valid_scores[0]
    assert list(scores.argmax(axis=1)) == VALIDATION_LABELS
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)


def test_loaded_member_reproduces_validation_scores(member):
    scores = member.score_posts(create_fold_data(member.config).valid.posts)
    np.testing.assert_allclose(scores, [member.fold.valid_scores[0]] * 2, atol=0.005)


def test_score_is_nan_only_without_input_fields(member):
    posts = [Post("deadly flood"), Post(photos=(create_image("road", 0),)), Post()]
    input_fields = member.config.input_fields
    expected = ["text" in input_fields, "photos" in input_fields, False]
    assert list(np.isfinite(member.score_posts(posts)[0, :, 0])) == expected


def test_score_is_independent_of_batch(member):
    images = create_image("a", 0), create_image("b", 2)
    posts = create_dataset(LOCATIONS).posts
    posts += [Post("word " * 500), Post("two", images), Post("", images)]
    expected = np.concatenate([member.score_posts([post]) for post in posts], axis=1)
    np.testing.assert_allclose(member.score_posts(posts), expected, atol=0.008)


def test_training_is_deterministic_with_warm_cache(member):
    repeated_fold = train_config(member.config, member.cache_directory)
    np.testing.assert_array_equal(repeated_fold.valid_scores, member.fold.valid_scores)


def test_heatmap_is_normalized_and_depends_on_label(member):
    if "photos" not in member.config.input_fields:
        pytest.skip("the architecture has no image input")
    gradcam = GradCam(member.member_directory, member.config, ["a", "b", "c"], 2)

    def generate_pixels(size):
        """The left half has the color of class a, and the right half that of class c."""
        pixels = np.zeros((size, size, 3), np.uint8)
        pixels[:, : size // 2, 0] = pixels[:, size // 2 :, 2] = 220
        return pixels

    post = Post("deadly flood", (PostImage("two colors", generate_pixels),))
    heatmap = gradcam.compute_heatmap(post, "a")
    assert heatmap.shape[0] == heatmap.shape[1] > 1
    assert heatmap.min() >= 0
    assert heatmap.max() == 1
    assert not np.allclose(heatmap, gradcam.compute_heatmap(post, "c"), atol=0.05)


def test_saved_member_contains_no_pickle(member):
    suffixes = {path.suffix for path in member.member_directory.rglob("*") if path.is_file()}
    assert ".safetensors" in suffixes
    assert suffixes <= {".safetensors", ".json", ".onnx"}


@pytest.mark.parametrize(
    ("config_name", "frozen_class", "method_name"),
    [
        ("encoder-split", FrozenLayers, "forward"),
        ("image-frozen", CenterCrop, "load_image"),
    ],
    ids=["text", "image"],
)
def test_second_trial_reuses_cached_activations(
    config_name, frozen_class, method_name, tmp_path, monkeypatch
):
    config = CONFIGS[config_name]
    train_config(config, tmp_path)
    monkeypatch.delattr(frozen_class, method_name)
    fold = train_config(config.apply_hyperparameters({"class_weight": 1}), tmp_path, seed=2)
    assert fold.history[-1]["accuracy"] == 1


def test_fusion_classifies_each_modality_alone(tmp_path):
    config = CONFIGS["fusion-product"].apply_hyperparameters({"join": "mean", "epochs": 30})
    scores_by_modality = train_config(config, tmp_path).valid_scores
    assert scores_by_modality.argmax(axis=2).tolist() == [VALIDATION_LABELS] * 3


def test_or_aggregation_follows_single_positive_image(tmp_path):
    or_config = create_image_config(1, several="or")
    save_member(tmp_path, or_config, HEADS, [train_config(or_config, tmp_path).weights], tmp_path)
    post = Post(photos=(create_image("a", 2), create_image("b", 0), create_image("c", 2)))
    assert load_member(tmp_path, or_config, HEADS, 1)([post]).argmax() == 0
    assert load_member(tmp_path, create_image_config(1), HEADS, 1)([post]).argmax() == 2


def test_fold_weights_exclude_frozen_blocks(tmp_path):
    weights = train_config(create_image_config(0.8, epochs=1), tmp_path).weights
    assert "body.encoder.layer4.1.conv2.weight" in weights
    assert "body.encoder.conv1.weight" not in weights


def test_deberta_trains_and_loads(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    attention = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
    model_config = AutoConfig.for_model("deberta", num_hidden_layers=2, **sizes, **attention)
    checkpoint = tmp_path / "checkpoint"
    torch.manual_seed(0)
    AutoModel.from_config(model_config).save_pretrained(checkpoint)
    AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(checkpoint)
    config = create_encoder_config(0.5, checkpoint=str(checkpoint), epochs=12, learning_rate=1e-3)
    save_member(tmp_path, config, HEADS, [train_config(config, tmp_path).weights], tmp_path)
    scores = load_member(tmp_path, config, HEADS, 1)(create_fold_data(config).valid.posts)
    assert list(scores[0].argmax(axis=1)) == VALIDATION_LABELS


def test_keywords_generalize_to_other_languages(tmp_path):
    training_set = Dataset([Post("a blast"), Post("the flood")] * 3, np.array([[0], [1]] * 3))
    validation_set = Dataset([Post("Взрыв"), Post("大洪水")], np.array([[0], [1]]))
    fold = train_fold(
        CONFIGS["keywords"], FoldData(training_set, validation_set, HEADS), 1, tmp_path
    )
    assert fold.history[0]["accuracy"] == 1


def test_diverged_training_raises(tmp_path):
    with pytest.raises(CrisisflowError, match="diverged"):
        train_config(create_encoder_config(0.84, learning_rate=1e30), tmp_path)


def test_balance_classes_equalizes_counts_and_keeps_size():
    balanced = Dataset(list("aaaaaaab"), np.array([[0]] * 7 + [[2]])).balance_classes(seed=0)
    assert "".join(balanced.posts) == "aaaabbbb"
    assert list(balanced.labels[:, 0]) == [0] * 4 + [2] * 4


@pytest.mark.parametrize(
    ("exponent_name", "expected"),
    [
        ("class_weight", [[2 / 3, 1], [2 / 3, 1], [2 / 3, 0], [2, 0]]),
        ("source_weight", [[2, 1], [2 / 3, 1], [2 / 3, 0], [2 / 3, 0]]),
        ("task_weight", [[0.75, 1.5], [0.75, 1.5], [0.75, 0], [0.75, 0]]),
    ],
)
def test_loss_weights_are_inverse_frequencies(exponent_name, expected):
    labels = np.array([[0, 0], [0, 1], [0, -1], [1, -1]])
    dataset = Dataset(["a"] * 4, labels, sources=np.array([0, 1, 1, 1]))
    config = CONFIGS["keywords"].apply_hyperparameters({exponent_name: 1})
    np.testing.assert_allclose(dataset.compute_loss_weights(config), expected)


def test_best_epoch_maximizes_f1_then_minimizes_loss():
    history = [{"f1_macro": f1, "loss": loss} for f1, loss in [(0.7, 0.1), (0.8, 0.5), (0.8, 0.4)]]
    assert find_best_epoch(history) == 3


@pytest.mark.parametrize("create_config", [create_encoder_config, create_image_config])
def test_invalid_checkpoint_raises(create_config, tmp_path):
    with pytest.raises(CrisisflowError, match=r"cannot load the (checkpoint|backbone)"):
        train_config(create_config(0.5, checkpoint=str(tmp_path)), tmp_path)
