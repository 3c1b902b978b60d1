"""Decide which spans of a post are locations, and which place each one means.

Each reading of a span has a weight, in units of population. That of a place is its population,
multiplied by how much more the post and the feed mention its surroundings than their share of the
world's population predicts. It competes with the span's other places, with a place that the
gazetteer lacks, and with the reading that the span is not a place.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from crisisflow.locations.context import Area, FeedContext, get_cell, list_supported_areas
from crisisflow.locations.gazetteer import Gazetteer
from crisisflow.locations.mentions import Span
from crisisflow.locations.places import Level, Place

_MIN_PLACE_PROBABILITY = 0.6
_SAME_PLACE_KM = 50

_WORLD_POPULATION = 8e9
_MIN_AREA_POPULATION = 2e6
_CELL_BLOCK_POPULATION = 5e6  # a typical population of three by three cells
_MIN_POPULATION = 2000  # a disaster makes a village more prominent than its size does
_PIVOT_POPULATION = 30_000
_COMPRESSION = 0.2
_UNLISTED_PLACE_WEIGHT = 1000
_UNLISTED_LOCAL_PLACE_WEIGHT = 30_000
_OUTSIDE_FEED_FACTOR = 0.3
_FEED_FACTOR = 1
_POST_FACTOR = 1
_QUALIFIER_FACTOR = 30
_STORM_FACTOR = 1e4
_USAGE_FACTOR = 10
_MIN_TOPIC_COUNT = 10
_MIN_TOPIC_POPULATION = 1_000_000
_MAX_NEIGHBOR_DISTANCE = 4  # in spans, which keeps the time linear in the length of a post
_MIN_SUPPORT_PROBABILITY = 0.02
_QUALIFIER_GAP_PATTERN = re.compile(r" ?[,(]? {0,2}#?")


class Mention(NamedTuple):
    """A span that is a location. `place` is None if it is unlisted, ambiguous or a wide area."""

    span: Span
    place: Place | None
    probability: float = 0  # of `place`


class _Readings(NamedTuple):
    """The weight of each of a span's entries, of an unlisted place, and of no place."""

    place_weights: list[float]
    unlisted_weight: float
    null_weight: float

    @property
    def total_weight(self) -> float:
        return sum(self.place_weights) + self.unlisted_weight + self.null_weight


class Resolver:
    """Resolves posts against one state of `context`, which must not change meanwhile."""

    def __init__(self, gazetteer: Gazetteer, context: FeedContext) -> None:
        self._gazetteer = gazetteer
        self._context = context
        self._feed_weights: dict[str, tuple[list[float], float]] = {}

    def resolve_spans(self, text: str, spans: Sequence[Span]) -> list[Mention]:
        """Return those `spans` of `text` that are locations, with their places."""
        listed_spans = [span for span in spans if span.entries]
        feed_readings = [self._weigh_by_feed(span) for span in listed_spans]
        mentions = [Mention(span, None) for span in spans if self._is_unlisted_mention(span)]
        for index, span in enumerate(listed_spans):
            readings = feed_readings[index]
            if len(listed_spans) > 1:
                readings = self._weigh_by_post(text, index, listed_spans, feed_readings)
            # Without a cue, an unlisted place is no likelier for this name than for any other word.
            location_weight = sum(readings.place_weights) + span.has_cue * readings.unlisted_weight
            if location_weight >= readings.null_weight:
                mentions.append(_resolve_mention(span, readings))
        mentions = [mention for mention in mentions if not self._is_topic_hashtag(mention)]
        return sorted(mentions, key=lambda mention: mention.span.start)

    def _is_topic_hashtag(self, mention: Mention) -> bool:
        """Test for a frequent hashtag such as #TexasFloods, which names the event."""
        span, place, _ = mention
        if not (span.is_embedded and place):
            return False
        is_wide = place.level > Level.COUNTY or place.population >= _MIN_TOPIC_POPULATION
        return is_wide and self._context.get_usage(span.key).embedded_count >= _MIN_TOPIC_COUNT

    def _is_unlisted_mention(self, span: Span) -> bool:
        """Accept an unlisted name without a cue if the feed often has one before it."""
        if span.entries or span.is_storm:
            return False
        if self._context.get_usage(span.key.removesuffix("s")).is_storm:  # "in Irmas path"
            return False
        return not span.null_weight or self._context.get_usage(span.key).has_frequent_cue

    def _weigh_by_feed(self, span: Span) -> _Readings:
        if span.key not in self._feed_weights:
            self._feed_weights[span.key] = self._weigh_places(span)
        place_weights, coverage = self._feed_weights[span.key]
        usage = self._context.get_usage(span.key)
        null_weight = span.null_weight
        if span.is_storm or usage.is_storm:
            null_weight = max(null_weight, _STORM_FACTOR) * _STORM_FACTOR
        elif usage.is_other_word and not span.has_cue:
            null_weight *= _USAGE_FACTOR
        elif not span.is_lower_case and usage.has_frequent_cue:
            null_weight /= _USAGE_FACTOR
        unlisted_weight = _UNLISTED_PLACE_WEIGHT + coverage * _UNLISTED_LOCAL_PLACE_WEIGHT
        return _Readings(place_weights, unlisted_weight, null_weight)

    def _weigh_places(self, span: Span) -> tuple[list[float], float]:
        """Return the weight of each entry, and the fraction of the prior that the feed decides."""
        areas = list({area: None for entry in span.entries for area in _list_areas(entry.place)})
        shares, coverage = self._context.compute_shares(span.key, areas)
        lifts = {
            area: share * self._compute_lift(area)
            for area, share in zip(areas, shares, strict=True)
        }
        base_factor = 1 - coverage * (1 - _OUTSIDE_FEED_FACTOR)
        weights = [
            _get_prior_weight(*entry)
            * (base_factor + _FEED_FACTOR * sum(map(lifts.__getitem__, _list_areas(entry.place))))
            for entry in span.entries
        ]
        return weights, coverage

    def _weigh_by_post(
        self, text: str, index: int, spans: Sequence[Span], feed_readings: Sequence[_Readings]
    ) -> _Readings:
        """Add the evidence of the neighbors of `spans[index]`, above all of "Paris, Texas"."""
        span = spans[index]
        readings = feed_readings[index]
        lifts = defaultdict[Area, float](float)
        qualified_lifts = [0.0] * len(span.entries)
        first = max(0, index - _MAX_NEIGHBOR_DISTANCE)
        for other_index in range(first, min(len(spans), index + _MAX_NEIGHBOR_DISTANCE + 1)):
            other = spans[other_index]
            if other.key == span.key:
                continue
            other_readings = feed_readings[other_index]
            total_weight = other_readings.total_weight
            for entry, weight in zip(other.entries, other_readings.place_weights, strict=True):
                if weight >= _MIN_SUPPORT_PROBABILITY * total_weight:
                    for area in list_supported_areas(entry.place):
                        lifts[area] += _POST_FACTOR * weight / total_weight
            if abs(other_index - index) == 1:
                self._add_qualifier_lifts(text, span, other, qualified_lifts)
        place_weights = []
        for entry, weight, lift in zip(
            span.entries, readings.place_weights, qualified_lifts, strict=True
        ):
            for area in _list_areas(entry.place):
                if area in lifts:
                    lift += lifts[area] * self._compute_lift(area)
            place_weights.append(weight + lift * _get_prior_weight(*entry))
        return readings._replace(place_weights=place_weights)

    def _add_qualifier_lifts(self, text: str, span: Span, other: Span, lifts: list[float]) -> None:
        """Raise the entries of `span` that form a "place, container" pair with one of `other`."""
        inner, outer = sorted((span, other), key=lambda item: item.start)
        gap = text[inner.end : outer.start]
        if inner.is_storm or not _QUALIFIER_GAP_PATTERN.fullmatch(gap):
            return
        factor = _QUALIFIER_FACTOR if "," in gap else 1
        container_levels = [Level.REGION, Level.COUNTRY]
        if "," in gap:  # otherwise, two small places are more likely a first and a last name
            container_levels.append(Level.COUNTY)
        for outer_index, (container, _) in enumerate(outer.entries):
            if container.level not in container_levels:
                continue
            lift = factor * self._compute_lift(container.region or container.country)
            for inner_index, entry in enumerate(inner.entries):
                if container.contains(entry.place):
                    lifts[inner_index if span is inner else outer_index] += lift

    def _compute_lift(self, area: Area) -> float:
        """Return the inverse of the share of `area` in the world's population."""
        if isinstance(area, tuple):
            return _WORLD_POPULATION / _CELL_BLOCK_POPULATION
        population = self._gazetteer.area_populations.get(area, 0)
        return _WORLD_POPULATION / max(population, _MIN_AREA_POPULATION)


def _get_prior_weight(place: Place, name_weight: float) -> float:
    """Compress the population of a town, since a disaster strikes small and large ones alike."""
    population = place.population + _MIN_POPULATION
    if place.level <= Level.COUNTY:
        return name_weight * population * math.pow(_PIVOT_POPULATION / population, _COMPRESSION)
    return name_weight * population


def _list_areas(place: Place) -> tuple[Area, ...]:
    if place.level <= Level.COUNTY:
        return place.country, place.region, get_cell(place)
    return (place.country, place.region) if place.level == Level.REGION else (place.country,)


def _resolve_mention(span: Span, readings: _Readings) -> Mention:
    """Select the place with enough probability, counting together places that nearly coincide."""
    weighted_places = [
        (weight, entry.place)
        for weight, entry in zip(readings.place_weights, span.entries, strict=True)
    ]
    best_weight, best = max(weighted_places)
    if best.level == Level.AREA:
        return Mention(span, None)
    group = [
        (weight, place)
        for weight, place in weighted_places
        if weight >= best_weight / 100 and _is_same_place(best, place)
    ]
    probability = sum(weight for weight, _ in group) / readings.total_weight
    if probability < _MIN_PLACE_PROBABILITY:
        return Mention(span, None)
    # A division that is named after its main town, such as Cebu, is placed at that town.
    towns = [
        (weight, place)
        for weight, place in group
        if place.level == Level.TOWN
        and place.population >= best.population / 10
        and (place is best or (place, 1) in span.entries)
    ]
    place = max(towns)[1] if towns and best.level < Level.COUNTRY else best
    return Mention(span, place, probability)


def _is_same_place(first: Place, second: Place) -> bool:
    if first is second or first.contains(second) or second.contains(first):
        return True
    if first.country != second.country:
        return False
    if first.region == second.region and first.level != second.level:
        return True
    return first.compute_distance_km(second.latitude, second.longitude) <= _SAME_PLACE_KM
