"""Deploy a workspace's flows with cron schedules, and run them in this process."""

from pathlib import Path
from typing import Any, NamedTuple

from prefect import Flow, serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.paths import RUN_LOCK, get_lock_owner_id
from flows.server import open_scheduling_server

_SINGLE_RUN_LIMIT = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


class ScheduledFlow(NamedTuple):
    flow: Flow[..., Any]
    schedule: CronSchedule
    parameters: dict[str, Any]  # all but `root`


def parse_cron_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("timezone",):
            message = f"'{timezone}' is not a time zone. Pass an IANA name, such as Asia/Manila"
        else:
            message = f"'{cron}' is not a cron expression. An example is '0 3 * * mon'"
        raise CrisisflowError(message) from None


def serve_flows(root: Path, scheduled_flows: list[ScheduledFlow], port: int) -> None:
    """Run `scheduled_flows` in the workspace `root` until the process is interrupted."""
    workspace_id = get_lock_owner_id(root / RUN_LOCK)[:6]
    root_slug = "".join(character if character.isalnum() else "-" for character in root.name)
    with open_scheduling_server(port) as ui_location:
        deployments = [
            flow.to_deployment(
                f"{root_slug}-{workspace_id}",
                schedules=[schedule],
                parameters={"root": root, **parameters},
                concurrency_limit=_SINGLE_RUN_LIMIT,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, schedule, parameters in scheduled_flows
        ]
        for flow, schedule, _ in scheduled_flows:
            log.info("%s runs at '%s', %s.", flow.name, schedule.cron, schedule.timezone)
        log.info("Follow the runs at %s. Stop with Ctrl-C.", ui_location)
        serve(*deployments, print_starting_message=False)  # type: ignore[arg-type]
