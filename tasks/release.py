"""Log a distilled model in MLflow, register it if it is new, and evaluate it for promotion."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from filelock import FileLock

from crisisflow.config.distillation_stages import ReleaseStage
from crisisflow.console import log
from crisisflow.files import read_json
from crisisflow.paths import REGISTRY_LOCK, ModelPaths
from crisisflow.registry.fingerprint import is_already_registered
from crisisflow.registry.teachers import TeacherState, find_teacher_errors, read_teacher_state
from crisisflow.workspace.integrity import DISTILLED_STAGES, verify_model_files
from tasks._context import Stage
from tasks._registration import compute_fingerprint, read_provenance, register_candidate

if TYPE_CHECKING:
    import pandas as pd

    from crisisflow.evaluation.candidate import Candidate


def run(stage: Stage) -> None:
    config = stage.load_config(ReleaseStage)
    paths = stage.paths
    classes = read_json(paths.get_build_path("teach/classes.json"))
    # `classes` lacks the targets that the `teach` stage skipped.
    teacher_names = [name for target, name in config.teachers.items() if target in classes]
    with FileLock(REGISTRY_LOCK):
        teacher_state = read_teacher_state(teacher_names)
        fingerprint = compute_fingerprint(paths, config.promotion, teacher_state)
        if is_already_registered(paths.name, fingerprint, paths.report_directory):
            log.info("a version already holds this model")
        else:
            verify_model_files(paths, DISTILLED_STAGES, "ship")
            teacher_errors = find_teacher_errors(
                teacher_names, teacher_state, allow_unimproved=True
            )
            register_candidate(
                _load_candidate(paths, classes, config.teachers, teacher_state, teacher_errors),
                fingerprint,
                read_provenance(config.model_dump(mode="json"), trials={}),
                config.promotion,
            )
    # This also warns of a student that became champion before its teacher was rolled back.
    if set(teacher_names) - set(teacher_state["promoted"]):
        for error in find_teacher_errors(teacher_names, teacher_state, allow_unimproved=False):
            log.warning("%s's teacher %s", paths.name, error)


def _load_candidate(
    paths: ModelPaths,
    classes: dict[str, list[str]],
    teachers_by_target: Mapping[str, str],
    teacher_state: TeacherState,
    teacher_errors: tuple[str, ...],
) -> Candidate:
    import pandas as pd

    from crisisflow.data.protocols import TRAIN
    from crisisflow.evaluation.candidate import Candidate
    from crisisflow.inference.triage_manifest import TriageManifest

    # The holdout counts as training data, since the threshold was selected on it.
    training_paths = [
        paths.get_build_path(f"teach/{name}.parquet") for name in ("lessons", "holdout", "local")
    ]
    training_posts = pd.concat(map(pd.read_parquet, training_paths))
    multilingual_set = pd.read_parquet(paths.get_build_path("teach/multilingual.parquet"))
    is_new = ~multilingual_set["wording"].isin(training_posts["wording"])
    training_posts = pd.concat(
        [training_posts, multilingual_set[is_new & (multilingual_set["role"] == TRAIN)]],
        ignore_index=True,
    )
    teacher_post_paths = [
        ModelPaths(teachers_by_target[target]).get_build_path("split/posts.parquet")
        for target in classes
    ]
    return Candidate(
        name=paths.name,
        model_directory=paths.model_directory,
        classes=classes,
        metrics=read_json(paths.metrics_file),
        predictions=_load_predictions(paths),
        training_posts=training_posts.assign(photos=[()] * len(training_posts)),
        posts=pd.concat(map(pd.read_parquet, teacher_post_paths)),
        teacher_versions=teacher_state["teachers"],
        promoted_teachers=teacher_state["promoted"],
        teacher_errors=teacher_errors,
        multi_label_targets=frozenset(TriageManifest.load(paths.model_directory).label_thresholds),
        adapter_predictions=pd.read_parquet(paths.get_build_path("ship/new_labels.parquet")),
    )


def _load_predictions(paths: ModelPaths) -> pd.DataFrame:
    """Load the test predictions, which contain no post content, and join their posts by key."""
    import pandas as pd

    from crisisflow.training.post_keys import join_post_columns

    test_set = pd.read_parquet(paths.get_build_path("teach/exam.parquet"))
    # A post can be in the test set of several targets, with the same label.
    predictions = pd.concat(
        join_post_columns(rows, test_set[test_set["target"] == target], ["text", "baseline_score"])
        for target, rows in pd.read_parquet(paths.predictions_file).groupby("target", sort=False)
    ).sort_index()
    return predictions.assign(own=False, time=None, photos=[()] * len(predictions))
