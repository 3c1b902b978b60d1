"""The workspace that `crisisflow demo` trains, run from an installed wheel."""

import shutil
import sysconfig
import venv
from pathlib import Path

import pytest
from support import ROOT, run_command
from workspaces import copy_workspace


def run_without_checkout(directory, *command):
    """Run `command` without PYTHONPATH, through which a checkout would shadow the wheel."""
    return run_command(directory, *command, variables={"PYTHONPATH": None})


def install_wheel(directory):
    """Install the wheel into `directory/venv`, which gets its dependencies from our environment."""
    run_without_checkout(directory, "python", "-m", "pip", "wheel", "--no-deps", ROOT)
    (wheel_path,) = directory.glob("*.whl")
    venv.create(directory / "venv", symlinks=True)
    site_packages = sysconfig.get_path("purelib", vars={"base": directory / "venv"})
    pip = "python", "-m", "pip", "--python", directory / "venv/bin/python"
    result = run_without_checkout(directory, *pip, "install", "--no-deps", wheel_path)
    Path(site_packages, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return result


@pytest.fixture(scope="session")
def wheel_environment(build_once):
    directory, _ = build_once("wheel", install_wheel)
    return directory / "venv"


@pytest.fixture(scope="session")
def run_installed(wheel_environment):
    """Run a program of the wheel's environment."""

    def run(directory, program, *arguments):
        return run_without_checkout(directory, wheel_environment / "bin" / program, *arguments)

    return run


@pytest.fixture(scope="session")
def demo_run(build_once, run_installed):
    """The demo starts a temporary Prefect server, as it does for a new user."""
    return build_once("demo", lambda directory: run_installed(directory, "crisisflow", "demo"))


@pytest.fixture(scope="session")
def workspace(demo_run):
    """Read-only: a test that writes takes `workspace_copy`."""
    directory, _ = demo_run
    return directory / "demo"


@pytest.fixture
def workspace_copy(workspace, tmp_path):
    yield copy_workspace(workspace, tmp_path / "copy")
    shutil.rmtree(tmp_path)  # a test can write over a gigabyte
