"""Replay the recorded moves of a champion alias, to find what a rollback restores or rejected."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

AUTOMATIC_USER = "crisisflow"  # the `by` value of an automatic promotion
type AliasMove = Mapping[str, str | None]


@dataclass
class ChampionHistory:
    """The champions of one registered model.

    `stack` lists the former champions that a rollback may restore, then the current champion.
    `rolled_back` lists the versions that a user replaced with an earlier champion or an older
    version. A version stays there until a user promotes it or a newer version.
    """

    stack: list[str] = field(default_factory=list)
    rolled_back: list[str] = field(default_factory=list)


def replay_moves(moves: Sequence[AliasMove], champion: str | None) -> ChampionHistory:
    """Build the history from the recorded `moves` and the alias's current version, `champion`."""
    history = ChampionHistory()
    for move in _add_unrecorded_moves(moves, champion):
        old_version = move["from"]
        new_version = str(move["to"])
        is_rollback = move["action"] == "rollback"
        is_manual_promotion = not is_rollback and move["by"] != AUTOMATIC_USER

        removed_versions = {new_version, old_version} if is_rollback else {new_version}
        history.stack = [version for version in history.stack if version not in removed_versions]
        history.stack.append(new_version)

        history.rolled_back = [
            version
            for version in history.rolled_back
            if version != new_version
            and not (is_manual_promotion and int(version) < int(new_version))
        ]
        if old_version and (is_rollback or int(new_version) < int(old_version)):
            history.rolled_back.append(old_version)
    return history


def _add_unrecorded_moves(moves: Sequence[AliasMove], champion: str | None) -> Iterator[AliasMove]:
    """Yield `moves`, with an inferred move wherever the alias differs from the record.

    The alias can be set in MLflow's UI, and a crash can leave a recorded move unapplied.
    """
    recorded_version = None
    for move in moves:
        yield from _infer_move(recorded_version, move["from"])
        yield move
        recorded_version = move["to"]
    yield from _infer_move(recorded_version, champion)


def _infer_move(recorded_version: str | None, observed_version: str | None) -> Iterator[AliasMove]:
    if not observed_version or observed_version == recorded_version:
        return
    is_rollback = recorded_version and int(observed_version) < int(recorded_version)
    action = "rollback" if is_rollback else "promote"
    yield {"action": action, "from": recorded_version, "to": observed_version, "by": None}
