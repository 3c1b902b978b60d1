"""Replace the checkpoint names in stage configs with references to their exact content."""

from collections.abc import Iterator, Mapping
from typing import Any

from crisisflow.config.architectures import FusionConfig, ImageConfig, TextEncoderConfig
from crisisflow.config.schema import Params

_CHECKPOINT_KEYS = ("checkpoint", "ner_model")


def list_checkpoints(params: Params) -> Iterator[tuple[str, bool]]:
    """Yield each checkpoint that a model of `params` loads, and whether it is a timm model."""
    for model in params.models.values():
        if model.mask.mode != "none":
            yield model.mask.ner_model, False
        for member in model.member_configs.values():
            parts = member.parts.values() if isinstance(member, FusionConfig) else [member]
            for part in parts:
                if isinstance(part, TextEncoderConfig):
                    yield part.checkpoint, False
                elif isinstance(part, ImageConfig) and part.pretrained:
                    yield part.checkpoint, True
            choices = member.space.get("checkpoint")
            if isinstance(choices, list):
                yield from ((str(name), isinstance(member, ImageConfig)) for name in choices)
    for distilled in params.distilled.values():
        yield distilled.student.checkpoint, False
        if distilled.multilingual.lessons.posts:
            yield distilled.multilingual.student.checkpoint, False


def replace_checkpoints(config: Any, pinned: Mapping[str, str], key: str = "") -> Any:
    """Return the JSON value `config` with each checkpoint name mapped through `pinned`."""
    if isinstance(config, dict):
        return {name: replace_checkpoints(value, pinned, name) for name, value in config.items()}
    if isinstance(config, list):
        return [replace_checkpoints(value, pinned, key) for value in config]
    return pinned.get(config, config) if key in _CHECKPOINT_KEYS else config
