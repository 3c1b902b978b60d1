"""Record the inputs of a training run: the git commit, and DVC's hash of each source."""

import filecmp
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from crisisflow.paths import PARAMS_FILE, PIPELINE_FILE, RAW_DIRECTORY, list_sources
from crisisflow.vcs import run_git

type SourcePointers = dict[str, dict[str, Any]]  # source name -> the output in its .dvc file


def read_source_pointers(root: Path) -> SourcePointers:
    paths = {name: root / RAW_DIRECTORY / f"{name}.dvc" for name in list_sources(root)}
    return {name: YAML(typ="safe").load(path)["outs"][0] for name, path in paths.items()}


def build_provenance_tags(
    root: Path, params_snapshot: Path, sources: SourcePointers
) -> dict[str, str]:
    """Build a run's MLflow tags. `params_snapshot` is the copy of params.yaml that it read."""
    input_paths = map(str, (PARAMS_FILE, PIPELINE_FILE, RAW_DIRECTORY))
    git_status = run_git(root, "status", "--porcelain", "--", *input_paths, check=False)
    has_params_changed = not filecmp.cmp(root / PARAMS_FILE, params_snapshot, shallow=False)
    return {
        "crisisflow.version": version("crisisflow"),
        "mlflow.source.name": "crisisflow",
        "mlflow.source.git.commit": run_git(root, "rev-parse", "HEAD", check=False) or "none",
        "git.uncommitted_inputs": str(bool(git_status) or has_params_changed),
        **{f"data.{name}.md5": pointer["md5"] for name, pointer in sources.items()},
    }
