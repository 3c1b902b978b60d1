"""Replace hazard words with synonyms, so that a model knows words that its events never used."""

import re
from random import Random

# Model-written. Words with a common figurative sense, such as `blast`, are left out.
_SYNONYM_SETS = (
    ("hurricane", "cyclone", "typhoon"),
    ("earthquake", "quake", "tremor", "temblor"),
    ("wildfire", "bushfire", "forest fire", "brush fire"),
    ("tornado", "twister"),
)
_SYNONYMS_BY_WORD = {word: words for words in _SYNONYM_SETS for word in words}
_WORD_PATTERN = re.compile(rf"\b({'|'.join(_SYNONYMS_BY_WORD)})(?=s?\b)", re.IGNORECASE | re.ASCII)


def swap_hazard_synonyms(text: str, seed: int) -> str:
    """Replace each hazard word with a random synonym. A word that repeats gets the same one."""

    def choose_synonym(match: re.Match[str]) -> str:
        word = match[0].lower()
        synonym = Random(seed).choice([name for name in _SYNONYMS_BY_WORD[word] if name != word])
        return synonym.capitalize() if match[0][0].isupper() else synonym

    return _WORD_PATTERN.sub(choose_synonym, text)
