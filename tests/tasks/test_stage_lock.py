"""The stage lock and the console output of a stage that overlaps with others."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from filelock import FileLock, Timeout
from support import write_file

from crisisflow.console import _create_log_formatter, create_progress_bar
from crisisflow.environment import CONCURRENT_STAGE_VARIABLE, NO_PROGRESS_VARIABLE
from crisisflow.files import write_json
from crisisflow.paths import CACHE_DIRECTORY, STAGE_LOCK
from tasks.__main__ import _enforce_cache_limit, _hold_stage_lock
from tasks._context import Stage


@pytest.fixture(autouse=True)
def concurrent_stage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(CONCURRENT_STAGE_VARIABLE, "train@need")


def test_concurrent_stages_share_the_lock_and_exclude_a_new_run():
    with _hold_stage_lock(), _hold_stage_lock(), pytest.raises(Timeout):
        FileLock(STAGE_LOCK).acquire(blocking=False)


@pytest.mark.parametrize("is_over_limit", [True, False])
def test_eviction_waits_for_running_stages_only_if_the_cache_is_over_its_limit(is_over_limit):
    write_json(Stage("scratch").config_file, {"settings": {"max_gb": 0 if is_over_limit else 1}})
    cache_file = write_file(CACHE_DIRECTORY / "activations.sqlite", "content")
    with ThreadPoolExecutor() as pool, _hold_stage_lock():
        future = pool.submit(_enforce_cache_limit)
        wait([future], timeout=0.3 if is_over_limit else 30)
        assert future.done() != is_over_limit
        assert cache_file.exists()
    future.result()
    assert cache_file.exists() != is_over_limit


@pytest.mark.parametrize(("is_terminal", "expected_prefix"), [(False, ""), (True, "\r\x1b[K")])
def test_message_names_its_stage_and_erases_a_progress_bar(
    is_terminal, expected_prefix, monkeypatch
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    line = _create_log_formatter("  ").format(logging.makeLogRecord({"msg": "fold 1 of 5"}))
    assert line == f"{expected_prefix}  train@need: fold 1 of 5"


def test_progress_bar_names_its_stage_unless_the_flow_disables_it(monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with create_progress_bar("scoring", 10) as progress_bar:
        assert progress_bar.desc == "  train@need: scoring"
    monkeypatch.setenv(NO_PROGRESS_VARIABLE, "1")
    assert create_progress_bar("scoring", 10).disable
