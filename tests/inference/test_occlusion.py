import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from support import KeywordModel

from crisisflow.inference.occlusion import list_unique_words, remove_words


def test_attributions_use_spelling_of_raw_text():
    texts = ["RT @ana: FLOOD here, flood! #Help http://t.co/x", "Nice lunch", None, "flood"]
    posts = pd.DataFrame({"text": texts, "relevance_words": 1})
    results = KeywordModel().predict(posts, explain=True)
    assert list(results["relevance_words"].fillna("")) == ["FLOOD, #Help", "", "", "flood"]
    assert list(results["relevance_words_input"]) == [1] * 4


def test_duplicate_rows_get_equal_attributions_across_batches():
    texts = [f"flood {index}" if index % 2 else f"lunch {index}" for index in range(100)] * 2
    results = KeywordModel().predict(texts, explain=True)
    assert list(results["relevance_words"].fillna("")) == ["", "flood"] * 100


@given(st.text("abAB #@'é水🌊.", max_size=20))
def test_tokenization_preserves_raw_text(text):
    assert remove_words(text, []) == text
    assert all(word in text for word in list_unique_words(text))
