"""Read, validate and edit `params.yaml`. Edits preserve its comments."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from crisisflow.config.consistency import validate_consistency
from crisisflow.config.defaults import fill_defaults, fill_model_defaults
from crisisflow.config.schema import Params, SharedConfig
from crisisflow.config.validation_errors import format_validation_error
from crisisflow.console import log
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.files import write_atomically

RawConfig = dict[str, Any]
_MULTI_TASK = "multi_task"  # a flag of a model, and the section of overrides for those models
_CORE_TEACHER_TARGETS = ("relevance", "hazard", "need")


def read_params(path: Path) -> Params:
    return parse_params(read_raw_config(path))


def read_raw_config(path: Path) -> RawConfig:
    raw_config = _parse_yaml(path.read_bytes(), str(path))
    if not isinstance(raw_config, dict):
        raise CrisisflowError(f"{path} is empty or is not a YAML mapping")
    return raw_config


def write_raw_config(path: Path, raw_config: RawConfig) -> None:
    """Validate `raw_config`, then write it to `path`."""
    parse_params(raw_config)
    dump_raw_config(path, raw_config)


def dump_raw_config(path: Path, raw_config: RawConfig) -> None:
    """Write `raw_config` to `path` atomically, with its comments and without validation."""
    with write_atomically(path) as temporary_path:
        _create_yaml().dump(raw_config, temporary_path)


def parse_params(raw_config: RawConfig) -> Params:
    """Validate `raw_config`. Each model inherits the top-level values that it does not override."""
    raw_config = fill_defaults(raw_config)
    shared = {key: value for key, value in raw_config.items() if key in SharedConfig.model_fields}
    models = raw_config.get("models")
    if isinstance(models, dict):
        multi_task = merge_configs(shared, raw_config.get(_MULTI_TASK) or shared)
        models = {
            name: merge_configs(multi_task if _is_multi_task(overrides) else shared, overrides)
            for name, overrides in models.items()
        }
        for model in models.values():
            fill_model_defaults(model)
    expanded_config = {**raw_config, "models": models}
    try:
        params = Params.model_validate(expanded_config)
    except ValidationError as error:
        message = format_validation_error(error, expanded_config)
        raise CrisisflowError(f"params.yaml: {message}") from None
    validate_consistency(params)
    return params


def _is_multi_task(model: Any) -> bool:
    return isinstance(model, Mapping) and model.get(_MULTI_TASK) is True


def merge_configs(base: Any, overrides: Any) -> Any:
    """Merge `overrides` recursively into a copy of `base`. An empty mapping clears its key."""
    if not (isinstance(base, dict) and isinstance(overrides, Mapping) and overrides):
        return deepcopy(overrides)
    merged = deepcopy(base)
    for key, value in overrides.items():
        merged[key] = merge_configs(base.get(key), value)
    return merged


def apply_recipe(raw_config: RawConfig, recipe: RawConfig) -> RawConfig:
    """Merge `recipe` into a copy of `raw_config`, except that its `models` replace the old ones.

    That also clears the overrides in `multi_task`, and drops the teachers that are no longer
    models. If one of those is for a target in `_CORE_TEACHER_TARGETS`, `distilled` is cleared,
    unless `recipe` sets it.
    """
    base = raw_config
    if "models" in recipe:
        base = merge_configs(raw_config, {"models": {}, _MULTI_TASK: {}})
        teacher_maps = [distilled["teachers"] for distilled in base["distilled"].values()]
        for teachers in teacher_maps:
            for target, name in list(teachers.items()):
                if name in (recipe["models"] or ()):
                    continue
                del teachers[target]
                if target in _CORE_TEACHER_TARGETS and "distilled" not in recipe:
                    base["distilled"] = {}
    merged: RawConfig = merge_configs(base, recipe)
    return merged


def apply_assignments(raw_config: RawConfig, assignments: Iterable[str]) -> RawConfig:
    """Return `raw_config` with each `dotted.key=value` applied. The value is parsed as YAML."""
    known_models = list(raw_config.get("models") or ())
    for assignment in assignments:
        key, overrides = parse_assignment(assignment)
        key_path = key.split(".")
        for name in known_models:
            if _has_key_path(raw_config, ["models", name, *key_path]):
                log.info("%s is unaffected: models.%s.%s overrides that key", name, name, key)
        if _has_key_path(raw_config, [_MULTI_TASK, *key_path]):
            log.info("multi-task models are unaffected: %s.%s overrides that key", _MULTI_TASK, key)
        raw_config = merge_configs(raw_config, overrides)
    _validate_new_models(raw_config.get("models"), known_models)
    return raw_config


def parse_assignment(assignment: str) -> tuple[str, RawConfig]:
    """Return the key of `dotted.key=value`, and the nested mapping that sets it."""
    key, separator, raw_value = assignment.partition("=")
    if not (key and separator):
        raise CrisisflowError(f"--set takes KEY=VALUE, as in search.trials=4, not '{assignment}'")
    overrides = _parse_yaml(raw_value, f"--set {key}")
    for part in reversed(key.strip().split(".")):
        overrides = {part: overrides}
    return key.strip(), overrides


def _validate_new_models(models: Any, known_models: list[str]) -> None:
    """Reject a new model without a `target`, which is most likely a misspelled known model."""
    if not isinstance(models, dict):
        return
    for name, model in models.items():
        if name not in known_models and isinstance(model, dict) and "target" not in model:
            suggestion = format_suggestion(name, known_models)
            raise CrisisflowError(f"--set: unknown model '{name}'. {suggestion}")


def _has_key_path(section: Any, key_path: list[str]) -> bool:
    for key in key_path:
        if not isinstance(section, dict) or key not in section:
            return False
        section = section[key]
    return True


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse `text`. `origin` names its file or option in an error message."""
    try:
        return _create_yaml().load(text)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{origin}, line {mark.line + 1}," if mark else origin
        cause = " ".join(str(getattr(error, "problem", error)).split())
        raise CrisisflowError(f"{location} is not valid YAML: {cause}") from None


def _create_yaml() -> YAML:
    """Create a parser for YAML 1.2, which DVC reads: `2e-5` is a number and `no` is a string."""
    yaml = YAML()
    yaml.width = 100
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml
