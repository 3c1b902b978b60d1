"""Connect to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from prefect_dask import DaskTaskRunner

from crisisflow.errors import TransientError

_CONNECT_TIMEOUT_SECONDS = 15
# Serializes a worker's tasks, because torch's seed and a tokenizer are shared by its threads.
WORKER_LOCK = Lock()


@contextmanager
def connect_cluster(address: str) -> Iterator[tuple[DaskTaskRunner, int]]:
    """Yield a task runner for the scheduler at `address`, and its worker count."""
    runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _CONNECT_TIMEOUT_SECONDS})
    try:
        with runner:
            worker_count = len(runner.client.nthreads())
            if worker_count == 0:
                raise TransientError(f"the Dask scheduler at {address} has no workers")
            yield runner, worker_count
    except OSError as error:
        raise TransientError(f"Dask at {address}: {error}") from error
