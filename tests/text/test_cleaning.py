import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_default_params

from crisisflow.text.cleaning import clean_text, extract_tag_words
from crisisflow.text.hashtags import split_hashtag

DEFAULT_CONFIG = load_default_params().clean


@pytest.mark.parametrize(
    ("raw_text", "expected"),
    [
        ("RT @news: Bridge closed http://example.org/a1", "Bridge closed"),
        ("Bridge closed via @news", "Bridge closed"),
        ("@mayor we need boats", "we need boats"),
        ("write to help@example.org.", "write to ."),
        ('<a href="x">Boats</a><br/>here <sigh> <3', "Boats here <sigh> <3"),
        ("trapped@home.please help", "trapped@home.please help"),
        ("food &amp;amp; water &gt; toys", "food & water > toys"),
        ("the cafÃ© is gone", "the café is gone"),
        ("don\x89Ûªt go out", "don't go out"),
        ("Roads shut htt…", "Roads shut"),
        ("Roads shut http: ...", "Roads shut"),
        ("stay safe 🙏🏽 all", "stay safe all"),
        ("🔥", "fire"),
        ("#PrayForMarlow tonight", "Pray For Marlow tonight"),
        ("two\r\nlines", "two lines"),
        ("http://example.org @someone", ""),
    ],
)
def test_clean_text_with_default_config(raw_text, expected):
    assert clean_text(raw_text, DEFAULT_CONFIG) == expected


@pytest.mark.parametrize(
    "text", ["زلزال قوي في المدينة", "地震で家が倒れた", "बाढ़ में मदद चाहिए", "Пожар в лесу", "NA"]
)
def test_clean_text_preserves_other_scripts(text):
    assert clean_text(text, DEFAULT_CONFIG) == text


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("mentions=keep", "@ann Big Flood"),
        ("hashtags=keep", "#BigFlood"),
        ("hashtags=drop", ""),
        ("emoji=words", "Big Flood water wave"),
        ("emoji=keep", "Big Flood 🌊"),
    ],
)
def test_config_controls_mentions_hashtags_and_emoji(override, expected):
    config = load_default_params(f"clean.{override}").clean
    assert clean_text("@ann #BigFlood 🌊 now", config) == f"{expected} now".strip()


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("yycflood", "yyc flood"),
        ("ABflood", "AB flood"),
        ("NSWFires", "NSW Fires"),
        ("staysafe", "stay safe"),
        ("earthquake", "earthquake"),
        ("flood_2013", "flood 2013"),
        ("地震", "地震"),
    ],
)
def test_split_hashtag_finds_word_boundaries(tag, expected):
    assert split_hashtag(tag) == expected


@given(st.from_regex(r"[A-Za-z0-9_é]{1,30}", fullmatch=True))
def test_split_hashtag_preserves_characters(tag):
    assert split_hashtag(tag).replace(" ", "") == tag.replace("_", "")


@given(st.text())
def test_clean_text_normalizes_whitespace(text):
    cleaned = clean_text(text, DEFAULT_CONFIG)
    assert cleaned == " ".join(cleaned.split())


def test_extract_tag_words_reads_hashtags_and_urls():
    post = "Hi #PrayForBohol http://example.org/news/river-floods#top http://example.org/aB3dEfg"
    assert extract_tag_words(post) == "Pray For Bohol news river floods"


@pytest.mark.parametrize(
    ("step", "text"),
    [("html", "a <br> b"), ("links", "a http://example.org b"), ("emails", "a x@example.org b")],
)
def test_keep_disables_step(step, text):
    assert clean_text(text, DEFAULT_CONFIG) == "a b"
    assert clean_text(text, DEFAULT_CONFIG.model_copy(update={step: "keep"})) == text


def test_overlong_numeric_entity_does_not_raise():
    assert clean_text(f"flood &#{'1' * 5000};", load_default_params().clean).startswith("flood")
