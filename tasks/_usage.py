"""Record the duration, CPU and memory of a model's stages, until its MLflow run is logged.

The records are not stage outputs, because they differ between runs that give the same model.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread

import psutil

from crisisflow.files import read_json, write_json
from crisisflow.paths import STATE_DIRECTORY
from crisisflow.registry.request import StageUsage

_USAGE_DIRECTORY = STATE_DIRECTORY / "usage"
_SAMPLE_INTERVAL_SECONDS = 5


@contextmanager
def record_usage(model_name: str, stage_name: str) -> Iterator[None]:
    """Sample this process and its descendants. Save the record if the block succeeds."""
    start_time = time.time()
    start_clock = time.monotonic()
    samples: list[tuple[float, dict[str, float]]] = []
    stage_finished = Event()
    thread = Thread(target=_collect_samples, args=[samples, stage_finished], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stage_finished.set()
        thread.join()
    usage = StageUsage(stage_name, start_time, time.monotonic() - start_clock, samples)
    write_json(_USAGE_DIRECTORY / model_name / f"{stage_name}.json", asdict(usage))


def read_usage(model_name: str) -> list[StageUsage]:
    """Return the records of the stages that ran since `discard_usage`, oldest first."""
    records = []
    for path in _list_record_files(model_name):
        with suppress(ValueError, TypeError):  # a corrupt record must not stop a registration
            records.append(StageUsage(**read_json(path)))
    return sorted(records, key=lambda usage: usage.start_time)


def discard_usage(model_name: str) -> None:
    for path in _list_record_files(model_name):
        path.unlink()


def _list_record_files(model_name: str) -> list[Path]:
    return list((_USAGE_DIRECTORY / model_name).glob("*.json"))


def _collect_samples(samples: list[tuple[float, dict[str, float]]], stage_finished: Event) -> None:
    """Append to `samples` at each interval, and once more when `stage_finished` is set."""
    psutil.cpu_percent()  # starts this thread's first measurement interval
    previous_cpu_seconds, _ = _measure_process_tree()
    previous_clock = time.monotonic()
    is_last_sample = False
    while not is_last_sample:
        is_last_sample = stage_finished.wait(_SAMPLE_INTERVAL_SECONDS)
        cpu_seconds, resident_bytes = _measure_process_tree()
        clock = time.monotonic()
        core_count = max(0, cpu_seconds - previous_cpu_seconds) / (clock - previous_clock)
        # The first two have the names and the meaning of MLflow's own system metrics.
        values = {
            "cpu_utilization_percentage": psutil.cpu_percent(),
            "system_memory_usage_megabytes": round(psutil.virtual_memory().used / 1e6, 1),
            "stage_cpu_cores": round(core_count, 2),
            "stage_memory_megabytes": round(resident_bytes / 1e6, 1),
        }
        samples.append((time.time(), values))
        previous_cpu_seconds = cpu_seconds
        previous_clock = clock


def _measure_process_tree() -> tuple[float, int]:
    """Return the CPU seconds, including those of exited children, and the resident bytes."""
    cpu_seconds = 0.0
    resident_bytes = 0
    stage_process = psutil.Process()
    for process in [stage_process, *stage_process.children(recursive=True)]:
        with suppress(psutil.Error):  # a worker may exit at any time
            times = process.cpu_times()
            cpu_seconds += times.user + times.system + times.children_user + times.children_system
            resident_bytes += process.memory_info().rss
    return cpu_seconds, resident_bytes
