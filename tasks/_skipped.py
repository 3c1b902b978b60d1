"""Handle the models that a run does not train."""

from collections.abc import Sequence
from pathlib import Path

from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json, write_json
from crisisflow.paths import ModelPaths


def write_missing_summaries(root: Path, model_names: Sequence[str]) -> None:
    """Give each model without a `summary.json` one, since `dvc metrics show` fails to load it."""
    for name in model_names:
        path = root / ModelPaths(name).report_directory / "summary.json"
        if not path.exists():
            write_json(path, {"skipped": "it has not been trained yet"})


def validate_not_all_skipped(root: Path, model_names: Sequence[str]) -> None:
    """Raise with each model's reason if all of `model_names` were skipped."""
    reasons = []
    for name in model_names:
        path = root / ModelPaths(name).metrics_file
        reason = read_json(path).get("skipped") if path.exists() else None
        if not reason:
            return
        reasons.append(f"{name} was skipped, because {reason}")
    raise CrisisflowError(f"no model was trained: {'; '.join(reasons)}")
