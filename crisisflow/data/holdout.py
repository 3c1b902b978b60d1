"""Decide which events are held out, and which user sources supply test posts."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from crisisflow.config.defaults import get_default_split
from crisisflow.config.schema import SplitConfig
from crisisflow.data.catalog import get_event_hazard, normalize_event_name
from crisisflow.data.hashing import hash_to_integer
from crisisflow.data.protocols import hash_to_unit_interval

# Events are held out without being named only from this many events, with this many posts each.
MIN_EVENT_COUNT = 5
MIN_EVENT_POSTS = 30
EVENT_SHARE = 0.2
# The default `test_share` applies to user posts only if it selects this many.
MIN_SAMPLED_POSTS = 20


@dataclass(frozen=True)
class Holdout:
    """The test set. Public posts of `public_events` and user posts of `user_events` are in it.

    So is `test_share` of the other public posts, and of the other posts of `user_sources`.
    """

    public_events: frozenset[str]
    user_events: frozenset[str]
    user_sources: frozenset[str]
    test_share: float

    @property
    def events(self) -> frozenset[str]:
        return self.public_events | self.user_events

    def find_test_posts(self, posts: pd.DataFrame) -> pd.Series:
        is_sampled = _sample_posts(posts, self.test_share)
        is_public_test = posts["event"].isin(self.public_events) | is_sampled
        is_user_test = posts["event"].isin(self.user_events) | (
            is_sampled & posts["source"].isin(self.user_sources)
        )
        return is_user_test.where(posts["own"], is_public_test)


def select_holdout(
    posts: pd.DataFrame, model_posts: Sequence[pd.DataFrame], config: SplitConfig
) -> Holdout:
    """Select the test set of the models that share an encoder, or of one model.

    `posts` is the whole posts table, and `model_posts` has the labeled posts of each model. No
    condition here turns false when user data is added, so a test post stays a test post.
    """
    labeled_posts = pd.concat(model_posts) if model_posts else posts.head(0)
    user_posts = labeled_posts[labeled_posts["own"]]
    user_events = set(user_posts["event"].dropna())
    # User posts of a public event are annotations that adapt the model to it, so they train.
    private_events = user_events - set(labeled_posts.loc[~labeled_posts["own"], "event"].dropna())
    named_events = list_named_events(config)
    test_events = private_events & named_events

    test_sources: set[str] = set()
    if config.test_sources == "auto":
        for table in model_posts:
            if table["own"].all():
                test_sources |= _select_sampled_sources(table, config.test_share)
                if config.test_events and not named_events:
                    test_events |= _sample_events(table) & private_events
    else:
        test_sources = set(config.test_sources)
        source_events = set(user_posts.loc[user_posts["source"].isin(test_sources), "event"])
        test_events |= source_events & set(map(normalize_event_name, config.test_events))

    if config.protocol != "unseen-events":
        return Holdout(frozenset(), frozenset(), frozenset(test_sources), config.test_share)
    return Holdout(
        _select_public_events(posts, config),
        frozenset(test_events),
        frozenset(test_sources),
        config.test_share,
    )


def list_named_events(config: SplitConfig) -> set[str]:
    """Return the events in `config.test_events` that the user chose, and not the template."""
    events = set(map(normalize_event_name, config.test_events))
    default_events = set(map(normalize_event_name, get_default_split()["test_events"]))
    return events - default_events if events >= default_events else events


def hash_event(event: str) -> float:
    """Map the normalized name `event` to a deterministic pseudo-random float in [0, 1)."""
    return float(hash_to_unit_interval(pd.Series([hash_to_integer(event)]), "test event").iloc[0])


def _sample_posts(posts: pd.DataFrame, test_share: float) -> pd.Series:
    # Sampling by text hash means that added data never moves a test post into training.
    return hash_to_unit_interval(posts["wording"], "test") < test_share


def _select_sampled_sources(posts: pd.DataFrame, test_share: float) -> set[str]:
    """Return the sources of `posts`, unless the default `test_share` gives too few test posts."""
    sampled_count = posts.loc[_sample_posts(posts, test_share), "wording"].nunique()
    if sampled_count < MIN_SAMPLED_POSTS and test_share == get_default_split()["test_share"]:
        return set()
    return set(posts["source"].unique())


def _sample_events(posts: pd.DataFrame) -> set[str]:
    """Return about `EVENT_SHARE` of the events of `posts`, if enough others remain to train on."""
    event_sizes = posts.groupby("event")["wording"].nunique()
    events = set(event_sizes.index[event_sizes >= MIN_EVENT_POSTS])
    sampled_events = {event for event in events if hash_event(event) < EVENT_SHARE}
    return sampled_events if len(events - sampled_events) >= MIN_EVENT_COUNT - 1 else set()


def _select_public_events(posts: pd.DataFrame, config: SplitConfig) -> frozenset[str]:
    """Return the public events of `posts` that are in `config.test_events`.

    An event is not held out if its hazard has fewer than `config.min_hazard_events` events.
    """
    events = posts.loc[~posts["own"], "event"].dropna().unique()
    hazards = [get_event_hazard(event) for event in events]
    requested_events = set(map(normalize_event_name, config.test_events))
    return frozenset(
        event
        for event, hazard in zip(events, hazards, strict=True)
        if event in requested_events
        and (not hazard or hazards.count(hazard) >= config.min_hazard_events)
    )
