"""Plan and run the stages of `dvc.yaml` through DVC's internal API, whose version is pinned."""

import hashlib
import logging
import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import psutil
from dvc.env import DVC_STAGE
from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import plan_repro
from dvc.rwlock import RWLOCK_FILE
from dvc.stage.exceptions import StageCmdFailedError

from crisisflow.console import INTERRUPTED_EXIT_CODE, log
from crisisflow.errors import CrisisflowError, to_user_error
from crisisflow.vcs import get_stage_environment

_CLOCK_TOLERANCE_SECONDS = 2
_TERMINATION_POLL_INTERVAL_SECONDS = 0.2


class StageExitError(CrisisflowError):
    """A stage's process failed. The message has only its exit status, which is all DVC reports."""


class DvcPipeline:
    """The pipeline of the workspace `root`, which is the working directory until `close`.

    DVC runs in this process: a subprocess would add over a second per stage, and reloading the
    graph a third of one. Several threads may check and reproduce different stages at once.
    """

    def __init__(self, root: Path) -> None:
        logging.getLogger("dvc").setLevel(logging.CRITICAL)
        os.environ["SHELL"] = "/bin/sh"  # DVC runs stages in it; a service account's is nologin
        self.root = root.absolute()
        self._mutex = Lock()  # DVC is not thread-safe
        self._active_names: set[str] = set()
        self._is_cancelled = False
        with ExitStack() as stack, _translate_dvc_errors():
            stack.enter_context(chdir(root))
            self._repo = stack.enter_context(Repo(_wait_for_lock=True))
            _delete_stale_rwlock(Path(self._repo.tmp_dir, RWLOCK_FILE))
            self._graph = self._repo.index.graph
            self._stages = {stage.addressing: stage for stage in self._graph}
            self._exit_stack = stack.pop_all()

    def close(self) -> None:
        self._exit_stack.close()

    def plan_stages(self, model_names: Sequence[str]) -> dict[str, list[str]]:
        """Map the stages that `model_names` need, in execution order, to their upstream stages.

        Each model's stages precede those of the next model. The comparison is last.
        """
        ordered_stages = []
        for name in model_names:
            last_stage = self._stages.get(f"register@{name}") or self._stages.get(f"release@{name}")
            if not last_stage:
                raise CrisisflowError(f"dvc.yaml has no stage that registers {name}")
            ordered_stages += plan_repro(self._graph, [last_stage])
        ordered_stages += [self._stages["compare"], self._stages["record"]]

        stage_names = {stage: name for name, stage in self._stages.items()}
        planned_stages = dict.fromkeys(ordered_stages)
        return {
            stage_names[stage]: [
                stage_names[upstream]
                for upstream in self._graph[stage]
                if upstream in planned_stages
            ]
            for stage in planned_stages
        }

    def is_stale(self, name: str) -> bool:
        """Compare the files of the stage `name` with `dvc.lock` as it was loaded in `__init__`."""
        with self._use_dvc(name), lock_repo(self._repo):
            return bool(self._stages[name].status())

    def reproduce_stage(self, name: str, variables: dict[str, str]) -> None:
        """Run the stage `name` if it is stale, with `variables` added to its environment."""
        # `git status` in a stage would otherwise lock git's index, in which DVC stages dvc.lock.
        environment = get_stage_environment() | {"GIT_OPTIONAL_LOCKS": "0"} | variables
        # A repository holds the state of one operation, so each stage has its own.
        with self._use_dvc(name), Repo(_wait_for_lock=True) as repo, lock_repo(repo):
            repo.lock = _YieldingLock(repo.lock, self._mutex)
            reproduce = partial(repo.reproduce, [name], single_item=True, run_env=environment)
            try:
                if _delete_corrupt_cache_objects(reproduce()):
                    log.info("  a file in DVC's cache was corrupt, so %s runs again", name)
                    reproduce(force=True)
            except ReproductionError as error:
                if self._is_cancelled:
                    raise KeyboardInterrupt from None
                raise _translate_stage_error(name, error) from None

    def cancel_stages(self) -> None:
        """Terminate the running stages, wait until DVC has cleaned up, and start no other."""
        self._is_cancelled = True
        while self._active_names:  # a thread may be about to start its process
            for process in psutil.Process().children():
                with suppress(psutil.Error):
                    if process.environ().get(DVC_STAGE) in self._active_names:
                        process.terminate()
            time.sleep(_TERMINATION_POLL_INTERVAL_SECONDS)

    @contextmanager
    def _use_dvc(self, stage_name: str) -> Iterator[None]:
        """Hold the mutex on behalf of `stage_name`. Raise KeyboardInterrupt after cancellation."""
        self._active_names.add(stage_name)
        try:
            with self._mutex, _translate_dvc_errors():
                if self._is_cancelled:
                    raise KeyboardInterrupt
                yield
        finally:
            self._active_names.discard(stage_name)


class _YieldingLock:
    """A repository lock that also releases `mutex` when it is unlocked.

    DVC unlocks the repository exactly while a stage's command runs, so only the commands overlap.
    """

    def __init__(self, repo_lock: Any, mutex: Lock) -> None:
        self._repo_lock = repo_lock
        self._mutex = mutex

    @property
    def is_locked(self) -> bool:
        return bool(self._repo_lock.is_locked)

    def unlock(self) -> None:
        self._repo_lock.unlock()
        self._mutex.release()

    def lock(self) -> None:
        self._mutex.acquire()
        self._repo_lock.lock()


def _translate_stage_error(stage_name: str, error: ReproductionError) -> BaseException:
    cause = error.__cause__
    if not isinstance(cause, StageCmdFailedError):
        return CrisisflowError(f"stage {stage_name} failed: {to_user_error(error) or cause}")
    exit_code = int(str(cause).split()[-1])
    if exit_code in (INTERRUPTED_EXIT_CODE, -signal.SIGINT):
        return KeyboardInterrupt()
    if exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return StageExitError("it was killed by SIGKILL, possibly because memory ran out")
    return StageExitError(f"it exited with status {exit_code}")


def _delete_stale_rwlock(path: Path) -> None:
    """Delete DVC's lock file `path` if none of the processes that it lists is still running.

    DVC only tests whether a PID exists, and PIDs are reused after a restart.
    """
    with suppress(FileNotFoundError):
        latest_start_time = path.stat().st_mtime + _CLOCK_TOLERANCE_SECONDS
        pids = set(map(int, re.findall(r'"pid": (\d+)', path.read_text(encoding="utf-8"))))
        processes = (process for process in psutil.process_iter() if process.pid in pids)
        if pids and all(process.create_time() > latest_start_time for process in processes):
            path.unlink()


def _delete_corrupt_cache_objects(stages: list[Any]) -> bool:
    """Delete the cached outputs of `stages` that fail their hash. Return whether any did.

    DVC restores the outputs of an earlier run from its cache without verifying them.
    """
    outputs = [output for stage in stages if stage.cmd for output in stage.outs if output.use_cache]
    is_corrupt = False
    for output in outputs:
        entries = output.get_obj() if output.hash_info.isdir else [((), None, output.hash_info)]
        for path_parts, _, expected_hash in entries:
            with Path(output.fs_path, *path_parts).open("rb") as stream:
                actual_hash = hashlib.file_digest(stream, "md5").hexdigest()
            if actual_hash != expected_hash.value:
                Path(output.cache.oid_to_path(expected_hash.value)).unlink(missing_ok=True)
                is_corrupt = True
    return is_corrupt


@contextmanager
def _translate_dvc_errors() -> Iterator[None]:
    """Re-raise DVC's exceptions as CrisisflowError."""
    try:
        yield
    except DvcException as error:
        raise CrisisflowError(f"DVC: {error}") from error
