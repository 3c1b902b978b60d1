"""Read a workspace's version from `dvc.yaml`, and merge the bundled stages into that file."""

from copy import deepcopy
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from crisisflow.config.defaults import TEMPLATE_DIRECTORY
from crisisflow.config.loading import RawConfig, read_raw_config
from crisisflow.errors import CrisisflowError
from crisisflow.paths import PIPELINE_FILE

UNVERSIONED = 0
_STAGE_COMMAND = " -m tasks "
_MANAGED_PATHS = ("build/", "models/", "reports/", "data/raw")


@cache
def load_pipeline_template() -> RawConfig:
    return read_raw_config(TEMPLATE_DIRECTORY / PIPELINE_FILE)


def get_workspace_version(pipeline: RawConfig) -> int:
    try:
        return int(pipeline["stages"]["configure"]["meta"]["workspace_version"])
    except KeyError, TypeError, ValueError:
        return UNVERSIONED


def get_supported_version() -> int:
    return get_workspace_version(load_pipeline_template())


def validate_workspace_version(root: Path) -> int:
    """Return the version of the workspace in `root`. Raise if a newer crisisflow wrote it."""
    version = get_workspace_version(read_raw_config(root / PIPELINE_FILE))
    if version > get_supported_version():
        raise CrisisflowError(
            f"{root.resolve()} is a workspace of version {version}, and this crisisflow supports "
            f"versions up to {get_supported_version()}. Upgrade crisisflow"
        )
    return version


def merge_pipeline(path: Path) -> RawConfig:
    """Return the pipeline in `path` with the template's stages in place of its built-in stages.

    The user's stages and top-level keys are preserved, as are the `frozen` and `meta` of
    a built-in stage, and its dependencies on the user's files.
    """
    merged = read_raw_config(path)
    stages = merged.setdefault("stages", {})
    _reattach_comments(stages, path.read_text(encoding="utf-8").splitlines())
    templates = load_pipeline_template()["stages"]
    for name in list(stages):
        if name not in templates and _is_built_in(stages[name]):
            del stages[name]
    for name, template in templates.items():
        stage = deepcopy(template)
        if name in stages:
            if not _is_built_in(stages[name]):
                raise CrisisflowError(
                    f"cannot upgrade {PIPELINE_FILE}: your stage '{name}' has the name of a "
                    "built-in stage. Rename it"
                )
            _copy_user_additions(_get_definition(stages[name]), _get_definition(stage))
        stages[name] = stage
    return merged


def _reattach_comments(stages: Any, lines: list[str]) -> None:
    """Attach the comment above a user's stage to it: ruamel attaches it to the previous stage."""
    for previous_name, name in pairwise(stages):
        if _is_built_in(stages[previous_name]) and not _is_built_in(stages[name]):
            line_index, _ = stages.lc.key(name)
            lines_above = (line.strip() for line in reversed(lines[:line_index]))
            comments = list(takewhile(lambda line: not line or line.startswith("#"), lines_above))
            text = "\n".join(line.removeprefix("#").removeprefix(" ") for line in comments[::-1])
            stages.yaml_set_comment_before_after_key(name, before=text or None, indent=2)


def _get_definition(stage: Any) -> Any:
    return stage.get("do", stage)


def _is_built_in(stage: Any) -> bool:
    return isinstance(stage, dict) and _STAGE_COMMAND in str(_get_definition(stage).get("cmd"))


def _copy_user_additions(old_definition: Any, new_definition: Any) -> None:
    if "frozen" in old_definition:
        new_definition["frozen"] = old_definition["frozen"]
    for key, value in old_definition.get("meta", {}).items():
        new_definition.setdefault("meta", {}).setdefault(key, value)
    for path in old_definition.get("deps", []):
        if not path.startswith(_MANAGED_PATHS) and path not in new_definition.get("deps", []):
            new_definition.setdefault("deps", []).append(path)
