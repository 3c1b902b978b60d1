"""Assign each post to the student that reads its language, and flag the unsupported languages."""

from typing import NamedTuple

import numpy as np

from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.text.language import (
    UNDETERMINED,
    find_unsupported_languages,
    has_distress_word,
    has_unsupported_passage,
    identify_language,
)
from crisisflow.types import Array

_MIN_WORD_COUNT = 4  # of a post in another language that can be dismissed


class Routing(NamedTuple):
    """Each field has an item per post."""

    is_multilingual: Array  # true if the multilingual student scores the post
    is_unsupported: Array
    thresholds: Array  # the minimum relevance probability that passes


def route_texts(cleaned_texts: list[str], manifest: TriageManifest) -> Routing:
    is_unsupported = find_unsupported_languages(cleaned_texts, manifest.languages)
    is_multilingual = np.zeros_like(is_unsupported)
    thresholds = np.full(len(cleaned_texts), manifest.threshold)
    if not manifest.multilingual:
        return Routing(is_multilingual, is_unsupported, thresholds)
    threshold_by_language = manifest.multilingual.thresholds
    supported_languages = manifest.supported_languages
    for index in np.flatnonzero(is_unsupported):
        text = cleaned_texts[index]
        language = identify_language(text)
        # Such a post is often English slang, which must not load the multilingual student.
        is_multilingual[index] = not (language == UNDETERMINED and text.isascii())
        if language in threshold_by_language:
            # The identifier can take a short call for help for one in a related language.
            always_passes = has_distress_word(text) or len(text.split()) < _MIN_WORD_COUNT
            thresholds[index] = 0 if always_passes else threshold_by_language[language]
            is_unsupported[index] = has_unsupported_passage(text, supported_languages)
    return Routing(is_multilingual, is_unsupported, thresholds)
