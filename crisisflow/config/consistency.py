"""Validate the constraints that span several sections of `params.yaml`."""

from crisisflow.config.architectures import get_input_fields
from crisisflow.config.base import NEGATIVE_CLASS_PREFIX
from crisisflow.config.columns import RESERVED_COLUMNS
from crisisflow.config.defaults import list_default_targets
from crisisflow.config.distillation import DistillationConfig
from crisisflow.config.schema import ModelConfig, Params
from crisisflow.errors import CrisisflowError, format_suggestion

# A model's reports go to reports/NAME, beside these directories.
_RESERVED_MODEL_NAMES = {"cleaning", "comparison", "validation"}
# A distilled target is a column beside these, in the transfer set or in the model's output.
_RESERVED_DISTILLED_TARGETS = {
    "clean", "fold", "group", "masked", "own", "photos", "role", "source", "urgency", "wording",
}  # fmt: skip


def validate_consistency(params: Params) -> None:
    """Raise `CrisisflowError` for a name in `params` that is reserved, duplicated or undefined."""
    _validate_model_names(params)
    _validate_targets(params)
    _validate_cascades(params)
    for name, model in params.models.items():
        _validate_model_targets(f"models.{name}", model, params)
    for name, distilled in params.distilled.items():
        _validate_teachers(f"distilled.{name}", distilled, params)


def _create_error(key: str, message: str) -> CrisisflowError:
    return CrisisflowError(f"params.yaml: {key}: {message}")


def _validate_model_names(params: Params) -> None:
    for section, names in (("models", params.models), ("distilled", params.distilled)):
        for name in names:
            if name in _RESERVED_MODEL_NAMES:
                raise _create_error(
                    f"{section}.{name}", f"reports/{name} is reserved. Choose another name"
                )
    for name in params.distilled:
        if name in params.models:
            raise _create_error(
                f"distilled.{name}", f"models.{name} has the same name. Choose another name"
            )


def _validate_targets(params: Params) -> None:
    for target in params.multi_label:
        if target not in params.targets:
            suggestion = format_suggestion(target, params.targets)
            raise _create_error("multi_label", f"unknown target '{target}'. {suggestion}")
    for target, classes in params.targets.items():
        key = f"targets.{target}"
        if target in RESERVED_COLUMNS:
            raise _create_error(key, f"'{target}' is a reserved column name. Choose another name")
        # Labels are matched with `-` and `_` as one character.
        normalized_classes = [name.replace("-", "_") for name in classes]
        for name in normalized_classes:
            if normalized_classes.count(name) > 1:
                raise _create_error(key, f"duplicate class '{name}'")


def _validate_cascades(params: Params) -> None:
    for name, cascade in params.cascades.items():
        for model_name in cascade.models:
            if model_name not in params.models:
                suggestion = format_suggestion(model_name, params.models)
                raise _create_error(
                    f"cascades.{name}", f"unknown model '{model_name}'. {suggestion}"
                )


def _validate_model_targets(key: str, model: ModelConfig, params: Params) -> None:
    for target in (model.target, *model.labels_from):
        if target not in params.targets:
            suggestion = format_suggestion(target, params.targets)
            raise _create_error(key, f"unknown target '{target}'. {suggestion}")
    label_targets = model.labels_from or [model.target]
    known_labels = {label for target in label_targets for label in params.targets[target]}
    for label in model.relabel:
        if label not in known_labels:
            suggestion = format_suggestion(label, known_labels)
            raise _create_error(f"{key}.relabel", f"unknown class '{label}'. {suggestion}")
    class_count = len(params.targets[model.target])
    if model.vote.rule == "or" and class_count > 2:
        raise _create_error(
            key,
            f"vote.rule `or` needs a two-class target, but '{model.target}' has "
            f"{class_count} classes",
        )


def _validate_teachers(key: str, distilled: DistillationConfig, params: Params) -> None:
    for target, teacher_name in distilled.teachers.items():
        teacher_key = f"{key}.teachers.{target}"
        if target in _RESERVED_DISTILLED_TARGETS:
            raise _create_error(
                teacher_key, f"'{target}' is a reserved column name. Rename the target"
            )
        teacher = params.models.get(teacher_name)
        if teacher is None:
            suggestion = format_suggestion(teacher_name, params.models)
            raise _create_error(
                teacher_key,
                f"unknown model '{teacher_name}'. {suggestion} "
                "Remove this teacher or, to disable distillation, set `distilled: {}`",
            )
        input_fields = get_input_fields(teacher.member_configs.values())
        if teacher.target != target or "photos" in input_fields:
            raise _create_error(
                teacher_key, f"'{teacher_name}' must be a text model with target '{target}'"
            )
        if target in ("relevance", "request", "priority") and target in params.multi_label:
            raise _create_error(teacher_key, f"'{target}' cannot be a multi-label target")
        classes = params.targets[target]
        is_negative = [name.startswith(NEGATIVE_CLASS_PREFIX) for name in classes]
        if target in ("relevance", "request") and is_negative != [False, True]:
            raise _create_error(
                key,
                f"targets.{target} must be one positive class, then one class that starts with "
                f"`{NEGATIVE_CLASS_PREFIX}`, but is {classes}",
            )
    # These keys may name the template's targets, which an older workspace does not define.
    known_targets = {*params.targets, *list_default_targets()}
    for section, targets in (
        ("macro_f1", distilled.macro_f1),
        ("student.label_share", distilled.student.label_share),
    ):
        for target in targets:
            if target not in known_targets:
                suggestion = format_suggestion(target, known_targets)
                raise _create_error(f"{key}.{section}", f"unknown target '{target}'. {suggestion}")
