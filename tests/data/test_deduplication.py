import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.data.deduplication import group_duplicates

POST = "the old bridge on mill lane was washed away during the night"
TEXTS = st.lists(
    st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=8).map(" ".join),
    min_size=1,
    max_size=12,
)


def get_groups(texts, ids=None):
    ids = pd.Series(ids or [str(index) for index in range(len(texts))])
    return list(group_duplicates(ids, pd.Series(texts), 0.7)["group"])


def test_case_punctuation_and_few_added_words_give_duplicates():
    groups = get_groups(
        [POST, POST.upper() + "!!", f"breaking {POST} sadly", "the old mill is open"]
    )
    assert groups[0] == groups[1] == groups[2] != groups[3]


def test_truncated_post_is_a_duplicate_of_the_full_text():
    full_text = f"{POST} and so every family from both villages has no way out"
    assert len(set(get_groups([f"{POST} an...", full_text]))) == 1
    assert len(set(get_groups([POST, full_text]))) == 2


def test_equal_tweet_ids_are_duplicates_but_row_numbers_are_not():
    assert len(set(get_groups(["a", "b"], ["910436058038574191"] * 2))) == 1
    assert len(set(get_groups(["a", "b"], ["7"] * 2))) == 2


def test_posts_without_words_are_grouped_by_raw_text():
    first, second, third = get_groups(["!!", "!!", "?"])
    assert first == second != third


@given(TEXTS)
def test_similar_posts_always_share_a_group(texts):
    groups = get_groups(texts)
    word_sets = [set(text.split()) for text in texts]
    for words_a, group_a in zip(word_sets, groups, strict=True):
        for words_b, group_b in zip(word_sets, groups, strict=True):
            assert group_a == group_b or len(words_a & words_b) / len(words_a | words_b) < 0.8


@given(TEXTS)
def test_groups_are_independent_of_post_order(texts):
    assert get_groups(texts) == get_groups(texts[::-1])[::-1]
