"""Write the teachers of `params.yaml` into the dependencies of the stages in `dvc.yaml`.

DVC cannot template a list of variable length. The names are literal, because DVC could not even
load a reference to a key of `teachers` that the user has removed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from crisisflow.config.loading import RawConfig, dump_raw_config, read_params, read_raw_config
from crisisflow.paths import PARAMS_FILE, PIPELINE_FILE

_TEACHER_PREFIXES = ("build/models/", "models/", "reports/")
_ALL_DISTILLED_MODELS = "${distilled}"


def update_teacher_dependencies(root: Path) -> bool:
    """Make `dvc.yaml` in `root` agree with `params.yaml`, and return whether that changed it."""
    teachers_by_student = {
        name: list(config.teachers.values())
        for name, config in read_params(root / PARAMS_FILE).distilled.items()
    }
    pipeline = read_raw_config(root / PIPELINE_FILE)
    is_changed = _set_teacher_dependencies(pipeline, teachers_by_student)
    if is_changed:
        dump_raw_config(root / PIPELINE_FILE, pipeline)
    return is_changed


def _set_teacher_dependencies(
    pipeline: RawConfig, teachers_by_student: Mapping[str, list[str]]
) -> bool:
    """Edit `pipeline` in place, and return whether it changed. Relevance teachers come first."""
    foreach: Any = _ALL_DISTILLED_MODELS
    teacher_names = next(iter(teachers_by_student.values()), [])
    if any(names != teacher_names for names in teachers_by_student.values()):
        # The students share one definition, so a shorter list repeats its first teacher.
        count = max(map(len, teachers_by_student.values()))
        foreach = {
            student: names + names[:1] * (count - len(names))
            for student, names in teachers_by_student.items()
        }
        teacher_names = [f"${{item[{index}]}}" for index in range(count)]

    is_changed = False
    for name, teacher_paths in _list_teacher_paths(teacher_names).items():
        stage = pipeline["stages"].get(name)
        if stage is None:
            continue
        old_paths = list(stage["do"]["deps"])
        paths = [path for path in old_paths if not _is_teacher_path(path)] + teacher_paths
        # Without a distilled model, `foreach` is empty and the paths are never read.
        if stage["foreach"] != foreach or (teacher_names and set(paths) != set(old_paths)):
            stage["foreach"] = foreach
            stage["do"]["deps"] = paths
            is_changed = True
    return is_changed


def _list_teacher_paths(names: Sequence[str]) -> dict[str, list[str]]:
    """Return, by stage, the outputs of the teachers `names` that it reads."""
    split_paths = [f"build/models/{name}/split/posts.parquet" for name in names]
    prediction_paths = [f"reports/{name}/predictions.parquet" for name in names]
    model_paths = [f"models/{name}" for name in names]
    return {
        "teach": split_paths + prediction_paths + model_paths,
        "ship": prediction_paths[:1] + model_paths,
    }


def _is_teacher_path(path: str) -> bool:
    return path.startswith(_TEACHER_PREFIXES) and "${key}" not in path
