"""The `evaluate` command, which measures saved models on a labeled file."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crisisflow.cli.options import (
    EncodingOption,
    EventColumnOption,
    IdColumnOption,
    ImageColumnOption,
    ImageFolderOption,
    RepeatedModelOption,
    TextColumnOption,
    TimeColumnOption,
)
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import write_atomically, write_json
from crisisflow.paths import PARAMS_FILE, find_workspace

_REPORT_DIRECTORY = Path("reports/evaluations")


def evaluate_file(
    file: Annotated[Path, Argument(help="A table with a label column named after each target.")],
    model: RepeatedModelOption = ["triage"],  # noqa: B006
    output: Annotated[
        Path | None, Option(metavar="FILE.json", help="Write all the metrics as JSON.")
    ] = None,
    report: Annotated[
        Path | None,
        Option(
            metavar="FILE.html",
            help=f"The HTML report. In a workspace, the default is in {_REPORT_DIRECTORY}.",
        ),
    ] = None,
    text_column: TextColumnOption = None,
    event_column: EventColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    image_column: ImageColumnOption = None,
    image_directory: ImageFolderOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Measure models on a labeled file, and compare each with the first."""
    from crisisflow.registry.resolution import resolve_models

    start_time = time.time()
    _validate_destination("--output", output, (".json",), file)
    _validate_destination("--report", report, (".html", ".htm"), file)
    references = resolve_models(model)

    from crisisflow.config.defaults import TEMPLATE_DIRECTORY
    from crisisflow.config.loading import read_params
    from crisisflow.data.labeled_file import read_labeled_posts
    from crisisflow.data.user_tables import ReadOptions
    from crisisflow.evaluation.labeled_file.comparison import build_output, compare_models
    from crisisflow.evaluation.labeled_file.models import describe_models, merge_targets
    from crisisflow.evaluation.labeled_file.results import FileEvaluator
    from crisisflow.evaluation.labeled_file.summary import format_summary
    from crisisflow.registry.sqlite import get_server_uri, has_registry

    root = None
    with suppress(CrisisflowError):  # an exported model needs no workspace
        root = find_workspace()
    params = read_params((root or TEMPLATE_DIRECTORY) / PARAMS_FILE)
    models = describe_models(references)
    targets, multi_label = merge_targets(models, params.targets if root else {})
    read_options = ReadOptions(
        text_column, image_column, image_directory, encoding, id_column, time_column, event_column
    )
    posts = read_labeled_posts(file, targets, multi_label, read_options)
    evaluator = FileEvaluator(
        file, posts, targets, image_directory or file.parent, root, params.copies.similarity
    )
    for evaluated_model in models:
        evaluator.select_targets(evaluated_model)  # raises before any model loads
    results = list(map(evaluator.evaluate_model, models))
    comparisons = list(compare_models(results))
    print(format_summary(results, comparisons), flush=True)
    if output:
        write_json(output, build_output(results, comparisons))

    if root and not report:
        report = (root / _REPORT_DIRECTORY / f"{file.name}.html").relative_to(
            Path.cwd(), walk_up=True
        )
    uses_mlflow = has_registry(root) if root else bool(get_server_uri())
    if not (report or uses_mlflow):
        log.info("For a report with plots and the scores of each class, pass --report FILE.html.")
        return
    from crisisflow.evaluation.labeled_file.report import render_file_report

    page = render_file_report(file.name, results, comparisons)
    if report:
        with write_atomically(report) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")
        log.info("The report is %s.", report)
    if uses_mlflow:
        from crisisflow.registry.evaluations import log_evaluations

        log_evaluations(root, results, file.name, posts, page, start_time)


def _validate_destination(
    option: str, path: Path | None, suffixes: tuple[str, ...], source: Path
) -> None:
    if not path:
        return
    if path.suffix.lower() not in suffixes:
        raise CrisisflowError(f"{option} {path} must end in {suffixes[0]}")
    if source.exists() and path.resolve().exists() and path.resolve().samefile(source):
        raise CrisisflowError(f"{option} {path} is the input file. Pass a different {option}")
