"""`crisisflow.train`: create or update a workspace for one table, and run its pipeline."""

import json
import logging
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crisisflow.console import INTERRUPTED_EXIT_CODE, log
from crisisflow.data.user_tables import ReadOptions
from crisisflow.errors import CrisisflowError, translate_errors
from crisisflow.evaluation.decision import DECISION_FILE
from crisisflow.files import hash_files, list_files, read_json, write_json
from crisisflow.inference.base import Predictor
from crisisflow.io.columns import normalize_name
from crisisflow.locks import acquire_run_lock
from crisisflow.paths import PARAMS_FILE, RAW_DIRECTORY, STATE_DIRECTORY, ModelPaths
from crisisflow.registry.resolution import resolve_model
from crisisflow.vcs import run_dvc, validate_training_platform
from crisisflow.workspace.from_table import create_workspace_from_table
from crisisflow.workspace.table_config import TABLE_SOURCE

# The model's name and the hash of the inputs that the last call wrote, which the next may replace.
_MARKER_FILE = STATE_DIRECTORY / "train.json"
_RUN_COMMAND = (sys.executable, "-P", "-c", "from crisisflow.cli import main; main()", "run")
_ERROR_PREFIX = "error: "


class TrainingResult(NamedTuple):
    """The trained version, which need not be the champion, and its `metrics.json`."""

    model: Predictor
    metrics: dict[str, Any]


@translate_errors()
def train_on_table(
    table: pd.DataFrame | str | Path,
    target: str,
    workspace: str | Path | None,
    overrides: Mapping[str, Any],
    recipe: str | None,
    read_options: ReadOptions,
) -> TrainingResult:
    validate_training_platform()
    if not isinstance(table, pd.DataFrame | str | Path):
        raise CrisisflowError(f"table must be a DataFrame or a path, not {type(table).__name__}")
    if not isinstance(target, str):
        raise CrisisflowError(f"target must be the name of one column, not {target!r}")
    root = Path(workspace or f"crisisflow-{normalize_name(target)}").resolve()
    create_workspace = partial(
        create_workspace_from_table,
        table=table if isinstance(table, pd.DataFrame) else Path(table),
        targets=[target],
        assignments=[_format_assignment(key, value) for key, value in overrides.items()],
        recipe=recipe,
        read_options=read_options,
    )
    with _print_log():
        if (root / PARAMS_FILE).exists():
            with acquire_run_lock(root), TemporaryDirectory(dir=root.parent) as directory:
                (name,) = create_workspace(Path(directory))
                _replace_inputs(root, name, Path(directory))
        else:
            (name,) = create_workspace(root)
            write_json(root / _MARKER_FILE, [name, _hash_inputs(root)])
        log.info("The workspace is %s.", root)
    _run_pipeline(root)

    paths = ModelPaths(name)
    version = read_json(root / paths.report_directory / DECISION_FILE)["version"]
    model = resolve_model(f"{name}@{version}", root).load()
    return TrainingResult(model, read_json(root / paths.metrics_file))


def _format_assignment(key: str, value: Any) -> str:
    """Write `value` as JSON, which is valid YAML."""

    def convert(item: object) -> object:
        return item.tolist() if isinstance(item, np.generic | np.ndarray) else str(item)

    return f"{key}={json.dumps(value, default=convert, ensure_ascii=False)}"


def _hash_inputs(root: Path) -> str:
    return hash_files([root / PARAMS_FILE, *list_files(root / RAW_DIRECTORY / TABLE_SOURCE)], root)


def _replace_inputs(root: Path, model_name: str, new_root: Path) -> None:
    """Give `root` the parameters and the table of `new_root`, unless that would lose an edit."""
    marker_path = root / _MARKER_FILE
    if not marker_path.exists() or read_json(marker_path) != [model_name, _hash_inputs(root)]:
        raise CrisisflowError(
            f"{root} was edited, or was not created by crisisflow.train for '{model_name}', so its "
            "params.yaml and table are not replaced. Pass another workspace, or run "
            "`crisisflow run` there"
        )
    source_directory = RAW_DIRECTORY / TABLE_SOURCE
    new_hash = _hash_inputs(new_root)
    if new_hash != _hash_inputs(root):
        shutil.rmtree(root / source_directory)
        shutil.copytree(new_root / source_directory, root / source_directory)
        shutil.copyfile(new_root / PARAMS_FILE, root / PARAMS_FILE)
        write_json(marker_path, [model_name, new_hash])
        run_dvc(root, "add", str(source_directory))


@contextmanager
def _print_log() -> Iterator[None]:
    """Print crisisflow's messages, such as how a column was read, which Python hides by default."""
    handler = logging.StreamHandler()
    previous_level = log.level
    previous_propagate = log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)
        log.propagate = previous_propagate


def _run_pipeline(root: Path) -> None:
    """Run `crisisflow run` in `root`, and copy its output to `sys.stderr`, which a notebook shows.

    The flow changes the working directory and the environment, so it gets a process of its own.
    """
    error_lines: list[str] = []
    with subprocess.Popen(
        _RUN_COMMAND,
        cwd=root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            for line in process.stdout or ():
                if error_lines or line.startswith(_ERROR_PREFIX):
                    error_lines.append(line)
                else:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    if process.returncode == INTERRUPTED_EXIT_CODE:
        raise KeyboardInterrupt
    if process.returncode:
        message = "".join(error_lines).removeprefix(_ERROR_PREFIX).strip()
        raise CrisisflowError(message or f"training exited with status {process.returncode}")
