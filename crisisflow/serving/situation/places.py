"""Count the distinct requests and the posts of each place."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from crisisflow.serving.repeats import PostGroup
from crisisflow.serving.scored_posts import Place


@dataclass
class PlaceCounts:
    """`index` identifies the place on the page. `label` is its name, made unique."""

    place: Place
    index: int
    label: str
    post_count: int
    request_count: int = 0
    aid_counts: Counter[str] = field(default_factory=Counter)


def count_aid_types(requests: Sequence[PostGroup]) -> Counter[str]:
    return Counter(label for group in requests for label in group.post.aid)


def count_by_place(
    requests: Sequence[PostGroup], post_counts: Mapping[Place, int], max_place_count: int
) -> dict[Place, PlaceCounts]:
    """Return the counts of the places with the most requests, and then the most posts."""
    request_counts = Counter(group.post.place for group in requests)
    places = sorted(post_counts, key=lambda place: (-request_counts[place], -post_counts[place]))
    places = places[:max_place_count]
    name_counts = Counter(place.name for place in places)
    counts_by_place = {}
    for index, place in enumerate(places):
        label = place.name
        if name_counts[label] > 1:
            label += f", at {place.latitude:.2f} {place.longitude:.2f}"
        counts = PlaceCounts(place, index, label, post_counts[place], request_counts[place])
        counts_by_place[place] = counts
    for group in requests:
        if group.post.place in counts_by_place:
            counts_by_place[group.post.place].aid_counts.update(group.post.aid)
    return counts_by_place
