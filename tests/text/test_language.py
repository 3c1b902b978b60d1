import pytest

from crisisflow.text.language import find_unsupported_languages, identify_language


@pytest.mark.parametrize(
    "text",
    [
        "Estamos atrapados, no podemos salir",
        "AIUTO SIAMO BLOCCATI",
        "ساعدونا",
        "助けて",
        "Ayúdenme",
        "socorro",
        "Hilfe!",
        "Nou bezwen manje ak dlo please",
        "Wir sind in Not und brauchen Wasser, so was am Hafen",
    ],
)
def test_short_non_english_post_is_unsupported(text):
    assert list(find_unsupported_languages([text], ["en"])) == [True]
    assert list(find_unsupported_languages([text], "all")) == [False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sove nou", "ht"),
        ("SOVE NOU", "ht"),
        ("Rescue po pls Marikina", "tl"),
        ("need agua por favor", "es"),
        ("Yardım edin", "tr"),
        ("الميه دخلت البيت ومش عارفين نخرج", "ar"),
    ],
)
def test_short_or_mixed_post_is_identified(text, expected):
    assert identify_language(text) == expected
    assert list(find_unsupported_languages([text], ["en"])) == [True]
    assert list(find_unsupported_languages([text], ["en", expected])) == [False]


def test_marker_word_in_a_name_or_a_long_english_post_is_ignored():
    texts = ["Flood on the Po river", "Send checks to PO Box 12", "the po po came and took his car"]
    assert not find_unsupported_languages(texts, ["en"]).any()


def test_marker_that_is_a_word_of_a_supported_language_is_ignored():
    texts = ["Je pense que la route est coupée", "Aspettiamo ancora un po in casa"]
    assert not find_unsupported_languages(texts, ["en", "fr", "it"]).any()


def test_slang_and_names_are_supported():
    texts = ["", "lol", "ok bye", "so tired rn", "123", "Flood in Cagayan de Oro", "🙏"]
    assert not find_unsupported_languages(texts, ["en"]).any()


def test_listed_language_is_supported():
    assert not find_unsupported_languages(
        ["Estamos atrapados, no podemos salir"], ["en", "es"]
    ).any()


ENGLISH_PREAMBLE = "We went to the library and then had a lovely lunch with my sister. " * 12


@pytest.mark.parametrize(
    "passage",
    [
        "Estamos atrapados, no podemos salir.",
        "ESTAMOS ATRAPADOS, NO PODEMOS SALIR.",
        "Das Wasser steht schon im Keller.",
        "Socorro!",
        "Помогите, мы на крыше.",
    ],
)
def test_long_english_text_does_not_hide_other_language(passage):
    texts = [
        ENGLISH_PREAMBLE,
        f"{ENGLISH_PREAMBLE}{passage}",
        f"{passage} {ENGLISH_PREAMBLE}",
        f"{passage} " * 60 + "We are trapped on the roof.",
    ]
    assert list(find_unsupported_languages(texts, ["en"])) == [False, True, True, True]


@pytest.mark.parametrize(
    "names",
    [
        "Tuguegarao, Ilagan, Cauayan, Bayombong, Cabarroguis, Tabuk, Lagawe, Bangued",
        "Santa Cruz de la Sierra, San Ignacio de Moxos, Puerto Villarroel, Villa Tunari",
    ],
)
def test_list_of_place_names_does_not_flag_long_english_text(names):
    text = f"{ENGLISH_PREAMBLE}The roads are closed in {names}."
    assert not find_unsupported_languages([text], ["en"]).any()
