"""Run git and DVC in a workspace."""

import os
import platform
import subprocess
import sys
from pathlib import Path

from crisisflow.errors import CrisisflowError

_DVC_COMMAND = (sys.executable, "-P", "-m", "dvc", "--wait-for-lock")


def run_git(root: Path, *arguments: str, check: bool = True) -> str:
    """Run git in `root` and return its stdout. On failure, raise if `check`, or else return ''."""
    return _run_command(root, ["git", *arguments], check)


def run_dvc(root: Path, *arguments: str) -> str:
    """Run DVC in `root` and return its stdout."""
    return _run_command(root, [*_DVC_COMMAND, *arguments], check=True)


def validate_training_platform() -> None:
    """Raise on Windows, since the stages of `dvc.yaml` need a POSIX shell."""
    if platform.system() == "Windows":
        raise CrisisflowError("training is not supported on Windows. Use WSL 2, Linux or macOS")


def get_stage_environment() -> dict[str, str]:
    """Return an environment whose `python` is this interpreter, even if its venv is inactive."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": path}


def _run_command(root: Path, command: list[str], check: bool) -> str:
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if result.returncode and check:
        raise CrisisflowError(result.stderr.strip())
    return "" if result.returncode else result.stdout.strip()
