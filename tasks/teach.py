"""Build the students' transfer sets, and generate the teachers' soft labels for them."""

from collections.abc import Iterable

import pandas as pd

from crisisflow.config.distillation_stages import TeachStage
from crisisflow.config.schema import MaskingConfig
from crisisflow.console import log
from crisisflow.data.protocols import TRAIN
from crisisflow.files import write_json
from crisisflow.inference.manifest import MASKER_DIRECTORY
from crisisflow.inference.triage_manifest import RELEVANCE
from crisisflow.paths import CACHE_DIRECTORY, ModelPaths
from crisisflow.training.distillation.dataset import HOLDOUT, build_transfer_set
from crisisflow.training.distillation.multilingual_dataset import build_multilingual_set
from crisisflow.training.distillation.soft_labels import generate_soft_labels
from crisisflow.training.distillation.teachers import Teacher
from crisisflow.training.masking import fit_masker
from crisisflow.workspace.integrity import ENSEMBLE_STAGES, verify_model_files
from tasks._context import Stage


def run(stage: Stage) -> None:
    config = stage.load_config(TeachStage)
    paths = stage.paths
    teachers = {}
    notices = []
    for target, model_name in config.teachers.items():
        teacher = _load_teacher(model_name)
        if teacher:
            teachers[target] = teacher
            continue
        reason = f"{model_name} was skipped or has no test posts"
        if target == RELEVANCE:
            log.info("%s is skipped: %s", stage.model_name, reason)
            stage.skip(reason)
            return
        notices.append(f"{target} is skipped, because {reason}")
        log.info("%s", notices[-1])

    posts = build_transfer_set(teachers, config.lessons)
    masker_directory = paths.model_directory / MASKER_DIRECTORY
    mask_config = _limit_ner_posts(config.mask, posts, teachers.values())
    posts = fit_masker(posts, mask_config, masker_directory, CACHE_DIRECTORY)
    holdout = posts[posts["role"] == HOLDOUT]
    transfer_set = generate_soft_labels(posts[posts["role"] == TRAIN], teachers, CACHE_DIRECTORY)
    multilingual_set = build_multilingual_set(
        teachers, transfer_set, config.languages, config.multilingual
    )
    test_set = pd.concat(
        (teacher.get_test_set().assign(target=target) for target, teacher in teachers.items()),
        ignore_index=True,
    )
    adaptation_posts = pd.concat(
        (
            teacher.get_adaptation_posts().assign(target=target)
            for target, teacher in teachers.items()
        ),
        ignore_index=True,
    )
    classes = {target: teacher.classes for target, teacher in teachers.items()}
    source_counts = transfer_set["source"].value_counts().sort_index().to_dict()

    output_directory = paths.get_build_path("teach")
    transfer_set.to_parquet(output_directory / "lessons.parquet", index=False)
    multilingual_set.to_parquet(output_directory / "multilingual.parquet", index=False)
    holdout.to_parquet(output_directory / "holdout.parquet", index=False)
    test_set.to_parquet(output_directory / "exam.parquet")
    adaptation_posts.to_parquet(output_directory / "local.parquet")
    write_json(output_directory / "classes.json", classes)
    write_json(output_directory / "counts.json", {"sources": source_counts, "notices": notices})


def _limit_ner_posts(
    config: MaskingConfig, posts: pd.DataFrame, teachers: Iterable[Teacher]
) -> MaskingConfig:
    """Sample `posts` for NER at the teachers' rate, which selects posts whose tags are cached.

    The teachers' own lexicon cannot be reused, since it has the names of the validation events.
    """
    tables = (teacher.posts.loc[teacher.posts["role"] == TRAIN, "clean"] for teacher in teachers)
    teacher_post_count = pd.concat(tables).nunique()
    if teacher_post_count <= config.ner_posts:
        return config
    fraction = min(1, (posts["role"] == TRAIN).sum() / teacher_post_count)
    return config.model_copy(update={"ner_posts": round(config.ner_posts * fraction)})


def _load_teacher(model_name: str) -> Teacher | None:
    """Load the model as a teacher. Return None if it was skipped or has no test posts."""
    if Stage("evaluate", model_name).get_skip_reason():
        return None
    paths = ModelPaths(model_name)
    verify_model_files(paths, ENSEMBLE_STAGES)
    teacher = Teacher(
        paths.model_directory,
        posts=pd.read_parquet(paths.get_build_path("split/posts.parquet")),
        predictions=pd.read_parquet(paths.predictions_file),
    )
    return teacher if len(teacher.get_test_set()) else None
