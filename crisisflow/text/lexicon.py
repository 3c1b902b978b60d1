"""Build a lexicon of event-specific words and entities, so that masking needs no NER model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from crisisflow.config.schema import MaskingConfig
from crisisflow.text.gazetteer import load_place_names
from crisisflow.text.masking import Lexicon, Tags
from crisisflow.text.tokenization import (
    WORD_PATTERN,
    get_word_pattern,
    is_hazard_word,
    tokenize_words,
)

_MIN_EVENT_COUNT = 3  # with fewer events, common words would appear event-specific
_MIN_DOCUMENT_FREQUENCY = 5
_MIN_TAGGED_COUNT = 2
_MIN_TAGGED_FRACTION = 0.7
_MAX_ENTITY_LOWERCASE_FRACTION = 1 / 2
_MAX_PLACE_LOWERCASE_FRACTION = 2 / 3


@dataclass
class WordCounts:
    """Word statistics of a set of posts. They are additive, so each fold is counted only once."""

    # Case-sensitive, over distinct texts.
    spelling_counts: Counter[str] = field(default_factory=Counter)
    event_sizes: Counter[str] = field(default_factory=Counter)
    # Event -> case-folded word -> number of posts that contain it.
    document_frequencies: dict[str, Counter[str]] = field(default_factory=dict)

    @classmethod
    def from_texts(cls, texts: pd.Series, events: pd.Series) -> WordCounts:
        words_by_text = (get_word_pattern(text).findall(text) for text in texts.drop_duplicates())
        counts = cls(Counter(chain.from_iterable(words_by_text)))
        for event, event_texts in texts.groupby(events):
            word_sets = (set(tokenize_words(text)) for text in event_texts)
            counts.event_sizes[str(event)] = len(event_texts)
            counts.document_frequencies[str(event)] = Counter(chain.from_iterable(word_sets))
        return counts

    @classmethod
    def from_parts(cls, parts: Iterable[WordCounts]) -> WordCounts:
        total = cls()
        for part in parts:
            total.spelling_counts.update(part.spelling_counts)
            total.event_sizes.update(part.event_sizes)
            for event, frequencies in part.document_frequencies.items():
                total.document_frequencies.setdefault(event, Counter()).update(frequencies)
        return total


def build_lexicon(
    counts: WordCounts, tags_by_text: Mapping[str, Tags], config: MaskingConfig
) -> Lexicon:
    """Merge event-specific words, entities and place names, excluding hazard words.

    `tags_by_text` is a NER model's output for a sample of the posts in `counts`.
    """
    word_counts: Counter[str] = Counter()
    for spelling, count in counts.spelling_counts.items():
        word_counts[spelling.casefold()] += count
    lowercase_fractions = {
        word: counts.spelling_counts[word] / count for word, count in word_counts.items()
    }

    lexicon = dict.fromkeys(_find_event_words(counts, config), "")
    lexicon |= {
        word: entity_type
        for word, entity_type in _find_entity_words(tags_by_text).items()
        if lowercase_fractions[word] < _MAX_ENTITY_LOWERCASE_FRACTION
    }
    # "Como" is a town, but far more often a Spanish word.
    common_words = {
        word
        for word, fraction in lowercase_fractions.items()
        if fraction > _MAX_PLACE_LOWERCASE_FRACTION and word_counts[word] > 1
    }
    lexicon |= dict.fromkeys(load_place_names() - common_words, "place")
    return {word: lexicon[word] for word in sorted(lexicon) if not is_hazard_word(word)}


def _find_event_words(counts: WordCounts, config: MaskingConfig) -> set[str]:
    """Return the words that are frequent in one event and rare in all others."""
    events = [
        (event_size, counts.document_frequencies[event])
        for event, event_size in sorted(counts.event_sizes.items())
        if event_size >= config.min_event_posts
    ]
    if len(events) < _MIN_EVENT_COUNT:
        return set()
    total_rates: defaultdict[str, float] = defaultdict(float)
    for event_size, frequencies in events:
        for word, frequency in frequencies.items():
            total_rates[word] += frequency / event_size
    return {
        word
        for event_size, frequencies in events
        for word, frequency in frequencies.items()
        if frequency >= _MIN_DOCUMENT_FREQUENCY
        and frequency / event_size > config.min_event_rate
        and frequency / event_size / total_rates[word] > config.min_event_share
    }


def _find_entity_words(tags_by_text: Mapping[str, Tags]) -> Lexicon:
    """Map each word that is tagged in most of its occurrences to its most frequent type."""
    tag_counts_by_word: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for text, tags in tags_by_text.items():
        for word, tag in zip(WORD_PATTERN.findall(text), tags, strict=True):
            tag_counts_by_word[word.casefold()][tag] += 1

    lexicon = {}
    for word, tag_counts in tag_counts_by_word.items():
        min_tagged_count = max(_MIN_TAGGED_COUNT, _MIN_TAGGED_FRACTION * tag_counts.total())
        tag_counts.pop(None, None)
        if tag_counts.total() >= min_tagged_count and len(word) > 1:
            lexicon[word] = str(tag_counts.most_common(1)[0][0])
    return lexicon
