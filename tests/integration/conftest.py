import json
import os
import shutil
from subprocess import CompletedProcess

import pytest
from filelock import FileLock


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A temporary directory that is the same for all xdist workers."""
    directory = tmp_path_factory.getbasetemp()
    return directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory


@pytest.fixture(scope="session")
def build_once(shared_directory):
    """Call `build(directory)` in one worker only. Return the directory and the command's output."""

    def get_or_build(name, build):
        directory = shared_directory / name
        output_path = directory / "output.json"
        with FileLock(shared_directory / f"{name}.lock"):
            if not output_path.exists():
                shutil.rmtree(directory, ignore_errors=True)  # another worker's build failed
                directory.mkdir()
                output_path.write_text(json.dumps(vars(build(directory))))
        return directory, CompletedProcess(**json.loads(output_path.read_text()))

    return get_or_build
