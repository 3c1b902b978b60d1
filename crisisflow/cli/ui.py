"""The `ui` command, which serves MLflow's UI for a workspace."""

import os
import sys
from typing import Annotated

from typer import Option

from crisisflow.console import log


def serve_mlflow_ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 5000,
) -> None:
    """Serve the MLflow UI for the workspace's runs and models, on loopback only."""
    from crisisflow.registry.client import MlflowRegistry

    registry = MlflowRegistry.open_existing()
    # The root of the UI is a home page about language models, which lists no run.
    runs_path = f"/#/experiments/{registry.experiment_id}/runs?workflowType=machine_learning"
    if registry.server and registry.server.startswith("http"):
        log.info("The runs are at %s on the server that MLFLOW_TRACKING_URI names.", runs_path)
        return
    log.info("MLflow is starting. Stop it with Ctrl-C.")
    log.info("The training runs are at http://127.0.0.1:%d%s", port, runs_path)
    options = [
        "--no-serve-artifacts",
        "--host=127.0.0.1",
        f"--port={port}",
        "--workers=1",
        "--uvicorn-opts=--log-level=warning",
    ]
    command = [sys.executable, "-P", "-m", "mlflow", "server", *options]
    variables = {
        "MLFLOW_BACKEND_STORE_URI": registry.uri,  # as an argument, `ps` would show its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    os.execve(sys.executable, command, os.environ | variables)
