"""Log a saved model as an MLflow pyfunc, with its metadata and a copy of the inference code."""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from crisisflow.environment import set_environment_defaults
from crisisflow.evaluation.decision import CARD_FILE
from crisisflow.files import write_json
from crisisflow.inference.base import get_output_types
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import BaseManifest, is_distilled
from crisisflow.inference.torch_usage import has_ner_masker, list_torch_members
from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.inference.urgency import list_urgency_targets
from crisisflow.mlflow_model import PROBABILITIES_PARAMETER

if TYPE_CHECKING:
    from crisisflow.evaluation.candidate import Candidate
    from crisisflow.evaluation.report import Provenance

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The subpackages that are copied into a model, in addition to the top-level modules.
_INFERENCE_PACKAGES = ("config", "errors", "inference", "io", "locations", "models", "text")
# MLflow puts the copy first on `sys.path`, so a later `crisisflow.load` needs these in it too.
_REGISTRY_MODULES = ("__init__", "client", "downloads", "migration", "resolution", "sqlite")
_BASE_REQUIREMENTS = (
    "cachetools", "emoji", "ftfy", "jmespath", "mlflow", "numpy", "pandas", "py3langid", "pydantic",
    "regex", "safetensors", "tqdm", "wordninja",
)  # fmt: skip
_ENSEMBLE_REQUIREMENTS = ("pillow", "scikit-learn", "scipy", "simplemma", "snowballstemmer")
_TORCH_REQUIREMENTS = ("torch", "transformers")
_ONNX_REQUIREMENTS = ("onnxruntime", "tokenizers")
_TORCH_IMAGE_REQUIREMENTS = ("timm", "torchvision")
_ONE_PIXEL_GIF = "R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="
# By input field of a model, its column and its value in the input example.
_INPUT_COLUMNS = {
    "text": ("text", "The river has flooded our street"),
    "photos": ("image", _ONE_PIXEL_GIF),
    "time": ("created_at", "2024-05-31T08:00:00Z"),
}


class _ModelInterface(NamedTuple):
    outputs: dict[str, type]
    input_fields: frozenset[str]
    requirements: list[str]


def write_model_metadata(candidate: Candidate, provenance: Provenance, directory: Path) -> None:
    """Write the evaluation record, the drift profile and the model card to `directory`."""
    # Imported here, since logging a comparison needs neither matplotlib nor scikit-learn.
    from crisisflow.evaluation.profile import PROFILE_FILE, TrainingProfile
    from crisisflow.evaluation.report import render_model_card

    candidate.save_record(directory)
    cleaning_config = BaseManifest.load(candidate.model_directory).clean
    profile = TrainingProfile.from_posts(
        candidate.training_posts, candidate.predictions, candidate.classes, cleaning_config
    )
    write_json(directory / PROFILE_FILE, profile.model_dump())
    (directory / CARD_FILE).write_text(render_model_card(candidate, provenance), encoding="utf-8")


def log_model(name: str, model_directory: Path, metadata_directory: Path) -> str:
    """Log the model in the active run, and return its id."""
    interface = _read_interface(model_directory)
    input_example = {
        column: example
        for field, (column, example) in _INPUT_COLUMNS.items()
        if field in interface.input_fields
    }
    # A workspace's uv.lock does not describe the model.
    set_environment_defaults({"MLFLOW_UV_AUTO_DETECT": "false"})
    with TemporaryDirectory() as temporary_directory:
        code_directory = Path(temporary_directory, _PACKAGE_DIRECTORY.name)
        _copy_inference_code(code_directory)
        model_info = mlflow.pyfunc.log_model(
            name=name,
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(model_directory), "about": str(metadata_directory)},
            code_paths=[str(code_directory)],
            signature=_build_signature(interface.outputs),
            input_example=pd.DataFrame([input_example]),
            pip_requirements=[_pin_requirement(package) for package in interface.requirements],
        )
    return str(model_info.model_id)


def _read_interface(model_directory: Path) -> _ModelInterface:
    if is_distilled(model_directory):
        triage_manifest = TriageManifest.load(model_directory)
        requirements = [*_BASE_REQUIREMENTS, *_ONNX_REQUIREMENTS]
        if triage_manifest.ensembles:
            requirements += [*_ENSEMBLE_REQUIREMENTS, *_TORCH_REQUIREMENTS]
        targets = triage_manifest.classes
        outputs = get_output_types(targets, has_urgency=bool(list_urgency_targets(targets)))
        return _ModelInterface(outputs, frozenset({"text"}), requirements)
    manifest = EnsembleManifest.load(model_directory)
    requirements = [*_BASE_REQUIREMENTS, *_ENSEMBLE_REQUIREMENTS]
    torch_members = list_torch_members(model_directory, manifest)
    if torch_members or has_ner_masker(model_directory):
        requirements += _TORCH_REQUIREMENTS
    if any("photos" in manifest.members[name].input_fields for name in torch_members):
        requirements += _TORCH_IMAGE_REQUIREMENTS
    if "photos" in manifest.input_fields:
        requirements += _ONNX_REQUIREMENTS
    return _ModelInterface(get_output_types([manifest.target]), manifest.input_fields, requirements)


def _build_signature(output_types: dict[str, type]) -> ModelSignature:
    """Omit the inputs: MLflow drops the input fields that a signature does not name."""
    outputs = [
        ColSpec("string" if column_type is str else "double", column, required=False)
        for column, column_type in output_types.items()
    ]
    parameters = ParamSchema([ParamSpec(PROBABILITIES_PARAMETER, "boolean", False)])
    return ModelSignature(outputs=Schema([*outputs]), params=parameters)


def _copy_inference_code(destination: Path) -> None:
    ignore = shutil.ignore_patterns("__pycache__", "templates")
    for package in _INFERENCE_PACKAGES:
        shutil.copytree(_PACKAGE_DIRECTORY / package, destination / package, ignore=ignore)
    for module_path in _PACKAGE_DIRECTORY.glob("*.py"):
        shutil.copy(module_path, destination)
    (destination / "registry").mkdir()
    for module in _REGISTRY_MODULES:
        shutil.copy(_PACKAGE_DIRECTORY / f"registry/{module}.py", destination / "registry")


def _pin_requirement(package: str) -> str:
    """Pin the installed version, without a local suffix such as `+cpu`, which PyPI lacks."""
    return f"{package}=={version(package).partition('+')[0]}"
