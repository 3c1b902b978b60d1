"""The structure of every neural architecture: a feature extractor and a linear head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crisisflow.config.architectures import NeuralConfig
from crisisflow.heads import Heads, count_outputs
from crisisflow.models.base import (
    HEAD_TENSORS,
    Architecture,
    Dataset,
    EpochCallback,
    Scorer,
    Weights,
)
from crisisflow.models.neural.device import configure_allocator, get_device, prepare_for_inference
from crisisflow.models.neural.feature_cache import FeatureFunction, cache_features
from crisisflow.models.neural.trainer import (
    BatchSource,
    create_label_loss,
    predict_probabilities,
    run_network,
    train_epochs,
)
from crisisflow.models.probabilities import softmax_by_head
from crisisflow.types import Array, Post

type PredictFunction = Callable[[Sequence[Post]], Array]  # the posts are on the first axis


class FeatureExtractor(ABC):
    """Maps a post to `output_size` features, through shared frozen layers and a per-fold body."""

    output_size: int

    @abstractmethod
    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        """Return the body's inputs. With a `cache_directory`, frozen layers run once per post."""

    @abstractmethod
    def create_body(self) -> nn.Module:
        """Create the trainable module. Pretrained layers must be in its `encoder` attribute."""

    def fit_vocabulary(self, body: nn.Module, posts: Sequence[Post]) -> None:  # noqa: B027
        """Fit the vocabulary of a new `body`, if it has one, on the training `posts`."""

    def get_shared_tensors(self) -> list[Tensor]:
        """Return the tensors that all bodies share, which are not saved with each fold."""
        return []

    def save(self, directory: Path) -> None:  # noqa: B027
        """Write the state that is not in the folds' weights, if any."""


class ClassifierModule(nn.Module):
    """An extractor's body and a zero-initialized linear head, which computes in float32."""

    def __init__(self, extractor: FeatureExtractor, class_count: int) -> None:
        super().__init__()
        self.body = extractor.create_body()
        self.head = nn.utils.skip_init(nn.Linear, extractor.output_size, class_count)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch: Any) -> Tensor:
        features = self.body(batch)
        with torch.autocast(features.device.type, enabled=False):
            return nn.functional.linear(features.float(), self.head.weight, self.head.bias)


class FoldEnsemble(nn.Module):
    """Runs every fold's network on a batch, and returns logits of shape (posts, folds, classes)."""

    def __init__(
        self, extractor: FeatureExtractor, class_count: int, fold_weights: list[Weights]
    ) -> None:
        super().__init__()
        self.networks = nn.ModuleList(
            ClassifierModule(extractor, class_count) for _ in fold_weights
        )
        for network, weights in zip(self.networks, fold_weights, strict=True):
            tensors = {name: torch.tensor(value) for name, value in weights.items()}
            network.load_state_dict(network.state_dict() | tensors)

    def forward(self, batch: Any) -> Tensor:
        return torch.stack([network(batch) for network in self.networks], dim=1)

    def extract_features(self, batch: Any) -> Tensor:
        """Return the input of the heads, of shape (posts, folds, features)."""
        return torch.stack([network.get_submodule("body")(batch) for network in self.networks], 1)


class NeuralArchitecture[ConfigT: NeuralConfig](Architecture[ConfigT]):
    @classmethod
    @abstractmethod
    def create_extractor(
        cls, config: ConfigT, shared_directory: Path | None = None
    ) -> FeatureExtractor:
        """Load the extractor from `shared_directory`, or else from the checkpoint in `config`."""

    def fit(
        self, dataset: Dataset, validation_posts: Sequence[Post], seed: int, on_epoch: EpochCallback
    ) -> None:
        configure_allocator()
        extractor = self.create_extractor(self.config)
        network = self.create_network(seed)
        shared_tensor_ids = {id(tensor) for tensor in extractor.get_shared_tensors()}

        def predict(posts: Sequence[Post]) -> Array:
            source = extractor.create_batch_source(posts, self.cache_directory)
            return predict_probabilities(network, source, self.heads)

        for _ in self.train_network(network, dataset, seed):
            weights = {
                name: tensor.detach().cpu().numpy()
                for name, tensor in network.state_dict(keep_vars=True).items()
                if id(tensor) not in shared_tensor_ids
            }
            on_epoch(weights, self._score_posts(self.config, self.heads, predict, validation_posts))

    def fill_cache(self, posts: Sequence[Post]) -> None:
        self.create_extractor(self.config).create_batch_source(posts, self.cache_directory)

    def create_network(self, seed: int) -> ClassifierModule:
        extractor = self.create_extractor(self.config)
        torch.manual_seed(seed)
        network = ClassifierModule(extractor, count_outputs(self.heads)).to(get_device())
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = self.config.dropout
        return network

    def train_network(
        self, network: ClassifierModule, dataset: Dataset, seed: int
    ) -> Iterator[int]:
        """Train `network` in place, and yield the epoch number after each epoch."""
        extractor = self.create_extractor(self.config)
        extractor.fit_vocabulary(network.body, dataset.posts)
        source = extractor.create_batch_source(dataset.posts, self.cache_directory, training=True)
        loss_weights = dataset.compute_loss_weights(self.config)
        loss_function = create_label_loss(dataset.labels, loss_weights, self.heads)
        return train_epochs(network, source, loss_function, self.config, seed)

    def save_shared(self, directory: Path) -> None:
        self.create_extractor(self.config).save(directory)

    @classmethod
    def load(
        cls,
        config: ConfigT,
        heads: Heads,
        shared_directory: Path,
        fold_weights: list[Weights],
        cache_directory: Path | None,
    ) -> Scorer:
        extractor = cls.create_extractor(config, shared_directory)
        ensemble = FoldEnsemble(extractor, count_outputs(heads), fold_weights)
        for network in ensemble.networks:
            prepare_for_inference(network)
        head_weights, head_biases = (
            np.stack([weights[name] for weights in fold_weights]) for name in HEAD_TENSORS
        )

        def compute_features(posts: Sequence[Post]) -> Array:
            source = extractor.create_batch_source(posts, cache_directory)
            return run_network(ensemble.extract_features, source)

        get_features: FeatureFunction = compute_features
        if cache_directory:
            get_features = cache_features(
                compute_features, config, shared_directory, fold_weights, cache_directory
            )

        def predict(posts: Sequence[Post]) -> Array:
            logits = np.einsum("pfi,fci->pfc", get_features(posts), head_weights) + head_biases
            return softmax_by_head(logits, heads)

        return lambda posts: cls._score_posts(config, heads, predict, posts).swapaxes(0, 1)

    @classmethod
    def _score_posts(
        cls, config: ConfigT, heads: Heads, predict: PredictFunction, posts: Sequence[Post]
    ) -> Array:
        """Score `posts` with `predict`. A subclass may split the posts and aggregate the scores."""
        return predict(posts)
