"""Caches keyed by content: on disk in SQLite, outside DVC's outputs, or in memory."""

import os
import sqlite3
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache

from crisisflow.errors import CorruptCacheError, iterate_causes

# The capacity of a memoizer, and the fixed cost of each entry, in characters of key text.
_MEMOIZER_CAPACITY = 2**25
_ENTRY_OVERHEAD = 900
_CHECKSUM_BYTES = 4
_LOCK_TIMEOUT_SECONDS = 300  # the process of another GPU may be writing
_CORRUPTION_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


@contextmanager
def detect_corruption(database_path: Path | None) -> Iterator[None]:
    """Convert SQLite's corruption errors, even wrapped ones, to `CorruptCacheError`."""
    try:
        yield
    except Exception as error:
        # The low byte of an extended result code is its primary code.
        codes = {getattr(cause, "sqlite_errorcode", 0) % 256 for cause in iterate_causes(error)}
        if database_path and codes & _CORRUPTION_CODES:
            raise CorruptCacheError(database_path) from error
        raise


class SqliteCache:
    """Map strings to checksummed bytes in the SQLite file `path`, or in memory if it is None."""

    def __init__(self, path: Path | None) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                os.utime(path)  # eviction removes the least recently used file first
        self._path = path
        # The finalizer can run in any thread.
        self._connection = sqlite3.connect(
            path or ":memory:", timeout=_LOCK_TIMEOUT_SECONDS, check_same_thread=False
        )
        # A connection is in a reference cycle, and would hold its memory until garbage collection.
        weakref.finalize(self, self._connection.close)
        for pragma in ("page_size = 16384", "journal_mode = WAL", "synchronous = NORMAL"):
            self._query_scalar(f"PRAGMA {pragma}")
        self._query_scalar("CREATE TABLE IF NOT EXISTS cache (text TEXT PRIMARY KEY, value BLOB)")

    def find_missing(self, keys: Iterable[str]) -> list[str]:
        """Return the unique `keys` that have no value, in order."""
        query = "SELECT 1 FROM cache WHERE text = ?"
        return [key for key in dict.fromkeys(keys) if not self._query_scalar(query, key)]

    def put(self, keys: Sequence[str], values: Iterable[bytes]) -> None:
        with detect_corruption(self._path), self._connection:
            rows = zip(keys, (value + _compute_checksum(value) for value in values), strict=True)
            self._connection.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?)", rows)

    def __getitem__(self, key: str) -> bytes:
        query = "SELECT CAST(value AS BLOB) FROM cache WHERE text = ?"
        blob: bytes = self._query_scalar(query, key) or b""
        value = blob[:-_CHECKSUM_BYTES]
        if self._path and blob[-_CHECKSUM_BYTES:] != _compute_checksum(value):
            raise CorruptCacheError(self._path)
        return value

    def _query_scalar(self, query: str, *parameters: str) -> Any:
        with detect_corruption(self._path):
            row = self._connection.execute(query, parameters).fetchone()
        return row[0] if row else None


def _compute_checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(_CHECKSUM_BYTES)


class BatchMemoizer[KeyT, ValueT]:
    """Memoize a batch function per item, in a thread-safe LRU cache of about 30 MB.

    `get_key_size` returns the character count of a key, or None if it must not be cached.
    """

    def __init__(self, get_key_size: Callable[[KeyT], int | None]) -> None:
        self._get_key_size = get_key_size
        # `getsizeof` receives only the value, so each entry is a (value, size) pair.
        self._entries: LRUCache[KeyT, tuple[ValueT, int]] = LRUCache(
            _MEMOIZER_CAPACITY, getsizeof=itemgetter(1)
        )
        self._lock = Lock()

    def get_or_compute(
        self, keys: Sequence[KeyT], compute_values: Callable[[list[KeyT]], Iterable[ValueT]]
    ) -> list[ValueT]:
        """Return a value for each key, calling `compute_values` on the unique cache misses."""
        entries = self._entries
        unique_keys = dict.fromkeys(keys)
        with self._lock:
            values = {key: entries[key][0] for key in unique_keys if key in entries}
        missing_keys = [key for key in unique_keys if key not in values]
        if missing_keys:
            computed_values = dict(zip(missing_keys, compute_values(missing_keys), strict=True))
            self._store_values(computed_values)
            values |= computed_values
        return [values[key] for key in keys]

    def _store_values(self, values: dict[KeyT, ValueT]) -> None:
        with self._lock:
            for key, value in values.items():
                key_size = self._get_key_size(key)
                if key_size is not None:
                    self._entries[key] = value, key_size + _ENTRY_OVERHEAD
