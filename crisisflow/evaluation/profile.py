"""Statistics of a model's training data, which each version stores for drift detection."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Self

import pandas as pd
from pydantic import BaseModel

from crisisflow.config.preprocessing import CleaningConfig
from crisisflow.data.private_posts import redact_private_posts
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.text.tokenization import tokenize_words

PROFILE_FILE = "profile.json"
MIN_POST_COUNT = 30


class TargetProfile(BaseModel):
    shares: dict[str, tuple[float, float]]  # by class, its minimum and maximum fraction
    lowest_score: float  # the minimum of the mean scores of held-out posts


class TrainingProfile(BaseModel):
    """Extremes over the training events. A feed covers one event, so means would not match it."""

    clean: CleaningConfig
    word_rates: dict[str, float]  # the maximum fraction of an event's posts that contain the word
    unknown_share: float  # the maximum fraction of an event's words that `word_rates` lacks
    targets: dict[str, TargetProfile]

    @classmethod
    def from_posts(
        cls,
        training_posts: pd.DataFrame,
        predictions: pd.DataFrame,
        classes: Mapping[str, list[str]],
        cleaning_config: CleaningConfig,
    ) -> Self:
        posts = training_posts[["group", "source", "event", "own", "clean"]].drop_duplicates(
            "group"
        )
        posts = posts.assign(redacted=redact_private_posts(posts, "clean"))
        # A word that occurs in only one post could be a person's name.
        vocabulary = {word for word, count in count_words(posts["redacted"]).items() if count > 1}
        max_rates: dict[str, float] = {}
        unknown_fractions = []
        for event_posts in _iterate_events(posts):
            for word, count in count_words(event_posts["redacted"]).items():
                max_rates[word] = max(max_rates.get(word, 0), round(count / len(event_posts), 5))
            word_counts = count_words(event_posts["clean"])
            unknown_fractions.append(compute_unknown_fraction(word_counts, vocabulary))
        return cls(
            clean=cleaning_config,
            word_rates={word: max_rates[word] for word in sorted(vocabulary)},
            unknown_share=max(unknown_fractions),
            targets={
                target: _build_target_profile(training_posts, predictions, target, labels)
                for target, labels in classes.items()
            },
        )


def count_words(cleaned_texts: Iterable[str]) -> Counter[str]:
    """Count the texts that contain each word. Numbers are excluded: they vary within any event."""
    return Counter(
        word
        for text in cleaned_texts
        for word in set(tokenize_words(text))
        if not word[0].isdigit()
    )


def count_labels(values: pd.Series, classes: list[str]) -> pd.Series:
    """Count the `values` that have each of `classes`. A multi-label value can have several."""
    return pd.Series(encode_label_sets(values, classes).sum(axis=0), classes)


def compute_unknown_fraction(word_counts: Counter[str], vocabulary: Container[str]) -> float:
    """Return the fraction of the occurrences in `word_counts` that are not in `vocabulary`."""
    unknown_count = sum(count for word, count in word_counts.items() if word not in vocabulary)
    return unknown_count / max(1, word_counts.total())


def _build_target_profile(
    training_posts: pd.DataFrame, predictions: pd.DataFrame, target: str, classes: list[str]
) -> TargetProfile:
    labeled_posts = training_posts[["source", "event", target]].dropna(subset=target)
    predictions = predictions[predictions["target"] == target].dropna(subset="predicted")
    # A rule with class weights predicts a rare class more often than it occurs, which is no drift.
    class_fractions = pd.DataFrame(
        count_labels(posts[column], classes) / max(1, len(posts))
        for table, column in ((labeled_posts, target), (predictions, "predicted"))
        for posts in _iterate_events(table)
        if len(posts) or column == target
    )
    mean_scores = [posts["predicted_score"].mean() for posts in _iterate_events(predictions)]
    return TargetProfile(
        shares={
            label: (fractions.min(), fractions.max())
            for label, fractions in class_fractions.items()
        },
        lowest_score=min(pd.Series(mean_scores).fillna(0)),
    )


def _iterate_events(posts: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield all `posts`, then those of each event that has at least `MIN_POST_COUNT`.

    The posts of a source that have no event count as one event.
    """
    yield posts
    for _, event_posts in posts.groupby(["source", "event"], dropna=False):
        if len(event_posts) >= MIN_POST_COUNT:
            yield event_posts
