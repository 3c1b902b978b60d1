"""A place of the gazetteer, and the areas through which two places are evidence for each other."""

import math
from enum import IntEnum
from typing import NamedTuple

_EARTH_RADIUS_KM = 6371
_COUNTY_RADIUS_KM = 60


class Level(IntEnum):
    """The kind of a place, from the most to the least specific. An `AREA` has no point."""

    TOWN = 0
    COUNTY = 1
    REGION = 2
    COUNTRY = 3
    AREA = 4


class Place(NamedTuple):
    """`label` is the name with those of the region and the country, as in "Paris, Texas, ...".

    `country` is an ISO code, and `region` that code with GeoNames' code of a first-level division.
    Both are empty where they do not apply.
    """

    label: str
    level: int
    latitude: float
    longitude: float
    population: int
    country: str
    region: str

    def contains(self, other: Place) -> bool:
        """Test whether `other` is in this division. A county's extent is approximated."""
        if self.level <= other.level:
            return False
        if self.level == Level.COUNTY:
            return (
                self.region == other.region
                and self.compute_distance_km(other.latitude, other.longitude) <= _COUNTY_RADIUS_KM
            )
        if self.level == Level.REGION:
            return self.region == other.region
        return self.level == Level.COUNTRY and self.country == other.country

    def compute_distance_km(self, latitude: float, longitude: float) -> float:
        """Return the great-circle distance to a point."""
        chord = math.dist(
            to_unit_vector(self.latitude, self.longitude), to_unit_vector(latitude, longitude)
        )
        return 2 * _EARTH_RADIUS_KM * math.asin(min(1, chord / 2))


def to_unit_vector(latitude: float, longitude: float) -> tuple[float, float, float]:
    polar = math.radians(latitude)
    azimuth = math.radians(longitude)
    return math.cos(polar) * math.cos(azimuth), math.cos(polar) * math.sin(azimuth), math.sin(polar)
