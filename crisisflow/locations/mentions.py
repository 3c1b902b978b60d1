"""Find the spans of a post that may be locations."""

import math
from typing import NamedTuple

from crisisflow.locations.gazetteer import Entry, Gazetteer
from crisisflow.locations.landmarks import match_landmark
from crisisflow.locations.matching import NameMatch, is_ordinary_word, is_rare_name, match_name
from crisisflow.locations.places import Level
from crisisflow.locations.tokens import TokenizedPost
from crisisflow.locations.vocabulary import NON_PLACES, STORM_TITLES, WEAK_PREPOSITIONS
from crisisflow.locations.wording import compute_null_weight, has_cue, has_division_prefix
from crisisflow.text.tokenization import is_hazard_word


class Span(NamedTuple):
    """A candidate mention, with its character offsets.

    Without `entries`, it is a street, a landmark or an unlisted name, and `null_weight` is 0 if its
    wording alone makes it a mention.
    """

    start: int
    end: int
    key: str
    entries: tuple[Entry, ...]
    null_weight: float
    has_cue: bool
    is_lower_case: bool
    is_storm: bool
    is_embedded: bool  # part of a longer hashtag
    is_bare: bool = False  # a minor name with no preposition, "#" or comma, like a person's


def find_spans(text: str, gazetteer: Gazetteer) -> list[Span]:
    """Return the candidate mentions of `text`, in order and without overlaps."""
    post = TokenizedPost(text, gazetteer)
    spans = []
    stop = 0
    for first in range(len(post.tokens)):
        if first < stop or is_ordinary_word(post, first):
            continue
        name = match_name(post, first)
        stop = name.stop
        if name.key in NON_PLACES:
            continue
        landmark_stop = match_landmark(post, name)
        if landmark_stop > name.stop:
            stop = landmark_stop
            spans.append(_build_unlisted_span(post, first, stop, is_landmark=True))
        elif name.entries:
            spans.append(_build_listed_span(post, name))
        elif is_rare_name(post, first):
            stop = first + 2 if _continues_rare_name(post, first + 1) else first + 1
            spans.append(_build_unlisted_span(post, first, stop, is_landmark=False))
    return spans


def _continues_rare_name(post: TokenizedPost, index: int) -> bool:
    if not post.get_next_key(index) or post.tokens[index].gap != " ":
        return False
    is_name = post.tokens[index].text.istitle() and is_rare_name(post, index)
    return is_name and not match_name(post, index).entries


def _build_unlisted_span(post: TokenizedPost, first: int, stop: int, is_landmark: bool) -> Span:
    """A landmark is a mention, and so is a rare capitalized word with a cue."""
    tokens = post.tokens[first:stop]
    # A hazard word follows the name of an event, as in "Woolsey Fire".
    is_cued = has_cue(post, first, stop) and not is_hazard_word(post.get_next_key(stop))
    is_embedded = post.is_embedded(first, stop)
    is_mention = is_landmark or (is_cued and tokens[0].text.istitle() and not is_embedded)
    return Span(
        start=tokens[0].start,
        end=tokens[-1].end,
        key=" ".join(token.key for token in tokens),
        entries=(),
        null_weight=0 if is_mention else math.inf,
        has_cue=is_cued,
        is_lower_case=tokens[0].text.islower(),
        is_storm=post.get_previous_key(first) in STORM_TITLES,
        is_embedded=is_embedded,
    )


def _build_listed_span(post: TokenizedPost, name: NameMatch) -> Span:
    first, stop, key, entries = name
    token = post.tokens[first]
    is_cued = has_cue(post, first, stop)
    has_prefix = token.is_caseless and has_division_prefix(post, first)
    suffix = post.get_next_key(stop)
    has_suffix = suffix == "county" or (
        suffix in ("city", "parish") and post.tokens[stop].is_capitalized
    )
    is_wide = any(entry.place.level > Level.COUNTY and entry.is_major for entry in entries)
    return Span(
        start=post.tokens[first - 1].start if has_prefix else token.start,
        end=post.tokens[stop if has_suffix else stop - 1].end,
        key=key,
        entries=entries,
        null_weight=compute_null_weight(post, name),
        has_cue=is_cued,
        is_lower_case=token.text.islower() and token.hashtag < 0,
        is_storm=post.get_previous_key(first) in STORM_TITLES and not is_wide,
        is_embedded=post.is_embedded(first, stop),
        is_bare=not (is_cued or name.is_major) and _is_bare(post, first, stop),
    )


def _is_bare(post: TokenizedPost, first: int, stop: int) -> bool:
    if post.get_previous_key(first) in WEAK_PREPOSITIONS or post.tokens[first].hashtag >= 0:
        return False
    return not any("," in token.gap for token in post.tokens[first : stop + 1])
