"""Copy a model version to a self-contained directory."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from crisisflow.config.architectures import TextEncoderConfig
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import validate_empty_directory, write_json
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.loading import ORIGIN_FILE, ModelReference
from crisisflow.inference.manifest import METADATA_DIRECTORY, is_distilled
from crisisflow.inference.torch_usage import has_ner_masker, list_torch_members
from crisisflow.training.distillation.fallback import copy_ensemble


def write_export(model_reference: ModelReference, output_directory: Path) -> None:
    """Write the model, its metadata and its origin to the resolved path `output_directory`."""
    model_directory = model_reference.get_directory()
    if output_directory.is_relative_to(model_directory.resolve()):
        raise CrisisflowError(f"{output_directory} is inside the model's directory")
    validate_empty_directory(output_directory)

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "model")
        if _should_convert_encoders(model_directory):
            for notice in copy_ensemble(model_directory, staging_directory):
                log.warning("The export needs torch: %s.", notice)
        else:
            shutil.copytree(model_directory, staging_directory)
        metadata_directory = model_reference.get_metadata_directory()
        if metadata_directory.exists():
            shutil.copytree(
                metadata_directory, staging_directory / METADATA_DIRECTORY, dirs_exist_ok=True
            )
        origin = {"name": model_reference.name, "version": model_reference.version}
        write_json(staging_directory / ORIGIN_FILE, origin)
        staging_directory.replace(output_directory)


def _should_convert_encoders(model_directory: Path) -> bool:
    """Return whether an image model needs torch only for text encoders that ONNX can run.

    Logs the other parts that need it. A text model is copied as it is, so it keeps using a GPU.
    """
    if is_distilled(model_directory):
        return False
    manifest = EnsembleManifest.load(model_directory)
    if "photos" not in manifest.input_fields:
        return False
    configs = {
        name: manifest.members[name] for name in list_torch_members(model_directory, manifest)
    }
    torch_parts = [
        f"member '{name}'"
        for name, config in configs.items()
        if not (isinstance(config, TextEncoderConfig) and config.is_single_pass)
    ]
    if has_ner_masker(model_directory):
        torch_parts.append("the NER masker")
    if torch_parts:
        log.info("The export needs torch for %s.", ", ".join(torch_parts))
    return bool(configs) and not torch_parts
