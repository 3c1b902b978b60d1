"""Log a model, create its version, evaluate it and move the alias. Each step is idempotent."""

from functools import cache, partial
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from crisisflow.console import log
from crisisflow.errors import CrisisflowError, TransientError
from crisisflow.evaluation.decision import (
    CARD_FILE,
    DECISION_FILE,
    REPORT_FILE,
    REVIEW_FILES,
    PromotionDecision,
)
from crisisflow.evaluation.promotion import evaluate_promotion
from crisisflow.evaluation.report import render_report
from crisisflow.files import read_json, write_json
from crisisflow.inference.loading import ModelReference
from crisisflow.registry.aliases import clear_challenger, get_history, promote_version
from crisisflow.registry.changes import find_changes
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.fingerprint import DECISION_TAG, DIGEST_TAG, RULES_TAG
from crisisflow.registry.history import AUTOMATIC_USER
from crisisflow.registry.request import RegistrationRequest
from crisisflow.registry.resolution import CHALLENGER, CHAMPION, resolve_model
from crisisflow.registry.tracking import close_interrupted_runs, log_training

_MAX_DESCRIPTION_LENGTH = 5000  # MLflow's limit for a model version


def register_model(request: RegistrationRequest) -> None:
    """Register the model of `request` in the current workspace's registry, unless it is there.

    A version is evaluated once. The challenger is evaluated again if the promotion rules change.
    """
    registry = MlflowRegistry(Path())
    name = request.candidate.name
    close_interrupted_runs(registry)
    model_version = _get_or_create_version(registry, request)
    version = str(model_version.version)
    run_id = str(model_version.run_id)

    # `RULES_TAG` is written last, so a version without it was interrupted.
    stored_rules_digest = model_version.tags.get(RULES_TAG)
    rules_changed = stored_rules_digest != request.fingerprint.rules_digest
    aliases = registry.get_aliases(name)
    is_pending = not stored_rules_digest or (rules_changed and aliases.get(CHALLENGER) == version)
    if DECISION_TAG not in model_version.tags or (is_pending and aliases.get(CHAMPION) != version):
        decision = _evaluate_version(registry, request, version, aliases.get(CHAMPION))
        _publish_decision(registry, request, decision, run_id)
        _apply_decision(registry, decision, aliases.get(CHAMPION))
    else:
        for file_name in REVIEW_FILES:
            registry.client.download_artifacts(run_id, file_name, str(request.report_directory))
    if is_pending:
        clear_challenger(registry, name)
    if rules_changed:
        rules_digest = request.fingerprint.rules_digest
        registry.client.set_model_version_tag(name, version, RULES_TAG, rules_digest)

    decision_path = request.report_directory / DECISION_FILE
    champion_version = registry.get_aliases(name).get(CHAMPION)
    write_json(decision_path, read_json(decision_path) | {"champion_now": champion_version})


def _get_or_create_version(registry: MlflowRegistry, request: RegistrationRequest) -> ModelVersion:
    name = request.candidate.name
    content_digest = request.fingerprint.content_digest
    for model_version in registry.list_versions(name):
        if model_version.tags.get(DIGEST_TAG) == content_digest:
            log.info("version %s already holds this model", model_version.version)
            return model_version
    run_id, model_id = log_training(registry, request)
    return registry.add_version(name, run_id, model_id, {DIGEST_TAG: content_digest})


def _evaluate_version(
    registry: MlflowRegistry,
    request: RegistrationRequest,
    version: str,
    champion_version: str | None,
) -> PromotionDecision:
    """Make `version` the challenger, and run the promotion checks on it."""
    name = request.candidate.name
    registry.client.set_registered_model_alias(name, CHALLENGER, version)
    champion = None
    if champion_version not in (None, version):
        champion = resolve_model(f"{name}@{champion_version}")
    rolled_back = [
        ModelReference(name, other, cache(partial(_download_rolled_back, registry, name, other)))
        for other in get_history(registry, name).rolled_back
        if other != version  # a crash during its own promotion looks like a rollback
    ]
    return evaluate_promotion(
        request.candidate,
        version,
        champion,
        request.promotion_config,
        request.must_catch_posts,
        rolled_back,
    )


def _download_rolled_back(registry: MlflowRegistry, name: str, version: str) -> Path:
    if int(version) not in registry.list_version_numbers(name):
        raise CrisisflowError(
            f"version {version} was deleted, so it cannot be compared. Use `crisisflow promote`"
        )
    return resolve_model(f"{name}@{version}").get_directory()


def _publish_decision(
    registry: MlflowRegistry, request: RegistrationRequest, decision: PromotionDecision, run_id: str
) -> None:
    """Write the report and `decision` to the report directory, and attach both to the run."""
    client = registry.client
    directory = request.report_directory
    if client.get_run(run_id).info.lifecycle_stage == "deleted":
        client.restore_run(run_id)  # MLflow cannot log to a run that was deleted in its UI

    changes = find_changes(registry, decision)
    report = render_report(request.candidate, decision, request.provenance, changes)
    (directory / REPORT_FILE).write_text(report, encoding="utf-8")
    write_json(directory / DECISION_FILE, {"outcome": decision.outcome, **decision.model_dump()})
    client.download_artifacts(run_id, CARD_FILE, str(directory))
    for file_name in (REPORT_FILE, DECISION_FILE):
        client.log_artifact(run_id, str(directory / file_name))

    note = "\n\n".join([*decision.format_lines(), f"See {REPORT_FILE} under Artifacts."])
    client.update_run(run_id, name=f"{decision.model}@{decision.version}")
    client.set_tag(run_id, "mlflow.note.content", f"{decision.model} {note}")
    client.set_tag(run_id, DECISION_TAG, decision.outcome)
    client.set_model_version_tag(decision.model, decision.version, DECISION_TAG, decision.outcome)
    model_card = (directory / CARD_FILE).read_text(encoding="utf-8")
    client.update_model_version(
        decision.model, decision.version, model_card[:_MAX_DESCRIPTION_LENGTH]
    )


def _apply_decision(
    registry: MlflowRegistry, decision: PromotionDecision, champion_version: str | None
) -> None:
    """Promote the version if it passed, provided that `champion_version` is still the champion."""
    name = decision.model
    version = decision.version
    if registry.get_aliases(name).get(CHAMPION) != champion_version:
        raise TransientError(f"{name}'s champion changed while version {version} was evaluated")
    if champion_version == version:
        return  # a user promoted it after a crash had left it unevaluated
    if decision.outcome == "promoted":
        reason = "it passed every check" if champion_version else "it is the first version"
        promote_version(registry, name, version, AUTOMATIC_USER, reason)
    else:
        log.info("version %s is %s@%s", version, name, CHALLENGER)
