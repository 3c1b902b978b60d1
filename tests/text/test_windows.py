import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT, WINDOW_SIZE, TokenLimit
from crisisflow.types import MAX_CHARACTERS


def create_byte_limit(max_tokens):
    return TokenLimit.from_tokenizer(max_tokens, str.encode)


@given(st.text("ab ,é水한🌊", max_size=300), st.integers(4, 60))
def test_windows_fit_the_limit_and_cover_every_character(text, max_tokens):
    spans = create_byte_limit(max_tokens).list_spans(text)
    covered_indices = {index for span in spans for index in range(*span)}
    assert covered_indices >= {index for index, character in enumerate(text) if character != " "}
    assert all(len(text[start:end].encode()) <= max_tokens for start, end in spans)


def test_only_texts_over_the_limit_are_split():
    texts = ["a" * 20, "a" * 21, "水" * 6, "水" * 7, ""]
    assert list(create_byte_limit(20).split_texts(texts)) == [1, 3]


def test_passage_of_half_a_window_is_whole_in_some_window():
    words = [f"w{index}" for index in range(131)]
    windows = DEFAULT_TOKEN_LIMIT.split_texts([" ".join(words)])[0]
    for start in range(len(words)):
        passage = " ".join(words[start : start + WINDOW_SIZE // 2])
        assert any(passage in window for window in windows)


@pytest.mark.parametrize("unit", ["word ", "水", "ก", "홍수 ", "!", "x"])
def test_total_window_length_is_linear(unit):
    text = unit * (MAX_CHARACTERS // len(unit))
    spans = create_byte_limit(96).list_spans(text)
    assert sum(end - start for start, end in spans) <= 4 * len(text)


def test_duplicate_windows_are_returned_once():
    assert DEFAULT_TOKEN_LIMIT.split_texts(["!" * MAX_CHARACTERS]) == {0: ["!" * WINDOW_SIZE]}
