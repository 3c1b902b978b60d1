"""Environment variables, most of which libraries read at import time."""

import os

MLFLOW_URI_VARIABLE = "MLFLOW_TRACKING_URI"
WEBHOOK_VARIABLE = "CRISISFLOW_WEBHOOK"
# The flow sets these for a stage that can overlap with others. The first holds the stage's name.
CONCURRENT_STAGE_VARIABLE = "CRISISFLOW_CONCURRENT_STAGE"
NO_PROGRESS_VARIABLE = "CRISISFLOW_NO_PROGRESS"

TELEMETRY_OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}

QUIET_LOGGING = {
    "HF_HUB_VERBOSITY": "error",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # the server still receives the logs
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "TRANSFORMERS_VERBOSITY": "error",
}

# By default torch's OpenMP threads busy-wait between steps, which makes training many times
# slower when another process competes for the CPU.
LOW_SPIN_COUNT = {"GOMP_SPINCOUNT": "10000"}

# By default MLflow retries silently for four minutes when its server is down.
LOW_RETRY_COUNT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}


def disable_telemetry() -> None:
    set_environment_defaults(TELEMETRY_OPT_OUTS)


def cap_hub_timeouts() -> None:
    """Cap the Hugging Face client's timeouts at 2**31 ms, above which it raises OverflowError."""
    max_seconds = 2**31 // 1000
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        seconds = os.environ.get(name, "")
        if seconds.isdecimal():
            os.environ[name] = str(min(int(seconds), max_seconds))


def set_environment_defaults(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)
