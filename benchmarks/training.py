"""Time training from Kaggle's raw files to a registered model, against Trainer and AutoGluon.

    python benchmarks/training.py KAGGLE DIR [METHOD...] [--autogluon PYTHON]

All methods train on the same 80% of the posts, and are tested on the rest. Each crisisflow variant
starts in a new workspace in DIR, with empty caches. The peers read preprocessed posts from one of
those workspaces. PYTHON is the interpreter of an environment with autogluon.multimodal, whose time
limit is five times the duration of `one-epoch`.
"""

import argparse
import json
import sys
from pathlib import Path

import pandas as pd
from resource_usage import measure_command

from crisisflow.config.loading import read_params
from crisisflow.files import read_json, write_json
from crisisflow.paths import PARAMS_FILE, ModelPaths

BENCHMARK_DIRECTORY = Path(__file__).parent.resolve()
MODEL_PATHS = ModelPaths("relevance")
ONE_EPOCH_OPTIONS = ["--set=search.trials=0", "--set=architectures.encoder.epochs=1"]
CRISISFLOW_VARIANTS = {
    "crisisflow": [],
    "no-search": ["--set=search.trials=0"],
    "one-epoch": ONE_EPOCH_OPTIONS,
    "six-layers": [*ONE_EPOCH_OPTIONS, "--set=architectures.encoder.frozen_share=0.5"],
}
TRAINER_MODES = {"trainer": "whole", "trainer-frozen": "frozen"}
AUTOGLUON_TIME_FACTOR = 5


def run_crisisflow(kaggle_path: Path, root: Path, options: list[str]) -> dict[str, float]:
    root.mkdir(parents=True)
    init_usage = measure_command(root, "crisisflow", "init", ".", "--recipe=kaggle")
    add_usage = measure_command(root, "crisisflow", "data", "add", "kaggle", kaggle_path)
    run_usage = measure_command(root, "crisisflow", "run", "--set=split.test_share=0.2", *options)
    stage_times = (f"{name} {usage.seconds:.1f}" for name, usage in run_usage.stages.items())
    print("  " + ", ".join(stage_times))
    metrics_by_split = read_json(root / MODEL_PATHS.metrics_file)["parts"]
    return {
        "seconds": init_usage.seconds + add_usage.seconds + run_usage.seconds,
        "of which outside the stages": run_usage.overhead_seconds,
        "out of fold": metrics_by_split["out_of_fold"]["accuracy"],
        "test": metrics_by_split["seen"]["accuracy"],
    }


def run_peer(root: Path, python: str, script_name: str, *arguments: object) -> dict[str, float]:
    """Run a peer's script, and return its duration and the last JSON object that it prints."""
    usage = measure_command(root, python, BENCHMARK_DIRECTORY / script_name, *arguments)
    json_lines = [line for line in usage.output.splitlines() if line.startswith('{"')]
    return {"seconds": usage.seconds, **json.loads(json_lines[-1])}


def run_autogluon(root: Path, python: str, time_limit: int) -> dict[str, float]:
    csv_paths = {role: root / f"{role}.csv" for role in ("train", "test")}
    for role, csv_path in csv_paths.items():
        posts = pd.read_parquet(root / MODEL_PATHS.get_build_path(f"mask/{role}.parquet"))
        posts[["text", "label"]].to_csv(csv_path, index=False, lineterminator="\r\n")
    checkpoint = read_params(root / PARAMS_FILE).architectures["encoder"].model_dump()["checkpoint"]
    return run_peer(root, python, "autogluon_peer.py", *csv_paths.values(), checkpoint, time_limit)


def find_trained_workspace(directory: Path) -> Path:
    return next(directory / name for name in CRISISFLOW_VARIANTS if (directory / name).exists())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kaggle", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("methods", nargs="*", default=[*CRISISFLOW_VARIANTS, "trainer"])
    parser.add_argument("--autogluon", metavar="PYTHON")
    options = parser.parse_args()
    directory = options.directory.resolve()
    methods = [*options.methods, "autogluon"] if options.autogluon else options.methods
    for method in methods:
        if method in CRISISFLOW_VARIANTS:
            run_options = CRISISFLOW_VARIANTS[method]
            metrics = run_crisisflow(options.kaggle.resolve(), directory / method, run_options)
        elif method in TRAINER_MODES:
            root = find_trained_workspace(directory)
            metrics = run_peer(root, sys.executable, "trainer_peer.py", TRAINER_MODES[method])
        else:
            root = find_trained_workspace(directory)
            one_epoch_seconds = read_json(directory / "one-epoch.json")["seconds"]
            time_limit = round(AUTOGLUON_TIME_FACTOR * one_epoch_seconds)
            metrics = run_autogluon(root, options.autogluon, time_limit)
        write_json(directory / f"{method}.json", metrics)
        print(method, {name: round(value, 4) for name, value in metrics.items()}, flush=True)


if __name__ == "__main__":
    main()
