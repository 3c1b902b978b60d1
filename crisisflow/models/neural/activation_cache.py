"""Cache the outputs of frozen layers, so that they are computed once per input."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from crisisflow.cache import SqliteCache
from crisisflow.files import hash_values
from crisisflow.models.neural.device import describe_numerics, get_storage_dtype


def to_storage_dtype(activations: Tensor) -> Tensor:
    """Round `activations` as the cache does. Inference rounds too, so that it matches training."""
    return activations.to(get_storage_dtype())


def hash_network(network: nn.Module, *options: object) -> str:
    """Hash everything that activations depend on: weights, `options`, device type and dtype.

    A checkpoint's name is not enough, because its weights can change under that name.
    """
    hasher = hashlib.sha256()
    for tensor in network.state_dict().values():
        hasher.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return hash_values(hasher.hexdigest(), options, *describe_numerics())


class ActivationCache:
    """Maps keys to tensors of shape (rows, `hidden_size`).

    If `cache_directory` is None, the cache is in memory and `get_network_hash` is not called.
    """

    def __init__(
        self, cache_directory: Path | None, get_network_hash: Callable[[], str], hidden_size: int
    ) -> None:
        path = None
        if cache_directory:
            path = cache_directory / "activations" / f"{get_network_hash()}.sqlite"
        self._cache = SqliteCache(path)
        self._hidden_size = hidden_size

    def find_missing(self, keys: Iterable[str]) -> list[str]:
        return self._cache.find_missing(keys)

    def put(self, keys: Sequence[str], batch: Tensor) -> None:
        rows = to_storage_dtype(batch).cpu().view(torch.int16).numpy()  # NumPy has no bfloat16
        self._cache.put(keys, (row.tobytes() for row in rows))

    def __getitem__(self, key: str) -> Tensor:
        values = torch.frombuffer(bytearray(self._cache[key]), dtype=get_storage_dtype())
        return values.view(-1, self._hidden_size)
