"""Create, copy and edit workspaces, and run commands in them without a subprocess."""

import gc
import io
import os
import shutil
import signal
import sys
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

from support import SAMPLE_DIRECTORY, assert_exit_code, write_file

from crisisflow.cli import main
from crisisflow.config.loading import apply_assignments, read_raw_config, write_raw_config
from crisisflow.console import log

MIN_HARD_LINK_BYTES = 5_000_000


def run_cli(directory, *arguments, exit_code=0):
    """Run `crisisflow ARGUMENTS` in this process, which saves the imports of `run_command`.

    Commands that start a flow or read a pipe need `run_command`.
    """
    stdout = io.StringIO()
    stderr = io.StringIO()
    with ExitStack() as stack:
        # A command configures its process, so restore the state that other tests depend on.
        stack.enter_context(patch.dict(os.environ))
        stack.enter_context(patch.multiple(log, handlers=[], propagate=log.propagate))
        stack.callback(log.setLevel, log.level)
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(gc.unfreeze)

        stack.enter_context(patch.object(sys, "argv", ["crisisflow", *map(str, arguments)]))
        stack.enter_context(chdir(directory))
        stack.enter_context(redirect_stdout(stdout))
        stack.enter_context(redirect_stderr(stderr))
        actual_exit_code = 0
        try:
            main()
        except SystemExit as error:
            actual_exit_code = error.code or 0
    result = CompletedProcess(arguments, actual_exit_code, stdout.getvalue(), stderr.getvalue())
    assert_exit_code(result, exit_code)
    return result


def init_workspace(root, recipe, *sample_sources):
    """Create a workspace from `recipe`, a bundled name or YAML text, and add `sample_sources`."""
    with TemporaryDirectory() as directory:
        if "\n" in recipe:
            recipe = write_file(Path(directory, "recipe.yaml"), recipe)
        run_cli(directory, "init", root, "--recipe", recipe)
    for source in sample_sources:
        add_sample_source(root, source)
    return root


def add_sample_source(root, source):
    run_cli(root, "data", "add", source, SAMPLE_DIRECTORY / source)


def copy_workspace(root, destination):
    """Copy `root`. Pretrained weights, which nothing modifies in place, become hard links."""

    def link_or_copy(source, target):
        is_large = Path(source).stat().st_size >= MIN_HARD_LINK_BYTES
        if is_large and Path(source).suffix not in (".db", ".sqlite"):
            os.link(source, target)
        else:
            shutil.copy2(source, target)

    return shutil.copytree(root, destination, copy_function=link_or_copy)


def set_params(root, *assignments):
    """Apply `KEY=VALUE` assignments to `params.yaml`, as `crisisflow run --set` does."""
    path = root / "params.yaml"
    write_raw_config(path, apply_assignments(read_raw_config(path), assignments))
