"""Move the champion alias, and record the user and the reason of each move."""

import json
from datetime import UTC, datetime

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.history import AliasMove, ChampionHistory, replay_moves
from crisisflow.registry.resolution import CHALLENGER, CHAMPION

_MOVE_TAG_PREFIX = "crisisflow.move."
_MAX_REASON_LENGTH = 1000  # MLflow limits the length of a tag's value


def promote_version(
    registry: MlflowRegistry, name: str, version: str, user: str, reason: str
) -> None:
    if version == registry.get_aliases(name).get(CHAMPION):
        raise CrisisflowError(f"version {version} is already {name}@{CHAMPION}")
    _move_champion_alias(registry, name, "promote", version, user, reason)


def roll_back_champion(registry: MlflowRegistry, name: str, user: str, reason: str) -> None:
    """Restore the previous champion of `name`. Each call goes one champion further back."""
    version = get_rollback_version(registry, name)
    _move_champion_alias(registry, name, "rollback", version, user, reason)


def get_rollback_version(registry: MlflowRegistry, name: str) -> str:
    """Return the latest former champion that is still registered and was not rolled back."""
    champion = registry.get_aliases(name).get(CHAMPION)
    if not champion:
        raise CrisisflowError(f"{name} has no champion")
    former_champions = get_history(registry, name).stack[:-1]
    if not former_champions:
        raise CrisisflowError(
            f"version {champion} of {name} has no earlier champion to roll back to. "
            f"Choose one with `crisisflow promote {name}@VERSION`"
        )
    return former_champions[-1]


def get_history(registry: MlflowRegistry, name: str) -> ChampionHistory:
    """Replay the moves of `name`. Deleted versions leave the stack, but stay rolled back."""
    history = replay_moves(list_moves(registry, name), registry.get_aliases(name).get(CHAMPION))
    registered_versions = set(map(str, registry.list_version_numbers(name)))
    return ChampionHistory(
        stack=[version for version in history.stack if version in registered_versions],
        rolled_back=history.rolled_back,
    )


def list_moves(registry: MlflowRegistry, name: str) -> list[AliasMove]:
    """Return the recorded moves of the champion alias, oldest first."""
    tags = registry.client.get_registered_model(name).tags
    return [json.loads(tags[key]) for key in sorted(tags) if key.startswith(_MOVE_TAG_PREFIX)]


def clear_challenger(registry: MlflowRegistry, name: str) -> None:
    """Delete the challenger alias if it points to the champion."""
    aliases = registry.get_aliases(name)
    if CHALLENGER in aliases and aliases[CHALLENGER] == aliases.get(CHAMPION):
        registry.client.delete_registered_model_alias(name, CHALLENGER)


def _move_champion_alias(
    registry: MlflowRegistry, name: str, action: str, version: str, user: str, reason: str
) -> None:
    if not reason.strip() or len(reason) > _MAX_REASON_LENGTH:
        raise CrisisflowError(f"--reason must have 1 to {_MAX_REASON_LENGTH:,} characters")
    move = {
        "action": action,
        "from": registry.get_aliases(name).get(CHAMPION),
        "to": version,
        "by": user,
        "reason": reason,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    tag = f"{_MOVE_TAG_PREFIX}{len(list_moves(registry, name)) + 1:04}"
    # The tag is written first, so that a crash cannot leave a move unrecorded.
    registry.client.set_registered_model_tag(name, tag, json.dumps(move, ensure_ascii=False))
    registry.client.set_registered_model_alias(name, CHAMPION, version)
    clear_challenger(registry, name)
    log.info("version %s is %s@%s", version, name, CHAMPION)
