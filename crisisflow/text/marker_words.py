"""Words that identify the language of a post that is too short or too mixed for statistics.

The lists are model-written, in lower case and without accents. No entry is an English word.
"""

from collections import defaultdict

from crisisflow.text.tokenization import get_word_pattern, strip_accents

_WORDS_BY_LANGUAGE = {
    "de": "bitte brauchen hilfe nicht und wir",
    "es": "agua atrapada atrapadas atrapado atrapados auxilio ayuda ayudanos ayuden ayudenme "
    "ayudennos estamos estoy heridos necesitamos necesito por porfavor que rescate socorro urgente",
    "fr": "aidez avons besoin nous sauvez secours sommes svp vous",
    "hi": "bachao hai hamari hume jaldi karo madad nahi",
    "ht": "anmwe anmwey anpil bezwen dlo ede edem genyen manje mwen nou pitit pou sekou silvouple "
    "souple sove tanpri",
    "id": "bantuan butuh kami mohon saya terjebak tidak tolong",
    "it": "abbiamo aiutateci aiuto bisogno bloccati siamo soccorso sono urgente",
    "pl": "pomoc pomocy prosze ratunku",
    "pt": "agua ajuda ajudem estamos estou nao por precisamos presos que socorro urgente",
    "sw": "msaada tafadhali tunahitaji tusaidie",
    "tl": "ako ang baha bahay dito kailangan kami kayo mga namin naman natin ng niyo nyo opo paki "
    "po saklolo sila tulong tulungan wala walang yung",
    "tr": "acil enkaz imdat lutfen yardim",
}
_DOTLESS_I = str.maketrans("\N{LATIN SMALL LETTER DOTLESS I}", "i")


def _index_languages() -> dict[str, set[str]]:
    languages_by_word = defaultdict(set)
    for language, words in _WORDS_BY_LANGUAGE.items():
        for word in words.split():
            languages_by_word[word].add(language)
    return dict(languages_by_word)


_LANGUAGES_BY_WORD = _index_languages()


def list_marker_languages(text: str) -> list[set[str]]:
    """Return the possible languages of each marker word of `text`.

    A capitalized word counts only at the start or in a post in capitals, as it may be a name.
    """
    text = text.lower() if text.isupper() else text
    if not text.isascii():
        text = strip_accents(text).translate(_DOTLESS_I)
    words = get_word_pattern(text).findall(text)
    if words and words[0].istitle():
        words[0] = words[0].lower()
    return [_LANGUAGES_BY_WORD[word] for word in words if word in _LANGUAGES_BY_WORD]
