"""The config of each architecture `kind`."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from crisisflow.config.base import BaseConfig, Fraction, PositiveFloat, PositiveInt

_MAX_EXTENDED_EPOCHS = 4
_MIN_DECODE_SIZE = 256
_CROP_FRACTION = 0.875  # as in ImageNet evaluation: a crop of 224 pixels from 256
Choices = Annotated[list[bool | int | float | str], Field(min_length=1)]
ImageRuntime = Literal["torch", "onnx", "onnx_int8"]


class SearchRange(BaseConfig):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"a range needs low <= high, but low={self.low} and high={self.high}")
        if self.log and self.low <= 0:
            raise ValueError(f"a range with `log: true` needs low > 0, but low={self.low}")
        return self


class ArchitectureConfig(BaseConfig):
    """The keys common to all architectures. `space` is the search space of any other key."""

    kind: str
    class_weight: Fraction
    source_weight: Fraction = 0.0
    task_weight: Fraction = 0.0
    resample: bool = False
    space: dict[str, SearchRange | Choices] = Field(default_factory=dict)

    @property
    def input_fields(self) -> frozenset[str]:
        """The fields of a `Post` that the architecture reads."""
        return frozenset({"text"})

    def apply_hyperparameters(self, values: dict[str, Any]) -> Self:
        """Return a validated copy with the hyperparameters in `values`, and an empty `space`."""
        return self.model_validate({**self.model_dump(), **values, "space": {}})

    @model_validator(mode="after")
    def _validate_space(self) -> Self:
        for name, domain in self.space.items():
            values = [domain.low, domain.high] if isinstance(domain, SearchRange) else domain
            for value in values:
                self.apply_hyperparameters({name: value})
        return self


class TfidfConfig(ArchitectureConfig):
    kind: Literal["tfidf"]
    max_ngram: PositiveInt
    c: PositiveFloat


class KeywordsConfig(ArchitectureConfig):
    kind: Literal["keywords"]
    c: PositiveFloat


class OptimizationConfig(BaseConfig):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: Annotated[float, Field(ge=0)]


class NeuralConfig(OptimizationConfig, ArchitectureConfig):
    dropout: Annotated[float, Field(ge=0, lt=1)]
    min_steps: Annotated[int, Field(ge=0)] = 0

    def extend_epochs(self, post_count: int) -> Self:
        """Return a copy with the epochs that `min_steps` takes on `post_count` posts, if more."""
        needed_epochs = math.ceil(self.min_steps * self.batch_size / post_count)
        epochs = max(self.epochs, min(needed_epochs, _MAX_EXTENDED_EPOCHS))
        return self.model_copy(update={"epochs": epochs})


class TextEncoderConfig(NeuralConfig):
    kind: Literal["encoder"]
    checkpoint: str
    frozen_share: Fraction
    max_tokens: Annotated[int, Field(ge=8)]
    pooling: Literal["mean", "cls", "bilstm", "bilstm_attention"]
    head_layers: Annotated[int, Field(ge=0)]
    extras: list[Literal["tags", "time"]]

    @property
    def input_fields(self) -> frozenset[str]:
        return frozenset({"text", *self.extras})

    @property
    def is_single_pass(self) -> bool:
        """Whether one forward pass over the token ids gives the logits, as ONNX export needs."""
        return not self.extras and self.pooling in ("mean", "cls")


class WordEmbeddingConfig(NeuralConfig):
    kind: Literal["words"]
    network: Literal["feed_forward", "cnn", "lstm", "bilstm"]
    vocabulary: PositiveInt
    max_tokens: PositiveInt
    embedding: PositiveInt
    layers: PositiveInt
    width: PositiveInt


class ImageBackboneConfig(BaseConfig):
    """The keys of an `ImageConfig` that its embeddings depend on."""

    checkpoint: str
    pretrained: bool
    size: int
    is_frozen: bool
    runtime: ImageRuntime

    @property
    def uses_onnx(self) -> bool:
        return self.runtime != "torch"


class ImageConfig(NeuralConfig):
    kind: Literal["photo"]
    checkpoint: str
    pretrained: bool
    size: Annotated[int, Field(ge=32, le=1024)]
    frozen_share: Fraction
    c: PositiveFloat
    several: Literal["mean", "or"]
    runtime: ImageRuntime = "torch"  # of a frozen backbone; any other runs in torch

    @property
    def input_fields(self) -> frozenset[str]:
        return frozenset({"photos"})

    @property
    def is_frozen(self) -> bool:
        return self.pretrained and self.frozen_share == 1

    @property
    def backbone(self) -> ImageBackboneConfig:
        return ImageBackboneConfig(
            checkpoint=self.checkpoint,
            pretrained=self.pretrained,
            size=self.size,
            is_frozen=self.is_frozen,
            runtime=self.runtime if self.is_frozen else "torch",
        )


class FusionConfig(NeuralConfig):
    kind: Literal["fusion"]
    text: Annotated[TextEncoderConfig | WordEmbeddingConfig, Field(discriminator="kind")]
    photo: ImageConfig
    join: Literal["sum", "mean", "product", "concatenation", "gated"]
    width: PositiveInt
    parts_first: bool

    @property
    def parts(self) -> dict[str, NeuralConfig]:
        return {"text": self.text, "photo": self.photo}

    @property
    def input_fields(self) -> frozenset[str]:
        return get_input_fields(self.parts.values())


AnyArchitectureConfig = Annotated[
    TfidfConfig
    | KeywordsConfig
    | TextEncoderConfig
    | WordEmbeddingConfig
    | ImageConfig
    | FusionConfig,
    Field(discriminator="kind"),
]
MEMBERS_ADAPTER = TypeAdapter(dict[str, AnyArchitectureConfig])


def get_input_fields(members: Iterable[ArchitectureConfig]) -> frozenset[str]:
    return frozenset(field for member in members for field in member.input_fields)


def get_decode_size(size: int) -> int:
    """Return the side, in pixels, of the square to decode for a network with input `size`.

    All sizes up to 224 give the same value, so their networks share one cache of decoded images.
    """
    return max(_MIN_DECODE_SIZE, math.ceil(size / _CROP_FRACTION))


def get_max_decode_size(members: Iterable[ArchitectureConfig]) -> int:
    sizes = (backbone.size for backbone in _list_image_backbones(members))
    return get_decode_size(max(sizes, default=0))


def find_pretrained_backbone(members: Iterable[ArchitectureConfig]) -> ImageBackboneConfig | None:
    """Return the first pretrained image backbone of `members`, or None if they have none."""
    backbones = _list_image_backbones(members)
    return next((backbone for backbone in backbones if backbone.pretrained), None)


def _list_image_backbones(members: Iterable[ArchitectureConfig]) -> list[ImageBackboneConfig]:
    parts = (member.photo if isinstance(member, FusionConfig) else member for member in members)
    return [part.backbone for part in parts if isinstance(part, ImageConfig)]
