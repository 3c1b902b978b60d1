"""Rollback targets, replayed from the recorded moves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.registry.history import AUTOMATIC_USER, replay_moves


def build_moves(steps):
    """`2` is an automatic promotion to version 2, `p2` a manual one, and `r2` a rollback to it."""
    moves = []
    for step in steps.split():
        moves.append(
            {
                "action": "rollback" if step[0] == "r" else "promote",
                "from": moves[-1]["to"] if moves else None,
                "to": step[-1],
                "by": AUTOMATIC_USER if step.isdigit() else "Ana",
            }
        )
    return moves


@pytest.mark.parametrize(
    ("steps", "champion", "expected_stack", "expected_rolled_back"),
    [
        ("1 2 3", "3", "123", ""),
        ("1 2 3 r2 r1", "1", "1", "32"),
        ("1 2 3 p2", "2", "132", "3"),
        ("1 2 3 p2 r3", "3", "13", "2"),
        ("1 2 3 p2 r3 r2 r3", "3", "13", "2"),  # the cycle that release 2468683 could record
        ("1 2 r1 3", "3", "13", "2"),
        ("1 2 r1 p3", "3", "13", ""),
        ("1 2 r1 p2", "2", "12", ""),
        ("1 2", "1", "1", "2"),  # the alias was moved in MLflow's UI
        ("1", "2", "12", ""),
        ("1 2 r1", "2", "12", ""),  # a crash between the record and the alias
    ],
)
def test_replay_moves_builds_stack_and_rolled_back_versions(
    steps, champion, expected_stack, expected_rolled_back
):
    history = replay_moves(build_moves(steps), champion)
    assert (history.stack, history.rolled_back) == ([*expected_stack], [*expected_rolled_back])


@given(st.lists(st.sampled_from("12345"), min_size=1))
def test_rollbacks_visit_each_former_champion_once(versions):
    steps = " ".join(f"p{version}" for version in versions)
    visited = [versions[-1]]
    while former_champions := replay_moves(build_moves(steps), visited[-1]).stack[:-1]:
        assert former_champions[-1] not in visited
        visited.append(former_champions[-1])
        steps += f" r{former_champions[-1]}"
    assert visited == [*dict.fromkeys(reversed(versions))]
