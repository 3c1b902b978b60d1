"""Train and run classifiers for social-media posts in a disaster."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from crisisflow import released_imports  # noqa: F401
from crisisflow.environment import cap_hub_timeouts, disable_telemetry
from crisisflow.errors import CrisisflowError

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd

    from crisisflow.inference.base import Predictor
    from crisisflow.workspace.table_training import TrainingResult

__all__ = ["CrisisflowError", "load", "train"]

# Libraries read these environment variables at import time, so they must be set first.
disable_telemetry()
cap_hub_timeouts()


def load(model: str | Path, workspace: str | Path | None = None) -> Predictor:
    """Load a registered model: `NAME` (its champion), `NAME@ALIAS`, `NAME@latest` or `NAME@3`.

    The registry is taken from MLFLOW_TRACKING_URI, `workspace` or the current directory, in that
    order. `model` can also be the directory of an exported model, which needs no registry.
    """
    from crisisflow.registry.resolution import resolve_model

    return resolve_model(model, workspace).load()


def train(
    table: pd.DataFrame | str | Path,
    target: str,
    *,
    workspace: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    recipe: str | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    time_column: str | None = None,
    event_column: str | None = None,
    image_column: str | None = None,
    image_folder: str | Path | None = None,
    encoding: str = "utf-8",
) -> TrainingResult:
    """Train a model for the column `target` of `table`, and return it with its metrics.

    This is `crisisflow init WORKSPACE --from TABLE --target TARGET`, then `crisisflow run`. The
    default `workspace` is `crisisflow-TARGET` in the current directory. `overrides` maps dotted
    keys of `params.yaml` to values, as in `{"search.trials": 4}`.

    Another call replaces the table and the parameters, and reruns the stages that this affects.
    """
    from crisisflow.data.user_tables import ReadOptions
    from crisisflow.workspace.table_training import train_on_table

    image_directory = None if image_folder is None else Path(image_folder)
    read_options = ReadOptions(
        text_column, image_column, image_directory, encoding, id_column, time_column, event_column
    )
    return train_on_table(table, target, workspace, overrides or {}, recipe, read_options)
