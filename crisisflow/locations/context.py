"""What the recent posts of a feed say about where it is, and about how it uses each name."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from crisisflow.locations.mentions import Span
from crisisflow.locations.places import Level, Place

# A country or region code, or the (latitude, longitude) of a grid cell of one degree.
type Area = str | tuple[int, int]

# Bounds the memory, and lets the context follow a feed that moves to another event.
MAX_OBSERVATIONS = 20_000
# A share is relative to this many more anchors than were seen, so that one post counts for little.
_PRIOR_ANCHOR_COUNT = 2
_WEIGHT_SCALE = 1000  # weights are integers, so that removing an anchor leaves no rounding error


class Observation(NamedTuple):
    """One use of the name `key`. `anchor` is its place, if its post alone settles that."""

    key: str
    anchor: Place | None
    has_cue: bool
    is_lower_case: bool
    is_storm: bool
    is_embedded: bool
    is_bare: bool

    @classmethod
    def from_span(cls, span: Span, anchor: Place | None) -> Observation:
        return cls(
            span.key,
            anchor,
            span.has_cue,
            span.is_lower_case,
            span.is_storm,
            span.is_embedded,
            span.is_bare,
        )


@dataclass(slots=True)
class NameUsage:
    """The counts of the observations of one name."""

    count: int = 0
    cue_count: int = 0
    lower_case_count: int = 0
    storm_count: int = 0
    embedded_count: int = 0
    bare_count: int = 0
    anchor_counts: dict[Place, int] = field(default_factory=dict)

    @property
    def has_frequent_cue(self) -> bool:
        return self.cue_count >= max(2, self.count / 5)

    @property
    def is_storm(self) -> bool:
        return self.storm_count > self.count / 10

    @property
    def is_other_word(self) -> bool:
        """Whether it is used like a word of another language, a person or an organization."""
        return self.count > 3 and (
            self.lower_case_count > 0.6 * self.count or self.bare_count > 0.9 * self.count
        )


class FeedContext:
    """A sliding window over the last `MAX_OBSERVATIONS` observations of a feed."""

    def __init__(self) -> None:
        self._observations = deque[Observation]()
        self._usage_by_key: dict[str, NameUsage] = {}
        self._area_weights = Counter[Area]()
        self._total_weight = 0

    def add_observations(self, observations: Iterable[Observation]) -> None:
        for observation in observations:
            self._observations.append(observation)
            self._count_observation(observation, 1)
            if len(self._observations) > MAX_OBSERVATIONS:
                self._count_observation(self._observations.popleft(), -1)

    def get_usage(self, key: str) -> NameUsage:
        return self._usage_by_key.get(key) or NameUsage()

    def compute_shares(self, key: str, areas: Sequence[Area]) -> tuple[list[float], float]:
        """Return the fraction of the anchors in each of `areas`, and that in any area.

        The anchors of `key` are left out, or a wrong reading of a name would confirm itself.
        """
        weights = [self._area_weights.get(area, 0) for area in areas]
        total_weight = self._total_weight
        for place, count in self.get_usage(key).anchor_counts.items():
            weight = _weigh_count(count)
            supported_areas = list_supported_areas(place)
            total_weight -= weight
            weights = [
                area_weight - weight * (area in supported_areas)
                for area, area_weight in zip(areas, weights, strict=True)
            ]
        denominator = total_weight + _PRIOR_ANCHOR_COUNT * _WEIGHT_SCALE
        return [weight / denominator for weight in weights], total_weight / denominator

    def _count_observation(self, observation: Observation, change: int) -> None:
        usage = self._usage_by_key.setdefault(observation.key, self.get_usage(observation.key))
        usage.count += change
        usage.cue_count += change * observation.has_cue
        usage.lower_case_count += change * observation.is_lower_case
        usage.storm_count += change * observation.is_storm
        usage.embedded_count += change * observation.is_embedded
        usage.bare_count += change * observation.is_bare
        if not usage.count:
            del self._usage_by_key[observation.key]
        if place := observation.anchor:
            count = usage.anchor_counts.pop(place, 0)
            if count + change:
                usage.anchor_counts[place] = count + change
            weight_change = _weigh_count(count + change) - _weigh_count(count)
            self._total_weight += weight_change
            for area in list_supported_areas(place):
                self._area_weights[area] += weight_change


def get_cell(place: Place) -> tuple[int, int]:
    return math.floor(place.latitude), math.floor(place.longitude) % 360


@lru_cache(maxsize=4096)
def list_supported_areas(place: Place) -> frozenset[Area]:
    """Return the country and region of `place`, and for a town or county the cells around it."""
    areas: set[Area] = set(filter(None, (place.country, place.region)))
    if place.level <= Level.COUNTY:
        row, column = get_cell(place)
        offsets = (-1, 0, 1)
        areas.update((row + up, (column + east) % 360) for up in offsets for east in offsets)
    return frozenset(areas)


def _weigh_count(count: int) -> int:
    """Grow sublinearly, so that a much-repeated post does not outweigh many different names."""
    return round(_WEIGHT_SCALE * float(count**0.75))
