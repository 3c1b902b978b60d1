"""Describe the `split` settings that have no effect on a model, except the template's values."""

from collections.abc import Iterator

import pandas as pd

from crisisflow.config.defaults import get_default_split
from crisisflow.config.stages import SplitStage
from crisisflow.data.catalog import get_event_hazard, normalize_event_name
from crisisflow.data.holdout import MIN_SAMPLED_POSTS, Holdout, list_named_events
from crisisflow.data.protocols import ADAPT, OVER_THE_CAP, TEST, TRAIN
from crisisflow.errors import format_suggestion


def list_split_notices(posts: pd.DataFrame, config: SplitStage, holdout: Holdout) -> list[str]:
    """Return the notices for a model whose `posts` have their final roles."""
    return [
        *_describe_test_events(posts, config, holdout),
        *_describe_test_share(posts, config, holdout),
        *_describe_sampling(posts, config),
    ]


def _is_changed(config: SplitStage, key: str) -> bool:
    default_values = [get_default_split(name)[key] for name in ("", config.name)]
    return getattr(config.split, key) not in default_values


def _describe_test_events(
    posts: pd.DataFrame, config: SplitStage, holdout: Holdout
) -> Iterator[str]:
    split = config.split
    named_events = list_named_events(split)
    if split.protocol != "unseen-events":
        cause = f"has no effect, because split.protocol is `{split.protocol}`"
        if named_events:
            yield f"split.test_events {cause}"
        if _is_changed(config, "min_hazard_events"):
            yield f"split.min_hazard_events {cause}"
        return

    events = set(posts["event"].dropna())
    if missing_events := sorted(named_events - events):
        advice = format_suggestion(missing_events[0], events) if events else "No post has an event."
        yield (
            f"split.test_events has no effect for {', '.join(missing_events)}: "
            f"no post with a label for {config.target} is from there. {advice}"
        )
    public_events = set(posts.loc[~posts["own"], "event"].dropna())
    training_events = set(posts.loc[posts["own"] & posts["role"].isin([TRAIN, ADAPT]), "event"])
    for event in sorted(events.intersection(map(normalize_event_name, split.test_events))):
        if event in public_events - holdout.public_events:
            yield (
                f"{event} is not held out: there are fewer than {split.min_hazard_events} "
                f"{get_event_hazard(event)} events (split.min_hazard_events)"
            )
        elif event in training_events:
            yield (
                f"your posts of {event} train, although it is in split.test_events. "
                "To hold them out, list their source in split.test_sources"
            )
    if _is_changed(config, "min_hazard_events") and not public_events:
        yield "split.min_hazard_events has no effect: it applies only to public events"


def _describe_test_share(
    posts: pd.DataFrame, config: SplitStage, holdout: Holdout
) -> Iterator[str]:
    split = config.split
    is_share_changed = split.test_share > 0 and _is_changed(config, "test_share")
    if split.protocol == "official":
        cause = "has no effect, because split.protocol is `official`"
        if is_share_changed:
            yield f"split.test_share {cause}"
        if split.test_sources != "auto" and split.test_sources:
            yield f"split.test_sources {cause}"
        return

    user_sources = set(posts.loc[posts["own"], "source"])
    if split.test_sources != "auto":
        for name in sorted(set(split.test_sources) - user_sources):
            yield (
                f"split.test_sources has no effect for {name}: "
                f"it is not a source of yours with {config.target} labels"
            )
    training_sources = ", ".join(sorted(user_sources - holdout.user_sources))
    has_test_posts = (posts["role"] == TEST).any()
    if is_share_changed and training_sources:
        yield (
            f"split.test_share has no effect on {training_sources}. "
            "To sample test posts from a source of yours, list it in split.test_sources"
        )
    elif split.test_share and not has_test_posts:
        count = f"under {MIN_SAMPLED_POSTS} posts" if training_sources else "no post"
        yield (
            f"split.test_share={split.test_share} selects {count}, so there is no test set, "
            "and the metrics are from cross-validation. Raise it to hold posts out"
        )


def _describe_sampling(posts: pd.DataFrame, config: SplitStage) -> Iterator[str]:
    split = config.split
    candidates = posts[posts["role"].str.startswith((TRAIN, OVER_THE_CAP))]
    public_posts = candidates[~candidates["own"]]
    is_event_cap_changed = split.max_posts_per_event and _is_changed(config, "max_posts_per_event")
    if is_event_cap_changed and public_posts["event"].isna().all():
        yield "split.max_posts_per_event has no effect: it caps only public posts with an event"
    for key, affected_posts, cause in (
        ("max_posts_per_source", public_posts, "it has no public training posts"),
        ("repeats", candidates, "none of its posts trains the folds"),
    ):
        exempt_sources = {*affected_posts["source"].unique(), *get_default_split(config.name)[key]}
        for name in sorted(getattr(split, key).keys() - exempt_sources):
            yield f"split.{key} has no effect for {name}: {cause}"
    if split.trained_folds != "all" and split.trained_folds > split.folds:
        yield f"split.trained_folds has no effect: it exceeds split.folds={split.folds}"
