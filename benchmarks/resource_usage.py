"""Measure the wall time and peak memory of a command's process tree, in total and per stage."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import psutil

from crisisflow.vcs import get_stage_environment

_MAX_POLL_INTERVAL_SECONDS = 0.1
_STAGE_ARGUMENTS = ["-m", "tasks"]


@dataclass
class ResourceUsage:
    seconds: float = 0
    peak_megabytes: float = 0
    stages: dict[str, ResourceUsage] = field(default_factory=dict)
    output: str = ""

    @property
    def overhead_seconds(self) -> float:
        """The time spent outside the stages."""
        return self.seconds - sum(stage.seconds for stage in self.stages.values())

    def add_sample(self, seconds: float, megabytes: float) -> None:
        self.seconds += seconds
        self.peak_megabytes = max(self.peak_megabytes, megabytes)


def measure_command(directory: Path, *command: object) -> ResourceUsage:
    with start_process(directory, *command) as (process, output):
        usage = monitor_process(process, lambda: process.poll() is not None)
        output.seek(0)
        return replace(usage, output=output.read().decode())


@contextmanager
def start_process(directory: Path, *command: object) -> Iterator[tuple[psutil.Popen, IO[bytes]]]:
    """Yield the process and its output file. On exit, kill it, or raise SystemExit if it failed."""
    # Time can be attributed to stages only if they run one at a time.
    variables = {"PYTHON_CPU_COUNT": "1"} if command[:2] == ("crisisflow", "run") else {}
    with TemporaryFile() as output:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=directory,
            env=get_stage_environment() | variables,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        try:
            yield process, output
        finally:
            if process.poll() is None:
                for member in _list_process_tree(process):
                    member.kill()
            elif process.returncode:
                output.seek(0)
                raise SystemExit(output.read().decode())


def monitor_process(process: psutil.Popen, is_done: Callable[[], bool]) -> ResourceUsage:
    """Poll the process tree until `is_done()` is true."""
    usage = ResourceUsage()
    previous_time = time.perf_counter()
    while not is_done():
        time.sleep(min(_MAX_POLL_INTERVAL_SECONDS, 0.01 + usage.seconds / 20))
        current_time = time.perf_counter()
        interval = current_time - previous_time
        previous_time = current_time
        megabytes_by_stage = _measure_memory_by_stage(process)
        usage.add_sample(interval, sum(megabytes_by_stage.values()))
        for name, megabytes in megabytes_by_stage.items():
            if name:
                usage.stages.setdefault(name, ResourceUsage()).add_sample(interval, megabytes)
    return usage


def _measure_memory_by_stage(process: psutil.Process) -> dict[str, float]:
    """Sum the resident memory in megabytes. Processes that are not stages have the key ""."""
    megabytes_by_stage: dict[str, float] = defaultdict(float)
    for member in _list_process_tree(process):
        with suppress(psutil.Error):
            arguments = member.cmdline()
            megabytes = member.memory_info().rss / 1e6
            name = "@".join(arguments[4:]) if arguments[2:4] == _STAGE_ARGUMENTS else ""
            megabytes_by_stage[name] += megabytes
    return megabytes_by_stage


def _list_process_tree(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
