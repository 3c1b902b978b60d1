"""Detect from MLflow's tags that a model is registered. This imports neither MLflow nor pandas."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crisisflow.evaluation.decision import DECISION_FILE, REVIEW_FILES
from crisisflow.files import hash_files, hash_values, list_files, read_json
from crisisflow.registry.resolution import CHAMPION
from crisisflow.registry.sqlite import prepare_idle_registry

DIGEST_TAG = "crisisflow.digest"
RULES_TAG = "crisisflow.rules"
DECISION_TAG = "crisisflow.verdict"


@dataclass(frozen=True)
class Fingerprint:
    """The values of `DIGEST_TAG` and `RULES_TAG` on a version that is up to date.

    `rules_digest` covers everything that the promotion decision depends on, except the models.
    """

    content_digest: str
    rules_digest: str


def compute_content_digest(model_directory: Path, metrics: Mapping[str, Any]) -> str:
    return hash_values(hash_files(list_files(model_directory), model_directory), metrics)


def compute_comparison_digest(comparison_directory: Path) -> str:
    return hash_files([comparison_directory / "table.csv"], comparison_directory)


def is_already_registered(name: str, fingerprint: Fingerprint, report_directory: Path) -> bool:
    """Return whether a version has `fingerprint`, and its files in `report_directory` are current.

    Return False if only MLflow's client can tell. The caller holds the registry lock.
    """
    registry = prepare_idle_registry(Path())
    if not registry or not all((report_directory / file).exists() for file in REVIEW_FILES):
        return False
    decision = read_json(report_directory / DECISION_FILE)
    tags = registry.get_tags(name, decision["version"])
    return (
        tags.get(DIGEST_TAG) == fingerprint.content_digest
        and tags.get(RULES_TAG) == fingerprint.rules_digest
        and decision.get("champion_now", "") == registry.get_aliases(name).get(CHAMPION)
    )
