"""From a bare clone: install crisisflow into .venv, then run the demo, the tests or the linters.

python3 dev.py demo [DIR]
python3 dev.py test [PYTEST OPTIONS]
python3 dev.py lint
"""

# This file runs on any python3 from 3.9. uv finds or downloads the version in .python-version.

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
INSTALL_INPUTS = (".python-version", "pyproject.toml", "constraints.txt")
COMMANDS = {
    "demo": [["crisisflow", "demo"]],
    "test": [["pytest", "--numprocesses=2"]],
    "lint": [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["lint-imports", "--no-logo"],
        ["mypy"],
    ],
}


def install_environment() -> None:
    """Install the pinned versions into .venv, unless it was built from the same inputs."""
    inputs = b"".join((ROOT / name).read_bytes() for name in INSTALL_INPUTS)
    stamp = VENV / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This takes a few minutes, once.", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        uv = shutil.which("uv") or install_uv(Path(temporary_directory))
        run_command(uv, "venv", "--quiet", "--clear", "--seed", VENV)
        options = ["--quiet", "--compile-bytecode", "--constraints=constraints.txt"]
        run_command(uv, "pip", "install", f"--python={VENV}", *options, "--editable=.[dev]")
    stamp.touch()


def install_uv(directory: Path) -> Path:
    """Install uv into a new virtual environment in `directory`, and return its executable."""
    venv.create(directory, with_pip=True)
    run_command(directory / SCRIPTS / "python", "-m", "pip", "install", "--quiet", "uv")
    return directory / SCRIPTS / "uv"


def run_command(*command: object) -> None:
    exit_code = subprocess.call([str(argument) for argument in command], cwd=ROOT)
    if exit_code:
        sys.exit(exit_code)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    install_environment()
    # Each stage is a process, which must not compile anew if PYTHONDONTWRITEBYTECODE is set.
    run_command(VENV / SCRIPTS / "python", "-m", "compileall", "-q", "crisisflow", "flows", "tasks")
    for program, *arguments in COMMANDS[sys.argv[1]]:
        run_command(VENV / SCRIPTS / program, *arguments, *sys.argv[2:])


if __name__ == "__main__":
    main()
