"""Memoization of string functions in bounded memory."""

from collections.abc import Callable


class _BoundedCache[ResultT](dict[str, ResultT]):
    def __init__(
        self, function: Callable[[str], ResultT], max_key_length: int, max_entries: int
    ) -> None:
        self._function = function
        self._max_key_length = max_key_length
        self._max_entries = max_entries

    def __missing__(self, key: str) -> ResultT:
        result = self._function(key)
        if len(key) <= self._max_key_length:
            if len(self) >= self._max_entries:
                self.clear()
            self[key] = result
        return result


def cache_short_strings[ResultT](
    function: Callable[[str], ResultT], max_key_length: int = 64, max_entries: int = 2**16
) -> Callable[[str], ResultT]:
    """Memoize `function` for arguments of at most `max_key_length` characters.

    The cache is cleared when it has `max_entries`. `lru_cache` alone would retain arguments of any
    length, and a length check in front of it would add a Python call to every cache hit.
    """
    return _BoundedCache(function, max_key_length, max_entries).__getitem__
