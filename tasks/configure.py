"""Validate `params.yaml`, and write a file with the config and code hash of each stage.

Stages depend on those files, not on `params.yaml`. So a change reruns only what it affects, an
edit during a run cannot reach a running stage, and `dvc.lock` holds no path of the installation.
"""

from pathlib import Path

from pydantic import BaseModel

from crisisflow.config.distillation_stages import build_distillation_stage_configs
from crisisflow.config.loading import read_params
from crisisflow.config.pinning import list_checkpoints, replace_checkpoints
from crisisflow.config.schema import Params
from crisisflow.config.stages import (
    build_model_stage_configs,
    build_shared_stage_configs,
)
from crisisflow.evaluation.must_catch import read_must_catch
from crisisflow.files import write_json
from crisisflow.paths import (
    CHECKPOINT_LOCK,
    CHECKPOINT_LOCK_SNAPSHOT,
    MUST_CATCH_SNAPSHOT,
    PARAMS_FILE,
    PARAMS_SNAPSHOT,
    list_sources,
)
from crisisflow.revisions import CheckpointLock
from tasks._code_hash import hash_import_closure
from tasks._context import Stage
from tasks._skipped import write_missing_summaries

_UNCACHED_STAGES = ("register", "release", "scratch")  # these always run, or have no code


def run(_: Stage) -> None:
    PARAMS_SNAPSHOT.write_bytes(PARAMS_FILE.read_bytes())
    params = read_params(PARAMS_SNAPSHOT)
    list_sources(Path())  # raises a clearer error than DVC does if there is no data
    pinned_checkpoints = _pin_checkpoints(params)
    for name, config in build_shared_stage_configs(params).items():
        _write_stage_config(Stage(name), config, pinned_checkpoints)
    for model_name in params.models:
        for name, config in build_model_stage_configs(params, model_name).items():
            _write_stage_config(Stage(name, model_name), config, pinned_checkpoints)
    for model_name, distilled_config in params.distilled.items():
        for name, config in build_distillation_stage_configs(params, distilled_config).items():
            _write_stage_config(Stage(name, model_name), config, pinned_checkpoints)
    _snapshot_must_catch_lists(params)
    write_missing_summaries(Path(), [*params.models, *params.distilled])


def _snapshot_must_catch_lists(params: Params) -> None:
    """Parse the must-catch lists now, so that an invalid one fails the run before training."""
    files = {section.promotion.must_catch for section in (params, *params.models.values())}
    posts_by_file = {
        file: read_must_catch(Path(file), params.targets, params.multi_label)
        for file in sorted(filter(None, files))
    }
    write_json(MUST_CATCH_SNAPSHOT, posts_by_file)


def _pin_checkpoints(params: Params) -> dict[str, str]:
    """Map each pretrained checkpoint in `params` to its `NAME@REVISION`."""
    lock = CheckpointLock(CHECKPOINT_LOCK)
    checkpoints = dict(list_checkpoints(params))
    pinned_checkpoints = {
        name: lock.pin_checkpoint(name, is_timm) for name, is_timm in checkpoints.items()
    }
    write_json(CHECKPOINT_LOCK_SNAPSHOT, lock.pins)
    return pinned_checkpoints


def _write_stage_config(
    stage: Stage, config: BaseModel, pinned_checkpoints: dict[str, str]
) -> None:
    values = replace_checkpoints(config.model_dump(mode="json"), pinned_checkpoints)
    code_hash = "" if stage.name in _UNCACHED_STAGES else hash_import_closure(f"tasks.{stage.name}")
    write_json(stage.config_file, {"code": code_hash, "settings": values})
