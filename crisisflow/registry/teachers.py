"""Look up whether the teachers of a distilled model are the champions of their models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from crisisflow.evaluation.decision import DECISION_FILE, PromotionDecision
from crisisflow.files import read_json
from crisisflow.paths import ModelPaths
from crisisflow.registry.fingerprint import DECISION_TAG, DIGEST_TAG, compute_content_digest
from crisisflow.registry.resolution import CHAMPION, open_registry
from crisisflow.registry.sqlite import has_registry

# By the value of `DECISION_TAG`, why a teacher's version is not the champion.
_NOT_CHAMPION_REASONS = {
    "held back": "was held back",
    "waiting": "is not promoted",
    "promoted": "was rolled back or replaced",
}


class TeacherState(TypedDict):
    """The version of each registered teacher, and the names of those that are champions.

    The keys are part of the stored rules digest.
    """

    teachers: dict[str, int]
    promoted: tuple[str, ...]


def read_teacher_state(teacher_names: Sequence[str]) -> TeacherState:
    if not has_registry(Path()):
        return TeacherState(teachers={}, promoted=())
    registry = open_registry(Path())
    registered_names = registry.list_model_names()
    versions = {}
    for name in teacher_names:
        decision_path = ModelPaths(name).report_directory / DECISION_FILE
        if name in registered_names and decision_path.exists():
            versions[name] = int(read_json(decision_path)["version"])
    promoted_names = tuple(
        name
        for name, version in versions.items()
        if registry.get_aliases(name).get(CHAMPION) == str(version)
    )
    return TeacherState(teachers=versions, promoted=promoted_names)


def find_teacher_errors(
    teacher_names: Sequence[str], state: TeacherState, *, allow_unimproved: bool
) -> tuple[str, ...]:
    """Return a message for each teacher whose files are not those of its model's champion.

    With `allow_unimproved`, a teacher that is no worse than its champion gets no message.
    """
    errors = []
    for name in teacher_names:
        paths = ModelPaths(name)
        version = state["teachers"].get(name)
        tags = open_registry(Path()).get_tags(name, str(version)) if version else {}
        digest = compute_content_digest(paths.model_directory, read_json(paths.metrics_file))
        # `dvc repro release@NAME` trains a teacher without running its `register` stage.
        if tags.get(DIGEST_TAG) != digest:
            errors.append(f"{name} is not registered as trained")
        elif name not in state["promoted"]:
            decision = PromotionDecision.model_validate(
                read_json(paths.report_directory / DECISION_FILE)
            )
            if not (allow_unimproved and decision.is_only_unimproved):
                reason = _NOT_CHAMPION_REASONS[tags.get(DECISION_TAG, "waiting")]
                errors.append(f"{name}@{version} {reason}")
    return tuple(errors)
