"""The integer hash behind text hashes and sampling salts. Changing it changes every split."""

from crisisflow.files import hash_values


def hash_to_integer(text: str) -> int:
    """Return a stable 60-bit hash of `text`, which fits an int64 column."""
    return int(hash_values(text)[:15], 16)
