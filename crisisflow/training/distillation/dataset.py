"""Build a student's transfer set and its holdout set."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from crisisflow.config.distillation import TransferSetConfig
from crisisflow.console import log
from crisisflow.data.catalog import get_event_hazard
from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE
from crisisflow.data.protocols import (
    ADAPT,
    DUPLICATE_OF_TEST,
    NO_FOLD,
    NOT_IN_OFFICIAL,
    TEST,
    TRAIN,
    UNSUPPORTED_LANGUAGE,
    hash_to_unit_interval,
)
from crisisflow.evaluation.ensemble import OUT_OF_FOLD
from crisisflow.files import hash_values
from crisisflow.inference.triage_manifest import RELEVANCE, REQUEST
from crisisflow.training.distillation.synthetic import generate_synthetic_posts
from crisisflow.training.distillation.teachers import Teacher
from crisisflow.types import Array

HOLDOUT = "holdout"
# False for the extra validation posts, whose events the student trains on.
SETS_THRESHOLD = "sets_threshold"
IS_TEST = "is_test"
_POST_COLUMNS = ["source", "event", "own", "text", "clean", "wording", "group", "role", IS_TEST]
_MAX_HOLDOUT_POSTS_PER_EVENT = 1500
_MIN_TRAINING_EVENTS_PER_HAZARD = 2
_MIN_RELEVANCE_LABEL_FRACTION = 0.25
_MIN_VALIDATION_POSTS = 300  # per target, unless the data set is small
# In a target whose most frequent label exceeds this fraction, the other labels are oversampled.
_MAX_MAJORITY_FRACTION = 0.6
_MINORITY_SAMPLING_WEIGHT = 2


def build_transfer_set(teachers: Mapping[str, Teacher], config: TransferSetConfig) -> pd.DataFrame:
    """Return one post per duplicate group, with its `role`, and each target's label and repeats.

    Test posts are excluded, as are those in a declared language that a teacher does not support.
    Holdout posts also have the teachers' out-of-fold labels, for `build_validation_set`.
    """
    posts = merge_teacher_posts(teachers)
    is_excluded = posts.pop(IS_TEST) | (posts["role"] == UNSUPPORTED_LANGUAGE)
    posts = posts[~is_excluded].reset_index(drop=True)
    out_of_fold_labels = pd.DataFrame(
        {
            _get_teacher_column(target): posts["wording"].map(teacher.get_out_of_fold_labels())
            for target, teacher in teachers.items()
        },
        dtype="str",
    )
    is_held_out = _select_holdout_posts(posts, config.holdout_share)
    posts = posts.assign(**{SETS_THRESHOLD: is_held_out})
    is_held_out = is_held_out | _select_extra_validation_posts(
        posts, out_of_fold_labels, is_held_out, config.holdout_share
    )
    has_label = posts[RELEVANCE].notna() | out_of_fold_labels.notna().any(axis=1)
    holdout = posts.join(out_of_fold_labels)[is_held_out & has_label].drop_duplicates("group")
    holdout = holdout[_rank_within_event(holdout) <= _MAX_HOLDOUT_POSTS_PER_EVENT]

    is_in_holdout_group = posts["group"].isin(posts.loc[is_held_out, "group"])
    training_posts = posts[~is_in_holdout_group].drop_duplicates("group")
    training_posts = _sample_training_posts(training_posts, list(teachers), config.posts)
    synthetic_posts = generate_synthetic_posts(
        round(len(training_posts) * config.written_share),
        {target: teacher.classes for target, teacher in teachers.items()},
        [target for target, teacher in teachers.items() if teacher.is_multi_label],
    )
    synthetic_posts = synthetic_posts.astype(training_posts.dtypes[synthetic_posts.columns])
    tables = [
        training_posts.assign(role=TRAIN),
        synthetic_posts.assign(role=TRAIN, **{SETS_THRESHOLD: False}),
        holdout.assign(role=HOLDOUT),
    ]
    posts = pd.concat(tables, ignore_index=True).assign(fold=NO_FOLD)
    return posts.fillna(dict.fromkeys(map(get_repeats_column, teachers), 1))


def get_repeats_column(target: str) -> str:
    """Return the column with each post's weight in the loss of `target`."""
    return f"{target}:repeats"


def build_validation_set(holdout: pd.DataFrame, targets: Iterable[str]) -> pd.DataFrame:
    """Return a row for each target and `holdout` post that its teacher predicted out of fold.

    Neither the student nor the fold that predicted the `ensemble` label trained on these posts.
    """
    tables = [
        holdout[["text", "clean", "source", "event", "group"]].assign(
            target=target,
            part=OUT_OF_FOLD,
            label=holdout[target],
            ensemble=holdout[_get_teacher_column(target)],
        )
        for target in targets
    ]
    return pd.concat(tables).dropna(subset=["label", "ensemble"]).reset_index(drop=True)


def split_folds_by_event(
    posts: pd.DataFrame, fold_count: int, strata: pd.Series | None = None
) -> list[tuple[Array, Array]]:
    """Return each fold's training and validation indices, by duplicate group if events are few.

    The events of each of `strata` are spread over the folds.
    """
    groups = posts["event"].fillna(posts["group"].astype("str"))
    if groups.nunique() < fold_count:
        groups = posts["group"]
    splitter = GroupKFold if strata is None else StratifiedGroupKFold
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a stratum can be tiny
        return list(splitter(fold_count).split(posts, strata, groups))


def merge_teacher_posts(teachers: Mapping[str, Teacher]) -> pd.DataFrame:
    """Concatenate the teachers' posts, with the label and the repeats of each target.

    User posts come first, then the teachers' training posts, then those over a sampling cap.
    `IS_TEST` marks the test posts of every teacher, with their duplicates and translations.
    """
    tables = (teacher.posts.assign(target=target) for target, teacher in teachers.items())
    posts = pd.concat(tables, ignore_index=True)
    is_test = posts["role"].isin([TEST, DUPLICATE_OF_TEST])
    is_test |= (posts["role"] == UNSUPPORTED_LANGUAGE) & posts["unseen"]
    test_groups = posts.loc[is_test, "group"]
    is_eligible = ~posts["role"].isin([NOT_IN_OFFICIAL, ADAPT])
    posts[IS_TEST] = posts["group"].isin(test_groups)
    posts = posts[is_eligible & (posts["clean"] != "")]
    posts = posts.assign(label=posts["train_label"].fillna(posts["label"]))
    posts = posts.loc[_get_sampling_tiers(posts).sort_values(kind="stable").index]

    merged = posts[_POST_COLUMNS].copy()
    for target in teachers:
        target_posts = posts[posts["target"] == target]
        by_wording = target_posts.drop_duplicates("wording").set_index("wording")
        by_group = target_posts.drop_duplicates("group").set_index("group")
        # A near-duplicate in another corpus may have the only label for this target.
        labels = posts["wording"].map(by_wording["label"]).astype("str")
        merged[target] = labels.fillna(posts["group"].map(by_group["label"]).astype("str"))
        merged[get_repeats_column(target)] = posts["group"].map(by_group["repeats"]).astype(float)
    return merged.reset_index(drop=True)


def _get_sampling_tiers(posts: pd.DataFrame) -> pd.Series:
    """Return 0 for user posts, 1 for the teachers' other training posts, and 2 for the rest."""
    return (1 + (posts["role"] != TRAIN)).mask(posts["own"], 0)


def _sample_training_posts(posts: pd.DataFrame, targets: list[str], count: int) -> pd.DataFrame:
    """Sample `count` of `posts`, tier by tier, with a preference for the rare labels.

    The teachers' caps have balanced their training posts over events and sources. Those posts are
    also the cheapest to score, because their frozen activations are cached.
    """
    has_rare_label = pd.Series(False, posts.index)
    for target in targets:
        fractions = posts[target].value_counts(normalize=True)
        if fractions.max() > _MAX_MAJORITY_FRACTION:
            has_rare_label |= posts[target].isin(fractions.index[1:])
    keys = hash_to_unit_interval(posts["wording"], "lesson")
    keys = keys.mask(has_rare_label, keys / _MINORITY_SAMPLING_WEIGHT)
    return posts[(_get_sampling_tiers(posts) + keys).rank(method="first") <= count]


def _get_teacher_column(target: str) -> str:
    return f"{target}_out_of_fold"


def _rank_within_event(posts: pd.DataFrame) -> pd.Series:
    """Rank posts pseudo-randomly within their event, or their source if they have no event."""
    strata = posts["event"].fillna(posts["source"])
    return hash_to_unit_interval(posts["wording"], "lesson").groupby(strata).rank(method="first")


def _sample_groups(posts: pd.DataFrame, fraction: float) -> pd.Series:
    return hash_to_unit_interval(posts["group"], "holdout") < fraction


def _select_holdout_posts(posts: pd.DataFrame, fraction: float) -> pd.Series:
    """Select `fraction` of the events or, if none is eligible, of the public posts."""
    holdout_events = _select_holdout_events(posts, fraction)
    if holdout_events is not None:
        return posts["event"].isin(holdout_events)
    log.info("too few events to hold one out, so the threshold uses held-out posts of seen events")
    return _sample_groups(posts, fraction) & ~posts["own"]


def _select_holdout_events(posts: pd.DataFrame, fraction: float) -> list[str] | None:
    """Select events round-robin over the hazards. Return None if no hazard has enough events."""
    event_counts = Counter(map(get_event_hazard, posts["event"].dropna().unique()))
    # An event with new user posts must train. A correction of a public label is not a new post.
    is_new = ~posts["group"].isin(posts.loc[~posts["own"], "group"])
    is_public_event = ~posts["event"].isin(posts.loc[is_new, "event"])
    # An event must have relevance labels of its own, and not only those of a few duplicates.
    labeled_fractions = posts[RELEVANCE].notna().groupby(posts["event"]).transform("mean")
    is_labeled_event = labeled_fractions >= _MIN_RELEVANCE_LABEL_FRACTION
    events = posts.loc[is_labeled_event & is_public_event, "event"].unique()

    eligible_counts: Counter[str | None] = Counter()
    rank_by_event: dict[str, int] = {}
    for event in sorted(events, key=hash_values):
        hazard = get_event_hazard(event)
        if eligible_counts[hazard] < event_counts[hazard] - _MIN_TRAINING_EVENTS_PER_HAZARD:
            rank_by_event[event] = eligible_counts[hazard]
            eligible_counts[hazard] += 1
    if not rank_by_event:
        return None
    ranked_events = sorted(rank_by_event, key=lambda event: rank_by_event[event])
    return ranked_events[: math.ceil(fraction * len(events))]


def _select_extra_validation_posts(
    posts: pd.DataFrame, out_of_fold_labels: pd.DataFrame, is_held_out: pd.Series, fraction: float
) -> pd.Series:
    """Select `fraction` of the posts of each target that the held-out events hardly cover.

    The help requests, which have no event, are sampled for the request threshold.
    """
    min_counts = (out_of_fold_labels.count() * fraction / 4).clip(upper=_MIN_VALIDATION_POSTS)
    is_uncovered = out_of_fold_labels[is_held_out].count() < min_counts
    is_candidate = out_of_fold_labels.loc[:, is_uncovered].notna().any(axis=1)
    if REQUEST in posts:
        is_candidate |= posts["source"] == HELP_REQUEST_SOURCE
    return is_candidate & _sample_groups(posts, fraction)
