"""Commands that move a model's champion alias, and show its history."""

import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.vcs import run_git

ReasonOption = Annotated[
    str, Option("--reason", metavar="TEXT", help="The reason, which is recorded in MLflow.")
]
UserOption = Annotated[
    str | None, Option("--by", metavar="NAME", help="The user to record. Default: git's user.name.")
]


def promote_model(
    model: Annotated[
        str, Argument(metavar="NAME[@VERSION]", help="The version. Default: the challenger.")
    ],
    reason: ReasonOption,
    user: UserOption = None,
) -> None:
    """Make a version the champion, regardless of its promotion checks."""
    from crisisflow.registry.aliases import promote_version
    from crisisflow.registry.client import MlflowRegistry
    from crisisflow.registry.fingerprint import DECISION_TAG
    from crisisflow.registry.resolution import CHALLENGER, resolve_version

    name, version, _ = resolve_version(model if "@" in model else f"{model}@{CHALLENGER}", None)
    _validate_version_loads(name, version)
    registry = MlflowRegistry.open_existing()
    promote_version(registry, name, version, user or _get_default_user(), reason)
    if registry.get_tags(name, version).get(DECISION_TAG) == "held back":
        log.info("This version failed its promotion checks. See its report.")


def roll_back_model(
    model: Annotated[str, Argument(metavar="NAME")], reason: ReasonOption, user: UserOption = None
) -> None:
    """Move the champion alias back to the previous champion."""
    from crisisflow.registry.aliases import get_rollback_version, roll_back_champion
    from crisisflow.registry.client import MlflowRegistry
    from crisisflow.registry.resolution import resolve_version

    if "@" in model:
        raise CrisisflowError(f"to choose the version, use `crisisflow promote {model}`")
    name, _, _ = resolve_version(model, None)
    registry = MlflowRegistry.open_existing()
    _validate_version_loads(name, get_rollback_version(registry, name))
    roll_back_champion(registry, name, user or _get_default_user(), reason)


def show_history(model: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Show the time, user and reason of each promotion and rollback."""
    from crisisflow.registry.aliases import list_moves
    from crisisflow.registry.client import MlflowRegistry
    from crisisflow.registry.resolution import resolve_version

    name, _, _ = resolve_version(f"{model.partition('@')[0]}@latest", None)
    for move in list_moves(MlflowRegistry.open_existing(read_only=True), name):
        print("{time}  {action} to version {to} by {by}: {reason}".format_map(move))


def _validate_version_loads(name: str, version: str) -> None:
    """Load the version, since a champion that fails to load would stop all scoring."""
    from crisisflow.registry.resolution import resolve_model

    resolve_model(f"{name}@{version}").load()


def _get_default_user() -> str:
    return run_git(Path(), "config", "user.name", check=False) or getpass.getuser()
