"""Send failure, drift and request alerts to a webhook.

The URL is a secret, so it comes from the environment: Prefect displays a flow's parameters.
"""

import html
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import requests
from prefect.runtime import flow_run
from prefect.states import State

from crisisflow.console import log
from crisisflow.environment import WEBHOOK_VARIABLE
from crisisflow.errors.redaction import redact_secrets
from crisisflow.files import hash_values, write_json
from crisisflow.paths import STATE_DIRECTORY
from flows.lifecycle import BusyError

if TYPE_CHECKING:
    from crisisflow.serving.request_queue import RequestQueue

_TIMEOUT_SECONDS = 10
# Without a cooldown, a flow that runs every minute would repeat its alert every minute.
_ALERT_COOLDOWN_SECONDS = 3600


def report_failure(flow: Any, flow_run: Any, state: State[Any]) -> None:
    """Send an alert for a failed or crashed `flow_run`. This is a Prefect state change hook."""
    exception = None if state.is_crashed() else getattr(state.data, "result", state.data)
    error = exception or state.message
    if isinstance(error, BusyError) or not os.environ.get(WEBHOOK_VARIABLE):
        return
    root = Path(flow_run.parameters["root"])
    text = redact_secrets(f"{flow.name} failed in {root}: {error}")
    marker_file = root / STATE_DIRECTORY / "alerts" / hash_values(text)
    with suppress(OSError):
        if time.time() - marker_file.stat().st_mtime < _ALERT_COOLDOWN_SECONDS:
            return
    if send_alert("failure", text, run=str(flow_run.id)):
        with suppress(OSError):  # the reported failure may be a full disk
            write_json(marker_file, text)


def send_alert(event: str, text: str, **details: Any) -> bool:
    """Post an alert, and return whether it was delivered. A failed request is only logged."""
    url = os.environ.get(WEBHOOK_VARIABLE)
    if not url:
        return False
    # Chat tools parse <...> in `text` as a link or a channel-wide mention.
    escaped_text = html.escape(redact_secrets(text), quote=False)
    payload = {"text": escaped_text, "event": event, "run": flow_run.id} | details
    try:
        response = requests.post(url, json=payload, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.RequestException as error:
        log.warning("Cannot send the %s alert to the webhook: %s", event, type(error).__name__)
        return False
    if response.request.method != "POST":  # after status 301, 302 or 303, the body is dropped
        log.warning("Cannot send the %s alert: the webhook redirects. Use its final URL.", event)
        return False
    return True


def send_request_alerts(queue: RequestQueue) -> int:
    """Send the unsent requests of `queue`, and return the count of those that remain."""
    unsent_count = queue.send_requests(
        lambda text, items: send_alert("requests", text, requests=items)
    )
    if unsent_count:
        log.warning("Urgent requests that wait for the next run: %d.", unsent_count)
    return unsent_count
