"""Locate the posts of one feed, in order."""

import re
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from crisisflow.heads import LABEL_SEPARATOR
from crisisflow.io.formats import ROW_BATCH_SIZE
from crisisflow.locations.context import FeedContext, Observation
from crisisflow.locations.gazetteer import load_gazetteer
from crisisflow.locations.mentions import Span, find_spans
from crisisflow.locations.places import Level, Place
from crisisflow.locations.resolution import Mention, Resolver

_MAX_NESTED_DISTANCE_KM = 30
_MIN_CERTAIN_PROBABILITY = 0.9
_MAX_OBSERVED_KEY_LENGTH = 100  # bounds the memory of the context
# Between a neighborhood's first word and its town, as in "Concepcion Uno, Marikina".
_ADDRESS_GAP_PATTERN = re.compile(r"(?: \w+)?, ?|(?: [A-Z\d]\w*)? ")
_MAX_ADDRESS_MENTIONS = 2  # the word in that gap may be a mention too


class Location(NamedTuple):
    """The output columns for one post. All are None for a post that was not searched."""

    locations: str | None = None
    place: str | None = None
    latitude: float | None = None
    longitude: float | None = None


class Locator:
    """Keeps the context of one feed between calls of `locate_texts`.

    A post is resolved with the earlier posts, and with the later ones of its block of
    `ROW_BATCH_SIZE`. If `is_streaming`, a block is one post, so that results do not depend on how
    many posts arrive together.
    """

    def __init__(self, is_streaming: bool = False) -> None:
        self._block_size = 1 if is_streaming else ROW_BATCH_SIZE
        self._gazetteer = load_gazetteer()
        self._context = FeedContext()

    def locate_texts(self, texts: Sequence[str | None]) -> list[Location]:
        """Return the location of each of the feed's next posts. A None is skipped."""
        locations = []
        for block in batched(texts, self._block_size, strict=False):
            # A repeated post is located once, and adds nothing to the context.
            unique_texts = [text for text in dict.fromkeys(block) if text is not None]
            spans_by_text = {text: find_spans(text, self._gazetteer) for text in unique_texts}
            self._observe_posts(spans_by_text)
            resolver = Resolver(self._gazetteer, self._context)
            locations_by_text: dict[str | None, Location] = {None: Location()}
            for text, spans in spans_by_text.items():
                locations_by_text[text] = _build_location(text, resolver.resolve_spans(text, spans))
            locations += [locations_by_text[text] for text in block]
        return locations

    def _observe_posts(self, spans_by_text: dict[str, list[Span]]) -> None:
        """Add each span to the context, with the place that it has without any context."""
        resolver = Resolver(self._gazetteer, FeedContext())
        for text, spans in spans_by_text.items():
            anchors = {span.start: place for span, place, _ in resolver.resolve_spans(text, spans)}
            self._context.add_observations(
                Observation.from_span(span, anchors.get(span.start))
                for span in spans
                # An unlisted lower-case word is mostly a word of another language.
                if (span.entries or not span.is_lower_case)
                and len(span.key) <= _MAX_OBSERVED_KEY_LENGTH
            )


def _build_location(text: str, mentions: list[Mention]) -> Location:
    """List a name inside a longer hashtag, which is often a topic, only if it gives the place."""
    best = _select_most_specific(
        [
            mention
            for index, mention in enumerate(mentions, 1)
            if not any(
                _is_neighborhood(text, mention, other)
                for other in mentions[index : index + _MAX_ADDRESS_MENTIONS]
            )
        ]
    )
    names = dict.fromkeys(
        text[mention.span.start : mention.span.end]
        for mention in mentions
        if mention is best or not mention.span.is_embedded
    )
    locations = LABEL_SEPARATOR.join(names)
    if not (best and best.place):
        return Location(locations)
    return Location(locations, best.place.label, best.place.latitude, best.place.longitude)


def _is_neighborhood(text: str, mention: Mention, other: Mention) -> bool:
    """Test whether `mention` is an unlisted part of the town `other`, with a distant namesake."""
    place, town = mention.place, other.place
    if not (place and town and place.level == town.level == Level.TOWN):
        return False
    return (
        len(mention.span.entries) > 1
        and place.population < town.population
        and bool(_ADDRESS_GAP_PATTERN.fullmatch(text, mention.span.end, other.span.start))
        and place.compute_distance_km(town.latitude, town.longitude) > _MAX_NESTED_DISTANCE_KM
        # `other` may also name a division, as in "Carcar, Cebu".
        and not any(
            division.level > Level.TOWN and division.region in ("", place.region)
            for division, _ in other.span.entries
        )
    )


def _select_most_specific(mentions: list[Mention]) -> Mention | None:
    """Prefer the lowest level, then certainty, a cue and order. A part of that town wins."""
    resolved = [(mention, mention.place) for mention in mentions if mention.place]
    if not resolved:
        return None

    def rank_mention(item: tuple[Mention, Place]) -> tuple[int, bool, bool, bool]:
        mention, place = item
        is_uncertain = mention.probability < _MIN_CERTAIN_PROBABILITY
        return place.level, mention.span.is_embedded, is_uncertain, not mention.span.has_cue

    best, best_place = min(resolved, key=rank_mention)
    for mention, place in resolved:
        is_part = (
            place.level == Level.TOWN
            and not mention.span.is_embedded
            and place.population < best_place.population / 2
            and place.compute_distance_km(best_place.latitude, best_place.longitude)
            <= _MAX_NESTED_DISTANCE_KM
        )
        if is_part:
            return mention
    return best
