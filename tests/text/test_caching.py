import tracemalloc

import pytest
from support import load_default_params

from crisisflow.text.caching import cache_short_strings
from crisisflow.text.normalization import normalize_text
from crisisflow.text.tokenization import HAZARD_WORDS, create_hazard_matcher, is_hazard_word

NORMALIZATION = load_default_params("normalise.expand_abbreviations=true").normalise
match_groups = create_hazard_matcher(HAZARD_WORDS)


def test_cache_skips_long_keys_and_limits_entry_count():
    computed_keys = []

    def to_uppercase(key):
        computed_keys.append(key)
        return key.upper()

    cached_function = cache_short_strings(to_uppercase, max_key_length=2, max_entries=2)
    keys = ["aa", "aa", "long", "long", "b", "aa", "c", "aa"]
    assert [cached_function(key) for key in keys] == [key.upper() for key in keys]
    assert computed_keys == ["aa", "long", "long", "b", "c", "aa"]


@pytest.mark.parametrize(
    "process_word",
    [
        is_hazard_word,
        lambda word: match_groups([word]),
        lambda word: normalize_text(word, NORMALIZATION),
    ],
    ids=["is_hazard_word", "hazard_matcher", "normalize_text"],
)
def test_long_words_are_not_retained(process_word):
    process_word("warmup")
    tracemalloc.start()
    try:
        for index in range(50):
            process_word(f"{index}{'x' * 9990}")
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained_bytes < 100_000  # the words total 500,000 bytes
