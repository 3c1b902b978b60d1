"""`python -m tasks STAGE [MODEL]`: the entry point of every stage in `dvc.yaml`."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from threading import Thread

from filelock import FileLock

from crisisflow.config.schema import CacheConfig
from crisisflow.console import configure_command_output, log
from crisisflow.environment import CONCURRENT_STAGE_VARIABLE
from crisisflow.errors import CorruptCacheError, CrisisflowError, TransientError
from crisisflow.files import read_json
from crisisflow.paths import SOURCES_SNAPSHOT, STAGE_LOCK
from crisisflow.registry.experiments import get_dvc_experiment
from crisisflow.workspace.eviction import delete_cache_file, evict_cache, find_excess_files
from crisisflow.workspace.snapshots import save_snapshots
from tasks._context import Stage
from tasks._stage_log import start_stage_log
from tasks._usage import discard_usage, record_usage

_PARENT_POLL_INTERVAL_SECONDS = 0.5


def main(stage: Stage) -> None:
    with configure_command_output(indent="  "):
        start_stage_log()
        _install_interrupt_handler()
        _start_parent_watchdog()
        with _hold_stage_lock():
            if stage.name == "configure":
                _upgrade_outdated_workspace()
            if skip_reason := stage.get_skip_reason():
                stage.skip(skip_reason)
                return
            if stage.name in ("register", "release"):
                _run_registration_stage(stage)
            elif stage.model_name:
                with record_usage(stage.model_name, stage.name):
                    _run_stage(stage)
            else:
                _run_stage(stage)
        _enforce_cache_limit()


@contextmanager
def _hold_stage_lock() -> Iterator[None]:
    """Hold the stage lock, in shared mode if the flow runs this stage concurrently with others.

    Each run starts with `configure`, whose exclusive lock waits for the orphans of a killed run.
    """
    if CONCURRENT_STAGE_VARIABLE not in os.environ:
        with FileLock(STAGE_LOCK):
            yield
        return
    STAGE_LOCK.parent.mkdir(parents=True, exist_ok=True)
    with STAGE_LOCK.open("a+b") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)  # FileLock calls flock too, but only with LOCK_EX
        yield


def _upgrade_outdated_workspace() -> None:
    """Raise after an upgrade, because `dvc repro` has already loaded the old stages."""
    from tasks.upgrade import upgrade_workspace

    if upgrade_workspace(Path()):
        raise CrisisflowError("dvc.yaml was upgraded after DVC had read it. Run `dvc repro` again")


def _run_registration_stage(stage: Stage) -> None:
    if not get_dvc_experiment():  # only a registered version needs its data to be kept
        source_pointers = read_json(SOURCES_SNAPSHOT).values()
        save_snapshots(Path(), [pointer["md5"] for pointer in source_pointers])
    _run_stage(stage)
    discard_usage(stage.model_name)


def _run_stage(stage: Stage) -> None:
    """Run `stage`, and restart it once for each corrupt cache file that it reports."""
    initial_input_state = stage.get_input_state()
    deleted_paths = set()
    while True:
        stage.clear_outputs()
        try:
            import_module(f"tasks.{stage.name}").run(stage)
            break
        except CorruptCacheError as error:
            if error.path in deleted_paths:
                raise
            log.info("%s, so it is rebuilt", error)
            delete_cache_file(error.path)
            deleted_paths.add(error.path)

    # DVC hashes the inputs after the stage, so it would attribute these outputs to the new inputs.
    changed_paths = [path for path, _ in initial_input_state ^ stage.get_input_state()]
    if changed_paths:
        raise TransientError(f"{min(changed_paths)} changed while it was in use. Run again")


def _enforce_cache_limit() -> None:
    """If the cache is over its limit, wait until no other stage can be using it, then evict."""
    max_gb = Stage("scratch").load_config(CacheConfig).max_gb
    if not find_excess_files(Path(), max_gb):
        return
    with FileLock(STAGE_LOCK):
        freed_bytes = evict_cache(Path(), max_gb)
    if freed_bytes:
        log.info(
            "evicted %s MB of cache to stay within scratch.max_gb", f"{freed_bytes / 1e6:,.0f}"
        )


def _install_interrupt_handler() -> None:
    """Raise KeyboardInterrupt on SIGINT or SIGTERM, and then ignore SIGTERM.

    After Ctrl-C the flow sends SIGTERM too, which must not interrupt the stage's cleanup.
    """

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupt)


def _start_parent_watchdog() -> None:
    """Send SIGTERM to this process when its parent exits."""

    def terminate_when_orphaned(parent_pid: int) -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=terminate_when_orphaned, args=[os.getppid()], daemon=True).start()


if __name__ == "__main__":
    main(Stage(*sys.argv[1:]))
