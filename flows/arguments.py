"""Wrappers that control how Prefect and Dask treat an argument of a task or a flow."""

from typing import Any


class UntraversedArgument[T = Any]:
    """Hides `value` from Prefect and Dask, which visit every item of a collection for futures."""

    def __init__(self, value: T) -> None:
        self.value = value


class ProcessLocal[T](UntraversedArgument[T]):
    """Also omits `value` from serialization, so that it never leaves this process."""

    def __getstate__(self) -> None:
        return None
