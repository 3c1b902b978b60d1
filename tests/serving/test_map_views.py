"""The extent, scale and base layers of the situation report's map."""

import math
import random
import re

import numpy as np
import pytest
from matplotlib.path import Path

from crisisflow.serving.scored_posts import Place
from crisisflow.serving.situation.basemap import Projection, draw_layers
from crisisflow.serving.situation.map_views import build_map_views
from crisisflow.serving.situation.places import PlaceCounts


def build_views(*places):
    """Each of `places` is a latitude, a longitude and a request count."""
    return build_map_views(
        [
            PlaceCounts(Place(f"P{index}", latitude, longitude), index, "", 1, request_count)
            for index, (latitude, longitude, request_count) in enumerate(places)
        ]
    )


def is_land(projection, latitude, longitude):
    point = projection.project_point(latitude, longitude)
    containing_count = 0
    for shape in draw_layers(projection)["land"].split("M")[1:]:
        steps = np.array(re.findall(r"-?\d+", shape), int).reshape(-1, 2)
        containing_count += Path(steps.cumsum(axis=0)).contains_point(point)
    return containing_count % 2 == 1


def test_distant_place_does_not_set_scale_of_first_view():
    main_view, full_view = build_views((14.65, 121.1, 20), (14.58, 121.06, 10), (51.5, -0.1, 1))
    assert (main_view.width_km, main_view.scale_bar_km, main_view.scale_bar_length) == (40, 10, 25)
    assert [len(view.markers) for view in (main_view, full_view)] == [2, 3]
    assert "Manila" in [name for name, _, _ in main_view.towns]


def test_scale_bar_matches_true_distance():
    (view,) = build_views((60, 10, 1), (60, 12, 1))
    (_, first_x, _), (_, second_x, _) = view.markers
    distance_km = (second_x - first_x) / view.scale_bar_length * view.scale_bar_km
    assert distance_km == pytest.approx(2 * 111.2 * math.cos(math.radians(60)), rel=0.01)


def test_places_on_both_sides_of_antimeridian_share_a_small_view():
    (view,) = build_views((-16.4, 179.4, 1), (-16.8, -179.9, 1))
    assert view.width_km < 150
    assert len(view.markers) == 2


@pytest.mark.parametrize(
    ("projection", "latitude", "longitude", "expected"),
    [
        (Projection(14.5, 121, 100), 14.65, 121.1, True),  # Marikina
        (Projection(14.5, 121, 100), 14.55, 120.75, False),  # Manila Bay
        (Projection(14.5, 121, 100), 14.36, 121.17, False),  # a lake, Laguna de Bay
        (Projection(27.7, 85.3, 40), 27.7, 85.3, True),  # no coast is in view
        (Projection(-16.6, -179.9, 300), -16.6, 179.3, True),  # Fiji
        (Projection(29, -95, 900), 29.76, -95.37, True),  # Houston
        (Projection(29, -95, 900), 27, -94, False),
    ],
)
def test_land_layer_matches_geography(projection, latitude, longitude, expected):
    assert is_land(projection, latitude, longitude) == expected


@pytest.mark.parametrize("seed", range(3))
def test_last_view_contains_every_place(seed):
    rng = random.Random(seed)
    places = [(rng.uniform(-85, 85), rng.uniform(-180, 180), rng.randrange(9)) for _ in range(20)]
    assert len(build_views(*places)[-1].markers) == len(places)
