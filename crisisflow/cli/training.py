"""The `run`, `demo` and `reproduce` commands, which run the training flow."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import crisisflow
from crisisflow.cli.options import DaskOption, ModelsArgument
from crisisflow.console import log
from crisisflow.environment import MLFLOW_URI_VARIABLE
from crisisflow.files import read_json, validate_empty_directory
from crisisflow.log_capture import capture_log
from crisisflow.paths import (
    CHECKPOINT_LOCK,
    PARAMS_FILE,
    RAW_DIRECTORY,
    SOURCES_SNAPSHOT,
    STATE_DIRECTORY,
    VALIDATION_DIRECTORY,
    ModelPaths,
    find_workspace,
    list_sources,
)
from crisisflow.vcs import validate_training_platform

if TYPE_CHECKING:
    from crisisflow.config.schema import Params
    from crisisflow.inference.base import Predictor

SAMPLE_DIRECTORY = Path(crisisflow.__file__).with_name("sample")
DEMO_POSTS = [
    "Please help, we are trapped on our roof in Marikina and need rescue and drinking water",
    "The river burst its banks overnight, families on Mill Lane are being evacuated by boat",
    "Strong quake just hit, the old bridge has collapsed and the power is out",
    "We are collecting blankets and bottled water for people who lost their homes in the wildfire",
    "That guitar solo was absolute fire, best gig I have been to all year",
]

SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Write a parameter to params.yaml before a run."),
]


def run_training(
    models: ModelsArgument = None,
    assignments: SetOption = None,
    dask: DaskOption = None,
) -> None:
    """Train, evaluate and register the models. Only stale stages run."""
    validate_training_platform()
    root = find_workspace()
    model_names = _train_models(root, models or [], assignments or [], dask)
    _print_summaries(root, model_names)


def run_demo(
    directory: Annotated[
        Path, Argument(metavar="[DIR]", help="The directory of the demo workspace.")
    ] = Path("demo"),
) -> None:
    """Run the whole pipeline on a small model-written sample, in a separate workspace."""
    from crisisflow.data.sources import add_source
    from crisisflow.workspace.create import create_workspace

    validate_training_platform()
    os.environ.pop(MLFLOW_URI_VARIABLE, None)  # demo models must not reach a shared registry
    root = directory.resolve()
    marker_file = root / STATE_DIRECTORY / "demo"
    if not marker_file.exists():
        validate_empty_directory(directory)
        create_workspace(root, "demo")
        marker_file.parent.mkdir()
        marker_file.touch()
    for corpus_directory in sorted(path for path in SAMPLE_DIRECTORY.iterdir() if path.is_dir()):
        if not (root / RAW_DIRECTORY / f"{corpus_directory.name}.dvc").exists():
            add_source(root, corpus_directory.name, [corpus_directory])

    _train_models(root, [])
    _print_demo_predictions(crisisflow.load("triage@latest", root))
    print("\nThe sample is small and model-written, so this shows the pipeline, not its accuracy.")
    print(f"The workspace is {directory}. To browse its runs, run `crisisflow ui` there.")


def reproduce_version(
    model: Annotated[str, Argument(metavar="NAME[@VERSION]", help="A registered model.")],
    directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")],
) -> None:
    """Retrain a registered version in a new workspace, from its logged parameters and data."""
    validate_training_platform()

    from crisisflow.registry.client import MlflowRegistry
    from crisisflow.registry.resolution import resolve_version
    from crisisflow.workspace.restore import restore_workspace

    original_root = find_workspace()
    root = directory.resolve()
    validate_empty_directory(directory)
    name, version, _ = resolve_version(model, None)
    client = MlflowRegistry.open_existing().client
    run_id = str(client.get_model_version(name, version).run_id)
    with TemporaryDirectory() as download_directory:

        def download_artifact(artifact_path: str) -> Path:
            return Path(client.download_artifacts(run_id, artifact_path, download_directory))

        params_path = download_artifact(PARAMS_FILE.name)
        sources_path = download_artifact(f"{VALIDATION_DIRECTORY.name}/{SOURCES_SNAPSHOT.name}")
        original_metrics = read_json(download_artifact("metrics.json"))
        restore_workspace(root, original_root, params_path, read_json(sources_path))
    if any(artifact.path == CHECKPOINT_LOCK.name for artifact in client.list_artifacts(run_id)):
        client.download_artifacts(run_id, CHECKPOINT_LOCK.name, str(root))

    os.environ.pop(MLFLOW_URI_VARIABLE, None)  # a reproduction must not enter a shared registry
    model_names = _train_models(root, [name])
    _print_summaries(root, model_names)
    metrics = read_json(root / ModelPaths(name).metrics_file)
    comparison = "are identical to" if metrics == original_metrics else "differ from"
    print(
        f"The metrics {comparison} those of version {version}, "
        f"whose accuracy was {original_metrics['accuracy']:.3f}."
    )


def preview_params(root: Path, assignments: Sequence[str]) -> Params:
    """Validate and return the workspace's parameters with `assignments`, without writing them."""
    from crisisflow.config.loading import apply_assignments, parse_params, read_raw_config
    from crisisflow.config.pipeline import validate_workspace_version

    validate_workspace_version(root)
    with capture_log([]):  # the flow logs the same notices when it applies them
        return parse_params(apply_assignments(read_raw_config(root / PARAMS_FILE), assignments))


def _train_models(
    root: Path, models: list[str], assignments: Sequence[str] = (), dask: str | None = None
) -> list[str]:
    """Run the training flow, and return the names of its models, including teachers.

    The arguments are validated first, because Prefect takes seconds to import and start.
    """
    model_names = preview_params(root, assignments).resolve_model_names(models)
    log.info("Sources: %s", ", ".join(list_sources(root)))

    from flows.server import ensure_prefect_server
    from flows.training import training_flow

    ensure_prefect_server()
    training_flow(root, models, dask=dask, overrides=list(assignments))
    return model_names


def _print_demo_predictions(predictor: Predictor) -> None:
    for _, row in predictor.predict(DEMO_POSTS, locate=True).iterrows():
        cells = row.dropna()
        values = {
            target: f"{cells[target] or 'none'} ({cells[f'{target}_score']:.2f})"
            for target in predictor.targets
            if target in cells
        }
        if "urgency" in cells:
            values["urgency"] = f"{cells['urgency']:.2f}"
        if "place" in cells:
            values["place"] = (
                f"{cells['place']} ({cells['latitude']:.2f}, {cells['longitude']:.2f})"
            )
        elif cells.get("locations"):
            values["locations"] = cells["locations"]
        print(f"\n{cells['text']}")
        for name, value in values.items():
            print(f"  {name + ':':<11}{value}")


def _print_summaries(root: Path, model_names: list[str]) -> None:
    from flows.summary import format_model_summary

    for name in model_names:
        print(format_model_summary(root, name))
