"""Determine which parts of a saved ensemble import torch when it is loaded."""

from pathlib import Path

from crisisflow.config.architectures import ImageConfig, NeuralConfig
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import MASKER_DIRECTORY, MEMBERS_DIRECTORY
from crisisflow.models.taggers import NER_DIRECTORY
from crisisflow.paths import NETWORK_FILE


def list_torch_members(model_directory: Path, manifest: EnsembleManifest) -> list[str]:
    """Return the names of the neural members that have no ONNX graph."""
    return [
        name
        for name, config in manifest.members.items()
        if isinstance(config, NeuralConfig)
        and not (isinstance(config, ImageConfig) and config.backbone.uses_onnx)
        and not (model_directory / MEMBERS_DIRECTORY / name / NETWORK_FILE).exists()
    ]


def has_ner_masker(model_directory: Path) -> bool:
    return (model_directory / MASKER_DIRECTORY / NER_DIRECTORY).exists()
