"""The scoring flow: score each new file in an inbox directory once, and check it for drift."""

from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from crisisflow.config.columns import FieldPaths
from crisisflow.console import log
from crisisflow.errors import CrisisflowError, TransientError
from crisisflow.registry.resolution import resolve_model
from crisisflow.serving.inbox import Inbox, InboxScorer, ScoringRecord
from flows.alerts import report_failure, send_alert, send_request_alerts
from flows.arguments import ProcessLocal
from flows.lifecycle import manage_flow_run
from flows.summary import publish_summary


@flow(name="crisisflow-scoring", on_failure=[report_failure], on_crashed=[report_failure])
def scoring_flow(
    root: Path,
    inbox: Path,
    outbox: Path,
    model: str = "triage",
    dask: str | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    id_column: str | None = None,
    time_column: str | None = None,
    locate: bool = False,
    alert_urgency: float | None = None,
    probabilities: bool = False,
) -> None:
    """Score the new files in `inbox` into `outbox`. Relative paths are resolved against `root`.

    An unreadable file fails this run, after the other files are scored. Later runs skip it.
    New requests with an urgency of at least `alert_urgency` are located, and sent to the webhook.
    """
    file_queue = Inbox(root / inbox, root / outbox)
    with manage_flow_run(file_queue.lock_path, f"another run is writing to {outbox}"):
        sends_requests = alert_urgency is not None
        # After a failure or at the message limit, the remaining requests wait for the next run.
        can_send = sends_requests and not send_request_alerts(file_queue.request_queue)
        pending_files = file_queue.list_pending_files()
        if not pending_files:
            log.info("No new file has arrived.")
            return
        model_reference = resolve_model(model, root)
        if dask:
            from flows.dask.scoring import ClusterPredictor

        predictor = (
            ClusterPredictor(model_reference, root, dask) if dask else model_reference.load()
        )
        paths = FieldPaths(text=text_column, id=id_column, time=time_column)
        locate = locate or sends_requests
        scorer = ProcessLocal(
            InboxScorer(
                model_reference, predictor, paths, encoding, locate, alert_urgency, probabilities
            )
        )

        @task(task_run_name="{file.name!r}", cache_policy=NO_CACHE, persist_result=False)
        def score_file(file: Path) -> ScoringRecord | None:
            record = file_queue.score_file(file, scorer.value)
            if record:
                log.info("%s", record)
                if record.drift and record.drift.findings:
                    send_alert("drift", str(record), file=record.file)
            return record

        records = []
        errors = []
        for file in pending_files:
            try:
                if record := score_file(file):
                    records.append(record)
            except TransientError:
                raise  # the remaining files need the same server
            except Exception as error:
                log.error("%r was not scored, and the next run retries it.", file.name)
                errors.append(error)
            can_send = can_send and not send_request_alerts(file_queue.request_queue)

        publish_summary("scoring", f"New files: {len(records)}", list(map(str, records)))
        failed_records = [record for record in records if record.error]
        if failed_records:
            raise CrisisflowError("\n".join(map(str, failed_records)))
        if errors:
            raise errors[0]
