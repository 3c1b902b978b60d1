"""Mask named entities, so that a model cannot learn the names of its training events."""

from collections.abc import Callable, Sequence

from crisisflow.text.tokenization import get_word_pattern, is_hazard_word

# For each word of a text: an entity type such as "place", "" to delete it, or None to keep it.
Tags = list[str | None]
Tagger = Callable[[Sequence[str]], list[Tags]]
# Maps space-joined case-folded words to their replacement: an entity type, or "".
Lexicon = dict[str, str]


def mask_words(text: str, tags: Tags) -> str:
    """Replace each span of equally tagged words, such as "New York", with its tag.

    Hazard words are never replaced.
    """
    if tags.count(None) == len(tags):
        return " ".join(text.split())
    fragments = []
    masked_end = 0
    previous_tag = None
    for match, tag in zip(get_word_pattern(text).finditer(text), tags, strict=True):
        if tag is None or is_hazard_word(match[0]):
            previous_tag = None
            continue
        gap = text[masked_end : match.start()]
        masked_end = match.end()
        if tag != previous_tag or gap.strip(" -"):
            fragments += [gap, tag]
            previous_tag = tag
    fragments.append(text[masked_end:])
    return " ".join("".join(fragments).split())


def mask_texts(texts: Sequence[str], tagger: Tagger) -> list[str]:
    """Mask each of `texts`. A text that would become empty is returned unchanged."""
    return [mask_words(text, tags) or text for text, tags in zip(texts, tagger(texts), strict=True)]


def create_lexicon_tagger(lexicon: Lexicon) -> Tagger:
    """Return a tagger that applies the longest matching entry of `lexicon`, left to right."""
    max_length_by_first_word: dict[str, int] = {}
    for entry in lexicon:
        entry_words = entry.split()
        previous_length = max_length_by_first_word.get(entry_words[0], 0)
        max_length_by_first_word[entry_words[0]] = max(previous_length, len(entry_words))

    def tag_text(text: str) -> Tags:
        words = list(map(str.casefold, get_word_pattern(text).findall(text)))
        tags: Tags = [None] * len(words)
        for start, word in enumerate(words):
            if word not in max_length_by_first_word or tags[start] is not None:
                continue
            max_end = min(start + max_length_by_first_word[word], len(words))
            for end in range(max_end, start, -1):
                tag = lexicon.get(" ".join(words[start:end]))
                if tag is not None:
                    tags[start:end] = [tag] * (end - start)
                    break
        return tags

    return lambda texts: [tag_text(text) for text in texts]
