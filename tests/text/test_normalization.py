import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_default_params

from crisisflow.text.normalization import normalize_text

DEFAULT_CONFIG = load_default_params().normalise
STEPS = list(DEFAULT_CONFIG.model_dump())


def create_config(*enabled_steps):
    return DEFAULT_CONFIG.model_copy(update=dict.fromkeys(enabled_steps, True))


@pytest.mark.parametrize(
    ("step", "text", "expected"),
    [
        (
            "expand_contractions",
            "We can't, it's Ann's, I'd've",
            "We can not, it is Ann's, I would have",
        ),
        ("expand_abbreviations", "Ppl need help, pls", "people need help, please"),
        ("lower_case", "Boats NOW", "boats now"),
        ("drop_stop_words", "The fire is in our street", "fire street"),
        ("drop_punctuation", "don't go-out, now!", "dont go out now"),
        ("lemmatise", "children were evacuated", "child be evacuate"),
        ("stem", "flooding damages", "flood damag"),
    ],
)
def test_step_applies_only_when_enabled(step, text, expected):
    assert normalize_text(text, create_config(step)) == expected
    assert normalize_text(text, DEFAULT_CONFIG) == text


def test_long_contraction_chain_is_expanded():
    assert (
        normalize_text("I" + "'d" * 4000, create_config("expand_contractions")).count("would")
        == 4000
    )


@given(st.text(min_size=1), st.sets(st.sampled_from(STEPS)))
def test_normalize_text_never_returns_empty(text, steps):
    assert normalize_text(text, create_config(*steps))
