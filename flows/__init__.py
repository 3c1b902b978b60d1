"""Prefect flows. They only orchestrate: `dvc.yaml` defines the pipeline."""

from crisisflow.environment import LOW_RETRY_COUNT, LOW_SPIN_COUNT, set_environment_defaults
from crisisflow.errors.redaction import install_redaction

# A Prefect worker imports the flows directly, without the CLI's setup.
set_environment_defaults(
    LOW_SPIN_COUNT | LOW_RETRY_COUNT | {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
)
install_redaction()
