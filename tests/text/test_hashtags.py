import random
import string
import time

import pytest
import wordninja
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.text.hashtags import segment_words, split_hashtag

FRAGMENTS = st.sampled_from(["flood", "Pray", "for", "yyc", "a", "in", "s", "quake", "NSW"])
RANDOM_LETTERS = "".join(random.Random(0).choices(string.ascii_lowercase, k=9990))


@given(st.lists(FRAGMENTS | st.text(string.ascii_letters, max_size=5)).map("".join))
def test_segment_words_matches_wordninja(letters):
    assert segment_words(letters) == wordninja.split(letters)


def measure_cpu_seconds(function, argument):
    start_time = time.thread_time()
    function(argument)
    return time.thread_time() - start_time


@pytest.mark.parametrize("tag", [RANDOM_LETTERS, RANDOM_LETTERS.upper()], ids=["lower", "upper"])
def test_long_hashtag_costs_less_than_a_third_of_wordninja(tag):
    split_hashtag("floodwarning")
    assert measure_cpu_seconds(split_hashtag, tag) < measure_cpu_seconds(wordninja.split, tag) / 3
