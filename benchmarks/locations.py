"""Measure `--locate` on IDRISI, beside a trained tagger and a pretrained NER model.

    python benchmarks/locations.py IDRISI_DIRECTORY [--language AR] [--development] [METHOD...]

Each event is one feed. The rules were designed on the development events, and the default report
is on the others. `trained` is fitted to development events other than those that it tags.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from crisisflow.locations.gazetteer import load_gazetteer
from crisisflow.locations.locator import Location, Locator
from crisisflow.locations.places import Level, Place
from crisisflow.locations.tokens import Token, TokenizedPost
from crisisflow.locations.words import normalize_place_name

type Post = dict[str, Any]
type Method = Callable[[list[str]], list[Location]]

HELD_OUT_EVENTS = (
    "kerala_floods_2018",
    "puebla_mexico_earthquake_2017",
    "hurricane_florence_2018",
    "hafr_albatin_floods_2019",
    "dragon_storms_2020",
)
MAX_ERROR_KM = 50
NER_CHECKPOINT = "dslim/distilbert-NER"
# For each event: the NER model is too slow for all posts.
SAMPLE_MENTION_POSTS = 140
SAMPLE_TOWN_POSTS = 60


@dataclass(frozen=True)
class Event:
    """`mention_posts` have labeled spans, and `point_posts` have coordinates too."""

    name: str
    mention_posts: list[Post]
    point_posts: list[Post]

    @property
    def texts(self) -> list[str]:
        """The feed, in the order in which it was written."""
        posts = sorted(
            self.mention_posts + self.point_posts, key=lambda post: int(post["tweet_id"])
        )
        return list(dict.fromkeys(post["text"] for post in posts))

    def draw_sample(self) -> Event:
        generator = random.Random(0)
        town_posts = [post for post in self.point_posts if any(list_town_points(post))]
        return Event(
            self.name,
            generator.sample(self.mention_posts, SAMPLE_MENTION_POSTS),
            generator.sample(town_posts, min(len(town_posts), SAMPLE_TOWN_POSTS)),
        )


def read_events(root: Path, language: str) -> list[Event]:
    def read_posts(directory: Path) -> list[Post]:
        files = sorted(directory.glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]

    return [
        Event(path.name, read_posts(path), read_posts(root / "LMD/data" / language / path.name))
        for path in sorted((root / "LMR/data" / language / "gold-random-json").iterdir())
    ]


def count_mentions(post: Post, location: Location) -> Counter[str]:
    """Compare the distinct mentions of a post, ignoring case, accents and punctuation."""
    expected = {normalize_place_name(mention["text"]) for mention in post["location_mentions"]}
    predicted = set(map(normalize_place_name, (location.locations or "").split(";"))) - {""}
    return Counter(
        correct=len(expected & predicted), predicted=len(predicted), expected=len(expected)
    )


def list_town_points(post: Post) -> Iterator[tuple[float, float]]:
    for mention in post["location_mentions"]:
        record = mention.get("osm_json")
        if (
            mention["type"] in ("City/town", "City")
            and isinstance(record, dict)
            and "lat" in record
        ):
            yield float(record["lat"]), float(record["lon"])


def count_placements(post: Post, location: Location) -> Counter[str]:
    """Count a post that names a town, and whether its point is near one of its towns."""
    points = list(list_town_points(post))
    if not points or location.latitude is None or location.longitude is None:
        return Counter(towns=bool(points))
    place = Place("", Level.TOWN, location.latitude, location.longitude, 0, "", "")
    is_near = any(place.compute_distance_km(*point) <= MAX_ERROR_KM for point in points)
    return Counter(towns=1, near=is_near, far=not is_near)


def score_event(event: Event, locations: dict[str, Location]) -> dict[str, float]:
    counts = Counter[str]()
    for post in event.mention_posts:
        counts.update(count_mentions(post, locations[post["text"]]))
    for post in event.point_posts:
        counts.update(count_placements(post, locations[post["text"]]))
    return {
        "precision": counts["correct"] / counts["predicted"],
        "recall": counts["correct"] / counts["expected"],
        "f1": 2 * counts["correct"] / (counts["predicted"] + counts["expected"]),
        "town_posts": counts["towns"],
        "near": counts["near"] / counts["towns"],
        "far": counts["far"] / counts["towns"],
    }


def locate_by_population(names: list[str]) -> Location:
    """Resolve each name to its most populous match, and select the first of the lowest level."""
    matches = [load_gazetteer().find_entries(normalize_place_name(name)) for name in names]
    places = [
        max((entry.place for entry in entries), key=lambda place: place.population)
        for entries in matches
        if entries
    ]
    place = min(places, key=lambda place: place.level, default=None)
    if not place or place.level == Level.AREA:
        return Location(";".join(names))
    return Location(";".join(names), place.label, place.latitude, place.longitude)


@cache
def load_ner_pipeline() -> Any:
    from transformers import pipeline

    return pipeline("token-classification", NER_CHECKPOINT, aggregation_strategy="first")


def locate_with_ner(texts: list[str]) -> list[Location]:
    return [
        locate_by_population(
            [
                text[item["start"] : item["end"]]
                for item in entities
                if item["entity_group"] == "LOC"
            ]
        )
        for text, entities in zip(texts, load_ner_pipeline()(texts), strict=True)
    ]


def extract_features(text: str, location: Location) -> Iterator[tuple[Token, list[str]]]:
    """Describe each token by its shape, its neighbors, the gazetteer and the rules' decision."""
    gazetteer = load_gazetteer()
    tokens = TokenizedPost(text, gazetteer).tokens
    rule_words = set(normalize_place_name(location.locations or "").split())
    descriptions = []
    for token in tokens:
        populations = (entry.place.population for entry in gazetteer.find_entries(token.key))
        case = token.text.istitle(), token.text.isupper()
        descriptions.append(
            [
                f"shape={case, token.hashtag >= 0, token.key in rule_words}",
                f"rank={len(str(token.word.rank)), token.word.is_common, case}",
                f"population={len(str(max(populations, default=0))), token.key in rule_words}",
                f"gap={token.gap[-2:]}",
                # The identity of a rare word would teach the names of the training events.
                f"word={token.key if token.word.is_common else token.key[-3:]}",
            ]
        )
    for index, token in enumerate(tokens):
        neighbors = range(max(index - 2, 0), min(index + 3, len(tokens)))
        yield (
            token,
            [f"{other - index}:{item}" for other in neighbors for item in descriptions[other]],
        )


def train_tagger(events: list[Event]) -> Method:
    """Fit a logistic regression that corrects the rules' decision for each token."""
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    features = []
    labels = []
    for event in events:
        locations = locate_event(event, METHODS["rules"])
        for post in event.mention_posts:
            # Some offsets of the corpus are wrong, so tokens are labeled by their words.
            names = " ".join(mention["text"] for mention in post["location_mentions"])
            words = normalize_place_name(names).split()
            for token, items in extract_features(post["text"], locations[post["text"]]):
                features.append(items)
                labels.append(token.key in words)
    hasher = FeatureHasher(2**18, input_type="string")
    model = make_pipeline(hasher, LogisticRegression(alpha=3, max_iter=300))
    return partial(locate_with_tagger, model.fit(features, labels))


def locate_with_tagger(model: Any, texts: list[str]) -> list[Location]:
    rule_locations = METHODS["rules"](texts)
    posts = list(map(list, map(extract_features, texts, rule_locations, strict=True)))
    labels = iter(model.predict([items for post in posts for _, items in post]))
    locations = []
    for text, post, rule_location in zip(texts, posts, rule_locations, strict=True):
        names = []
        tagged_tokens = [(token, next(labels)) for token, _ in post]
        for is_location, group in groupby(tagged_tokens, key=lambda item: item[1]):
            if is_location:
                names += split_run(text, [token for token, _ in group], rule_location)
        locations.append(locate_by_population(names))
    return locations


def split_run(text: str, tokens: list[Token], rule_location: Location) -> list[str]:
    """Split adjacent location tokens at punctuation, a hashtag or the start of a rule's match."""
    names = (rule_location.locations or "").split(";")
    first_words = {normalize_place_name(name).partition(" ")[0] for name in names}
    spans: list[list[int]] = []
    for token in tokens:
        if spans and token.is_joined and "#" not in token.gap and token.key not in first_words:
            spans[-1][1] = token.end
        else:
            spans.append([token.start, token.end])
    return [text[start:end] for start, end in spans]


def locate_event(event: Event, method: Method) -> dict[str, Location]:
    texts = event.texts
    return dict(zip(texts, method(texts), strict=True))


METHODS: dict[str, Method] = {
    "rules": lambda texts: Locator().locate_texts(texts),
    "streaming": lambda texts: Locator(is_streaming=True).locate_texts(texts),
    "isolated": lambda texts: [Locator().locate_texts([text])[0] for text in texts],
}


def score_method(name: str, events: list[Event], development_events: list[Event]) -> Iterator[Any]:
    """Yield the method, the event and the figures of each row of the report."""
    if name == "ner":
        for event in events:
            sample = event.draw_sample()
            yield (
                "ner, sample",
                event.name,
                score_event(sample, locate_event(sample, locate_with_ner)),
            )
            locations = locate_event(event, METHODS["rules"])
            yield "rules, sample", event.name, score_event(sample, locations)
        return
    folds = [events]
    if name == "trained" and events == development_events:
        folds = [events[::2], events[1::2]]
    for fold in folds:
        training_events = [event for event in development_events if event not in fold]
        method = METHODS.get(name) or train_tagger(training_events)
        for event in fold:
            yield name, event.name, score_event(event, locate_event(event, method))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("methods", nargs="*", choices=[*METHODS, "trained", "ner"])
    parser.add_argument("--language", choices=["EN", "AR"], default="EN")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_intermixed_args()
    all_events = read_events(arguments.directory, arguments.language)
    development_events = [event for event in all_events if event.name not in HELD_OUT_EVENTS]
    held_out_events = [event for event in all_events if event.name in HELD_OUT_EVENTS]
    events = development_events if arguments.development else held_out_events
    table = pd.DataFrame(
        {"method": method, "event": event, **figures}
        for name in arguments.methods or ["rules"]
        for method, event, figures in score_method(name, events, development_events)
    )
    print(table.round(3).to_string(index=False))
    print(table.drop(columns="event").groupby("method").mean().round(3))


if __name__ == "__main__":
    main()
