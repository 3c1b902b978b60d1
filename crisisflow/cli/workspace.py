"""The `init`, `upgrade` and `data` commands, which manage a workspace."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crisisflow.cli.options import (
    EncodingOption,
    EventColumnOption,
    IdColumnOption,
    ImageColumnOption,
    ImageFolderOption,
    TextColumnOption,
    TimeColumnOption,
)
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.paths import SNAPSHOTS, STAGE_LOCK, find_workspace


def init_workspace(
    directory: Annotated[Path, Argument(metavar="DIR", help="The root of the new workspace.")],
    recipe: Annotated[
        str | None,
        Option(help="Overrides for params.yaml: a bundled recipe, such as kaggle, or a YAML file."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Write a parameter to params.yaml."),
    ] = None,
    table_path: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="A labeled table to train on, without the corpora."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target",
            metavar="[NAME=]COLUMN",
            help="A label column of that table. Repeat it for several models, or for the "
            "0/1 columns of one multi-label model.",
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
    """Create a workspace: a git and DVC repository with params.yaml and dvc.yaml."""
    if table_path:
        from crisisflow.data.user_tables import ReadOptions
        from crisisflow.workspace.from_table import create_workspace_from_table

        read_options = ReadOptions(
            text_column,
            image_column,
            image_directory,
            encoding,
            id_column,
            time_column,
            event_column,
        )
        create_workspace_from_table(
            directory, table_path, targets or [], assignments or [], recipe, read_options
        )
        log.info("Created %s. There, run `crisisflow run`.", directory)
        return

    from crisisflow.workspace.create import create_workspace

    columns = (text_column, event_column, id_column, time_column, image_column)
    if targets or any(columns) or image_directory or encoding != "utf-8":
        raise CrisisflowError("--target and the options for reading a table need --from FILE")
    create_workspace(directory, recipe, assignments or [])
    log.info(
        "Created %s. There, run `crisisflow data add` or `data fetch`, then `crisisflow run`.",
        directory,
    )


def run_upgrade() -> None:
    """Upgrade a workspace of an earlier crisisflow, with a backup. `run` also does this."""
    from crisisflow.locks import acquire_run_lock
    from tasks.upgrade import upgrade_workspace

    root = find_workspace()
    with acquire_run_lock(root):
        if not upgrade_workspace(root):
            log.info("The workspace is up to date.")


def add_data(
    source: Annotated[
        str,
        Argument(
            help="A corpus (crisislex, crisismmd, humaid, idrisi, kaggle, messages, trecis), "
            "or a name for your data."
        ),
    ],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Directories, archives or files.")
    ],
    text_column: TextColumnOption = None,
    event_column: EventColumnOption = None,
    id_column: IdColumnOption = None,
    time_column: TimeColumnOption = None,
    image_column: ImageColumnOption = None,
    image_directory: ImageFolderOption = None,
    encoding: EncodingOption = "utf-8",
    replace: Annotated[
        bool, Option("--replace", help="Discard an earlier file of the same name, with its labels.")
    ] = False,
) -> None:
    """Copy a source's files to data/raw/ and track them with DVC."""
    from crisisflow.data.sources import add_source
    from crisisflow.data.user_tables import ReadOptions

    read_options = ReadOptions(
        text_column, image_column, image_directory, encoding, id_column, time_column, event_column
    )
    add_source(find_workspace(), source, paths, read_options, replace)


def fetch_data(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE...]", help="The corpora to download. The default is all."),
    ] = None,
    mirror: Annotated[
        str | None, Option(metavar="URL", help="The base URL of a mirror of the files.")
    ] = None,
) -> None:
    """Download, verify and add the public corpora, and print how to obtain the others."""
    from crisisflow.data.download import fetch_sources

    fetch_sources(find_workspace(), sources or [], mirror)


def prune_data() -> None:
    """Delete the snapshots of source data that no registered version was trained on."""
    from filelock import FileLock

    from crisisflow.config.pipeline import validate_workspace_version
    from crisisflow.locks import acquire_run_lock
    from crisisflow.registry.sources import list_registered_source_hashes
    from crisisflow.workspace.snapshots import prune_snapshots

    root = find_workspace()
    validate_workspace_version(root)
    with acquire_run_lock(root), FileLock(root / STAGE_LOCK):
        freed_bytes = prune_snapshots(root, list_registered_source_hashes(root))
    log.info("Freed %s MB in %s.", f"{freed_bytes / 1e6:,.1f}", SNAPSHOTS)
