"""Merging the repeats of a post."""

import random

import pytest

from crisisflow.serving.repeats import PostGroups
from crisisflow.serving.scored_posts import ScoredPost

REQUEST = "Family with two kids trapped on the roof at Block 5 Lot 12 Mill Lane, water is rising"


def group_texts(texts, scores=None, capacity=100):
    groups = PostGroups(capacity)
    for line, (text, score) in enumerate(zip(texts, scores or [1] * len(texts), strict=True)):
        post = ScoredPost(text, line, "", line + 1.0, score, "", "", (), (), None, "", 1, 0, 1)
        groups.add_post(post)
    return groups.list_groups()


@pytest.mark.parametrize(
    "repeat",
    [
        f"RT @ana: {REQUEST} https://t.co/abc",
        f"RT @ana: {REQUEST[:-12]}…",
        f"Oh no, somebody has to go there, they are my neighbors RT @ana: {REQUEST}",
        f"Pls share! {REQUEST.upper()} #rescuePH hurry",
    ],
)
def test_repeat_is_merged_in_either_order(repeat):
    for texts in ([REQUEST, repeat], [repeat, REQUEST]):
        (group,) = group_texts(texts)
        assert (group.post_count, group.first_time, group.last_time) == (2, 1, 2)
        assert "rising" in group.post.text.lower()


@pytest.mark.parametrize(
    "other",
    [
        REQUEST.replace("Mill", "Oak"),
        REQUEST.replace("12", "14"),
        REQUEST.replace("5 Lot 12", "12 Lot 5"),
        REQUEST.replace("two kids", "a wheelchair"),
        "water is rising",
    ],
)
def test_request_from_same_template_stays_distinct(other):
    assert len(group_texts([REQUEST, other])) == 2


def test_generic_post_does_not_join_two_specific_ones():
    generic = "We are trapped on our roof, send a boat to"
    groups = group_texts([generic, f"{generic} Marikina", f"{generic} Pasig"])
    assert [group.post.text.split()[-1] for group in groups] == ["Marikina", "Pasig"]


def test_posts_without_words_are_compared_as_written():
    assert [group.post_count for group in group_texts(["please", "urgent", "please"])] == [2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_eviction_keeps_top_groups_with_exact_counts(seed):
    rng = random.Random(seed)
    numbers = [rng.randrange(200) for _ in range(600)]
    groups = group_texts([f"rescue at house {number}" for number in numbers], numbers, capacity=10)
    expected = [(number, numbers.count(number)) for number in sorted(set(numbers))[::-1][:10]]
    assert [(group.score, group.post_count) for group in groups] == expected
