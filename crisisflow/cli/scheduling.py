"""The `schedule` and `inbox` commands, for unattended training and scoring."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crisisflow.cli.options import (
    DaskOption,
    EncodingOption,
    IdColumnOption,
    LocateOption,
    ModelOption,
    ModelsArgument,
    ProbabilitiesOption,
    TextColumnOption,
    TimeColumnOption,
)
from crisisflow.cli.training import SetOption, preview_params
from crisisflow.environment import WEBHOOK_VARIABLE
from crisisflow.errors import CrisisflowError
from crisisflow.paths import find_workspace
from crisisflow.vcs import validate_training_platform

OutboxOption = Annotated[
    Path | None,
    Option(
        "--output",
        metavar="DIR",
        help="The output directory. The default is `scored` in the inbox.",
    ),
]
WebhookOption = Annotated[
    str | None,
    Option(metavar="URL", envvar=WEBHOOK_VARIABLE, help="Receives the alerts."),
]
AlertUrgencyOption = Annotated[
    float | None,
    Option(
        metavar="SCORE",
        help="Send each new request with at least this urgency, from 0 to 1, to the webhook. "
        "Implies --locate.",
    ),
]


def schedule_flows(
    models: ModelsArgument = None,
    cron: Annotated[
        str | None, Option(metavar="EXPRESSION", help="The training schedule, as '0 3 * * mon'.")
    ] = None,
    timezone: Annotated[
        str, Option(metavar="ZONE", help="The time zone of the cron expressions.")
    ] = "UTC",
    assignments: SetOption = None,
    retry_after: Annotated[
        list[float],
        Option(
            metavar="SECONDS",
            min=0,
            help="The delay before retrying a transient error. Repeat it for each retry.",
        ),
    ] = [60, 600],  # noqa: B006
    webhook: WebhookOption = None,
    locate: LocateOption = False,
    alert_urgency: AlertUrgencyOption = None,
    probabilities: ProbabilitiesOption = False,
    inbox: Annotated[
        Path | None, Option(metavar="DIR", help="Also score the files that arrive here.")
    ] = None,
    outbox: OutboxOption = None,
    inbox_cron: Annotated[
        str, Option(metavar="EXPRESSION", help="The schedule for polling the inbox.")
    ] = "* * * * *",
    model: ModelOption = "triage",
    text_column: TextColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    encoding: EncodingOption = "utf-8",
    dask: DaskOption = None,
    port: Annotated[
        int,
        Option(min=1, max=65535, help="The Prefect server's port, unless PREFECT_API_URL is set."),
    ] = 4200,
) -> None:
    """Train on a schedule, score the files that arrive in a directory, or both."""
    from crisisflow.config.pipeline import validate_workspace_version
    from crisisflow.registry.resolution import resolve_model

    if cron:
        validate_training_platform()
    root = find_workspace()
    validate_workspace_version(root)
    if not (cron or inbox):
        raise CrisisflowError("pass --cron to train on a schedule, --inbox to score files, or both")
    if not inbox and (locate or probabilities or alert_urgency is not None):
        raise CrisisflowError(
            "--locate, --probabilities and --alert-urgency apply to an inbox, so pass --inbox"
        )
    if assignments and not cron:
        raise CrisisflowError("--set applies to scheduled training, so pass --cron")
    params = preview_params(root, assignments or [])
    params.resolve_model_names(models or [])  # raises for an unknown name
    _configure_webhook(webhook)
    _validate_alert_urgency(alert_urgency, webhook)

    from flows.deployments import ScheduledFlow, parse_cron_schedule, serve_flows
    from flows.inbox import scoring_flow
    from flows.training import training_flow

    scheduled_flows = []
    if cron:
        training_parameters = {
            "models": models or [],
            "retry_seconds": retry_after,
            "dask": dask,
            "overrides": assignments or [],
        }
        schedule = parse_cron_schedule(cron, timezone)
        scheduled_flows.append(ScheduledFlow(training_flow, schedule, training_parameters))
    if inbox:
        # A model that this workspace trains does not have to be registered yet.
        if model.partition("@")[0] not in [*params.models, *params.distilled]:
            model_reference = resolve_model(model)
            if model_reference.is_exported:
                model = model_reference.pinned_name
        inbox, outbox = _resolve_inbox_directories(inbox, outbox)
        scoring_parameters = {
            "inbox": inbox,
            "outbox": outbox,
            "model": model,
            "dask": dask,
            "text_column": text_column,
            "encoding": encoding,
            "id_column": id_column,
            "time_column": time_column,
            "locate": locate,
            "alert_urgency": alert_urgency,
            "probabilities": probabilities,
        }
        schedule = parse_cron_schedule(inbox_cron, timezone)
        scheduled_flows.append(ScheduledFlow(scoring_flow, schedule, scoring_parameters))
    serve_flows(root, scheduled_flows, port)


def score_inbox(
    inbox: Annotated[Path, Argument(metavar="DIR", help="The directory of input files.")],
    outbox: OutboxOption = None,
    model: ModelOption = "triage",
    text_column: TextColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    encoding: EncodingOption = "utf-8",
    webhook: WebhookOption = None,
    locate: LocateOption = False,
    alert_urgency: AlertUrgencyOption = None,
    probabilities: ProbabilitiesOption = False,
    dask: DaskOption = None,
) -> None:
    """Score each file in a directory that has not been scored yet, and report drift."""
    root = find_workspace()
    inbox, outbox = _resolve_inbox_directories(inbox, outbox)
    _configure_webhook(webhook)
    _validate_alert_urgency(alert_urgency, webhook)

    from flows.inbox import scoring_flow
    from flows.server import ensure_prefect_server

    ensure_prefect_server()
    scoring_flow(
        root,
        inbox,
        outbox,
        model,
        dask,
        text_column,
        encoding,
        id_column,
        time_column,
        locate,
        alert_urgency,
        probabilities,
    )


def _resolve_inbox_directories(inbox: Path, outbox: Path | None) -> tuple[Path, Path]:
    """Return the absolute paths of `inbox` and `outbox`, after validating them."""
    from crisisflow.serving.inbox import Inbox

    input_directory = inbox.resolve()
    output_directory = (outbox or inbox / "scored").resolve()
    Inbox(input_directory, output_directory)  # raises before a Prefect server is started
    return input_directory, output_directory


def _validate_alert_urgency(alert_urgency: float | None, webhook: str | None) -> None:
    if alert_urgency is None:
        return
    if not 0 <= alert_urgency <= 1:
        raise CrisisflowError(f"--alert-urgency must be from 0 to 1, but is {alert_urgency}")
    if not webhook:
        raise CrisisflowError(f"--alert-urgency needs --webhook or {WEBHOOK_VARIABLE}")


def _configure_webhook(url: str | None) -> None:
    if url and not url.startswith(("http://", "https://")):
        raise CrisisflowError("the webhook must start with http:// or https://")
    os.environ[WEBHOOK_VARIABLE] = url or ""
