"""The `suggest` and `doubts` commands, which write annotation sheets."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crisisflow
from crisisflow.cli.options import (
    EncodingOption,
    IdColumnOption,
    ImageColumnOption,
    ImageFolderOption,
    ModelOption,
    TextColumnOption,
    TimeColumnOption,
)
from crisisflow.config.columns import FieldPaths
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.paths import PARAMS_FILE, POSTS_FILE, RAW_DIRECTORY, ModelPaths, find_workspace

PostCountOption = Annotated[
    int, Option("--count", min=1, max=2000, help="The maximum number of posts in the sheet.")
]
SheetOption = Annotated[
    Path,
    Option("--output", metavar="FILE", help="The sheet to write: xlsx (with drop-downs) or CSV."),
]


def suggest_posts(
    feed: Annotated[Path, Argument(help="Unlabeled posts, in any format that `predict` reads.")],
    model: ModelOption = "triage",
    post_count: PostCountOption = 200,
    output: SheetOption = Path("to_label.xlsx"),
    text_column: TextColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    image_column: ImageColumnOption = None,
    image_directory: ImageFolderOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Select posts to label by active learning, and write them to a sheet in priority order."""
    root = find_workspace()
    predictor = crisisflow.load(model)

    from crisisflow.config.loading import read_params
    from crisisflow.inference.batch import BatchScoringJob
    from crisisflow.training.active_learning import ActiveLearningSampler, load_labeled_posts
    from crisisflow.training.annotation import validate_sheet_output, write_sheet

    params = read_params(root / PARAMS_FILE)
    classes = {
        target: params.targets.get(target, model_classes)
        for target, model_classes in predictor.classes.items()
    }
    validate_sheet_output(output, [*params.targets, *classes], root / RAW_DIRECTORY)
    labeled_posts = load_labeled_posts(root, params, predictor.targets, root / POSTS_FILE)
    paths = FieldPaths(text_column, image_column, id_column, time_column)
    job = BatchScoringJob(feed, output, paths, image_directory, encoding)
    sampler = ActiveLearningSampler(predictor, params, labeled_posts)
    multi_label = {*params.multi_label, *(predictor.multi_label_targets - params.targets.keys())}
    write_sheet(sampler.sample_posts(job, post_count), classes, output, multi_label)
    log.info("Label some or all posts in %s, then run: crisisflow data add team %s", output, output)


def list_label_errors(
    model: Annotated[str, Option(metavar="NAME", help="A model trained in this workspace.")],
    post_count: PostCountOption = 200,
    output: SheetOption = Path("to_check.xlsx"),
) -> None:
    """Write a sheet of probable label errors in the training data, most probable first."""
    from crisisflow.config.loading import read_params
    from crisisflow.inference.manifest import MANIFEST_FILE
    from crisisflow.training.annotation import (
        build_label_error_sheet,
        find_label_errors,
        validate_sheet_output,
        write_sheet,
    )
    from tasks._artifacts import load_predictions_with_posts

    root = find_workspace()
    params = read_params(root / PARAMS_FILE)
    *teachers, _ = params.resolve_model_names([model])
    if teachers:
        raise CrisisflowError(
            f"{model} is a distilled model. Pass one of its teachers: {', '.join(teachers)}"
        )
    paths = ModelPaths(model)
    required_paths = (paths.model_directory / MANIFEST_FILE, paths.predictions_file)
    if not all((root / path).exists() for path in required_paths):
        raise CrisisflowError(
            f"{model} has not been trained in this workspace. Run `crisisflow run {model}`"
        )
    model_config = params.models[model]
    target = model_config.target
    if model_config.relabel or model_config.labels_from not in ([], [target]):
        raise CrisisflowError(
            f"{model}'s labels are derived through `relabel` or `labels_from`. "
            "Pass a model that trains on the original labels"
        )
    validate_sheet_output(output, list(params.targets), root / RAW_DIRECTORY)

    with chdir(root):
        posts = find_label_errors(load_predictions_with_posts(paths), post_count)
    if posts.empty:
        log.info("No probable label errors were found.")
        return
    sheet = build_label_error_sheet(posts, root)
    write_sheet(sheet, {target: params.targets[target]}, output, params.multi_label)
    log.info(
        "Enter the correct label, even if it is unchanged, in column `%s` of the %d posts in %s. "
        "Then run: crisisflow data add checked %s",
        target,
        len(posts),
        output,
        output,
    )
