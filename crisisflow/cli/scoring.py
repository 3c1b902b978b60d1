"""The `predict`, `serve` and `export` commands, which use a trained model."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import crisisflow
from crisisflow.cli.options import (
    DaskOption,
    EncodingOption,
    IdColumnOption,
    ImageColumnOption,
    ImageFolderOption,
    LocateOption,
    ModelOption,
    ProbabilitiesOption,
    RepeatedModelOption,
    TextColumnOption,
    TimeColumnOption,
)
from crisisflow.config.columns import FieldPaths
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.io.formats import STANDARD_STREAM

if TYPE_CHECKING:
    from crisisflow.inference.base import Predictor


def predict_file(
    file: Annotated[
        Path, Argument(help="A table of posts or a platform's export; - reads standard input.")
    ],
    models: RepeatedModelOption = ["triage"],  # noqa: B006
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="The suffix sets the format. The default is standard output."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add word attributions and image heatmaps for each label.")
    ] = False,
    probabilities: ProbabilitiesOption = False,
    locate: LocateOption = False,
    report: Annotated[
        Path | None,
        Option(
            metavar="FILE.html",
            help="Write a situation report: urgent requests, a map and charts. Implies --locate.",
        ),
    ] = None,
    text_column: TextColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    image_column: ImageColumnOption = None,
    image_directory: ImageFolderOption = None,
    encoding: EncodingOption = "utf-8",
    dask: DaskOption = None,
) -> None:
    """Add a predicted label and a score to every row of a file."""
    from crisisflow.registry.resolution import resolve_models

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise CrisisflowError(f"--report writes HTML, so {report} must end in .html")
    references = resolve_models(models)
    # Part of a model loads in a background thread, which overlaps with the imports below.
    local_predictors = {} if dask else {name: model.load() for name, model in references.items()}

    from crisisflow.inference.batch import BatchScoringJob
    from crisisflow.inference.combined import combine_predictors
    from crisisflow.io.overwriting import validate_report

    if report:
        validate_report(report, file, output)
    elif not output:
        output = STANDARD_STREAM
    # Raise KeyboardInterrupt on SIGTERM, so that the temporary output file is deleted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    paths = FieldPaths(text_column, image_column, id_column, time_column)

    def run_job(predictors: dict[str, Predictor]) -> None:
        predictor = combine_predictors(predictors)
        needs_locations = locate or bool(report and "text" in predictor.input_fields)
        job = BatchScoringJob(
            file, output, paths, image_directory, encoding, explain, needs_locations, probabilities
        )
        if not report:
            job.run(predictor)
            return
        from crisisflow.serving.situation.page import SituationReport

        situation_report = SituationReport(job, predictor, lambda: crisisflow.load("damage"))
        job.run(predictor, situation_report.add_chunk)
        situation_report.write(report, " + ".join(model.label for model in references.values()))
        log.info("Wrote the report to %s.", report)

    if local_predictors:
        run_job(local_predictors)
    else:
        from flows.dask.scoring import run_on_cluster
        from flows.server import ensure_prefect_server

        ensure_prefect_server()
        run_on_cluster(run_job, references, str(dask))


def serve_predictions(
    model: ModelOption = "triage",
    host: Annotated[
        str, Option(help="A non-loopback address requires a token in CRISISFLOW_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    locate: LocateOption = False,
    probabilities: ProbabilitiesOption = False,
) -> None:
    """Serve predictions over HTTP, and reload the model when its champion changes."""
    from crisisflow.serving.server import serve_model

    # Exit normally on SIGTERM, so that finalizers delete the downloaded model.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve_model(model, host, port, locate, probabilities)


def export_model(
    output_directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")],
    model: ModelOption = "triage",
) -> None:
    """Copy a model to a directory, from which it loads without a workspace or a network."""
    from crisisflow.registry.resolution import resolve_model
    from crisisflow.training.exporting import write_export

    model_reference = resolve_model(model)
    output_directory = output_directory.resolve()
    write_export(model_reference, output_directory)
    log.info("Exported %s. Use it with --model %s", model_reference.name, output_directory)
