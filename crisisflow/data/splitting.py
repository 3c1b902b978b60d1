"""Give each of a model's labeled posts a role and a fold."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.config.stages import SplitStage
from crisisflow.console import log
from crisisflow.data.folds import assign_folds
from crisisflow.data.holdout import Holdout, select_holdout
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.label_resolution import (
    assign_adaptation_roles,
    count_groups_by_class,
    exclude_rare_user_classes,
    resolve_label_conflicts,
)
from crisisflow.data.multi_task import Target
from crisisflow.data.posts_table import CLEAN_COLUMNS, POST_COLUMNS, SPLIT_COLUMNS
from crisisflow.data.protocols import (
    ADAPT,
    NO_FOLD,
    OVER_THE_CAP,
    TEST,
    TRAIN,
    UNTRAINED_CLASS,
    VOTE,
    assign_official_roles,
    assign_roles,
    hash_to_unit_interval,
)
from crisisflow.data.selection import InsufficientDataError, select_posts
from crisisflow.data.split_notices import list_split_notices
from crisisflow.errors import CrisisflowError
from crisisflow.heads import join_label_set, split_label_set
from crisisflow.log_capture import capture_log

DUPLICATE_IN_OTHER_FOLD = "copy of a post in another fold"
_OUTPUT_COLUMNS = [*POST_COLUMNS, *CLEAN_COLUMNS, *SPLIT_COLUMNS]


@dataclass(frozen=True)
class Split:
    """A model's posts, with `SPLIT_COLUMNS`, and its classes that have training posts."""

    config: SplitStage
    posts: pd.DataFrame
    classes: list[str]
    notices: list[str] = field(default_factory=list)  # the settings that have no effect

    @property
    def target(self) -> Target:
        return Target(self.classes, self.config.is_multi_label, self.config.name)


@dataclass(frozen=True)
class GroupSplit:
    """By model name: the splits, the reasons why the other models are skipped, and the logs."""

    splits: dict[str, Split]
    skip_reasons: dict[str, str]
    messages: dict[str, list[str]]


def split_posts(
    posts: pd.DataFrame, config: SplitStage, image_index: ImageIndex
) -> dict[str, Split]:
    """Return the splits of `split_group`. Log the model's messages, and raise if it is skipped."""
    group = split_group(posts, config.group or [config], image_index)
    for message in group.messages[config.name]:
        log.info("%s", message)
    if config.name in group.skip_reasons:
        raise InsufficientDataError(group.skip_reasons[config.name])
    return group.splits


def split_group(
    posts: pd.DataFrame, models: Sequence[SplitStage], image_index: ImageIndex
) -> GroupSplit:
    """Split the posts of `models`, which get the same test posts and folds."""
    skip_reasons: dict[str, str] = {}
    messages: dict[str, list[str]] = {model.name: [] for model in models}

    @contextmanager
    def isolate_model(name: str) -> Iterator[None]:
        try:
            with capture_log(messages[name]):
                yield
        except InsufficientDataError as error:
            skip_reasons[name] = str(error)

    selected_posts = {}
    for model in models:
        with isolate_model(model.name):
            selected_posts[model.name] = select_posts(posts, model, image_index)
    holdout = select_holdout(
        posts, list(map(_select_usable_posts, selected_posts.values())), models[0].split
    )
    splits = {}
    for model in models:
        if model.name in selected_posts:
            with isolate_model(model.name):
                splits[model.name] = _sample_posts(selected_posts.pop(model.name), model, holdout)
    if not splits:
        return GroupSplit({}, skip_reasons, messages)

    shared_messages: list[str] = []
    with capture_log(shared_messages):
        _mark_unseen_events(splits.values(), holdout.events)
        _assign_fold_columns(list(splits.values()))
    for name, split in splits.items():
        _prepare_training_posts(split.posts, split.config)
        notices = list_split_notices(split.posts, split.config, holdout)
        messages[name] += [*shared_messages, *notices]
        splits[name] = replace(split, posts=split.posts[_OUTPUT_COLUMNS], notices=notices)
    return GroupSplit(splits, skip_reasons, messages)


def _select_usable_posts(posts: pd.DataFrame) -> pd.DataFrame:
    is_usable = posts["label"].notna() & posts["exclusion_reason"].isna()
    return posts.loc[is_usable, ["source", "event", "own", "wording"]]


def _sample_posts(posts: pd.DataFrame, config: SplitStage, holdout: Holdout) -> Split:
    """Give each post a role, and keep those with a label. `posts` is from `select_posts`."""
    if config.split.protocol == "official":
        roles = assign_official_roles(posts, config.target)
    else:
        roles = assign_roles(posts, holdout.find_test_posts(posts))
    posts["role"] = posts["exclusion_reason"].fillna(roles)
    # Dropping the other columns now makes the row selections below cheaper.
    posts = posts.filter(_OUTPUT_COLUMNS)[posts["label"].notna()].reset_index(drop=True)
    if config.split.protocol == "official" and not (posts["role"] == TEST).any():
        raise CrisisflowError(
            f"no source has a publisher's split for '{config.target}'. "
            "Set split.protocol to `grouped`"
        )
    _cap_training_posts(posts, "event", config.split.max_posts_per_event or np.inf)
    _cap_training_posts(posts, "source", posts["source"].map(config.split.max_posts_per_source))
    _hold_out_vote_posts(posts, config.vote_share)
    if config.is_multi_label:
        return Split(config, posts, _select_trained_labels(posts, config))
    exclude_rare_user_classes(posts, config.split.folds)
    classes = _select_trained_classes(posts, config)
    _validate_class_sizes(posts[posts["role"] == TRAIN], config)
    return Split(config, posts, classes)


def describe_split(posts: pd.DataFrame) -> dict[str, Any]:
    """Return the counts of a split for metrics.json."""
    train = posts[posts["role"] == TRAIN]
    test = posts[posts["role"] == TEST]
    return {
        "sources": posts["source"].value_counts().sort_index().to_dict(),
        "roles": posts["role"].value_counts().to_dict(),
        "test_events": sorted(test.loc[test["unseen"], "event"].unique()),
        "test_posts_with_a_copy_in_training": int(test["group"].isin(train["group"]).sum()),
        "training_labels_outvoted_by_copies": int((train["label"] != train["train_label"]).sum()),
    }


# The functions below modify `posts` in place.


def _cap_training_posts(posts: pd.DataFrame, column: str, max_posts: float | pd.Series) -> None:
    """Exclude the public training posts beyond `max_posts` for each value of `column`."""
    public_posts = posts[(posts["role"] == TRAIN) & ~posts["own"]]
    # One post of every duplicate group ranks before any second one, so retweets are excluded first.
    sort_keys = public_posts.groupby([column, "group"]).cumcount()
    sort_keys = sort_keys + hash_to_unit_interval(public_posts["wording"], "cap")
    # Posts with images rank before all others.
    sort_keys += (public_posts["photos"].map(len) == 0) * len(public_posts)
    ranks = sort_keys.groupby(public_posts[column]).rank(method="first").reindex(posts.index)
    posts.loc[ranks > max_posts, "role"] = f"{OVER_THE_CAP} per {column}"


def _hold_out_vote_posts(posts: pd.DataFrame, fraction: float) -> None:
    """Hold out `fraction` of the training groups, for selecting the voting rule."""
    is_sampled = hash_to_unit_interval(posts["group"], "vote") < fraction
    posts.loc[(posts["role"] == TRAIN) & is_sampled, "role"] = VOTE


def _mark_unseen_events(splits: Collection[Split], test_events: frozenset[str]) -> None:
    events = pd.concat(split.posts.loc[split.posts["role"] == TRAIN, "event"] for split in splits)
    seen_events = test_events & set(events.unique())
    if seen_events:
        log.info(
            "test events reported as seen, because your training posts include them: %s",
            ", ".join(sorted(seen_events)),
        )
    for split in splits:
        split.posts["unseen"] = split.posts["event"].isin(test_events - seen_events)


def _select_trained_classes(posts: pd.DataFrame, config: SplitStage) -> list[str]:
    """Return the classes with training posts, and exclude the held-out posts of other classes."""
    training_labels = set(posts.loc[posts["role"] == TRAIN, "label"])
    if not training_labels:
        raise InsufficientDataError("all its posts are test posts; see split.test_events")
    classes = [name for name in config.classes if name in training_labels]
    if len(classes) < 2:
        raise InsufficientDataError(f"its training posts have under two {config.target} classes")
    untrained_classes = [name for name in config.classes if name not in training_labels]
    if untrained_classes:
        log.info("classes excluded for lack of training posts: %s", ", ".join(untrained_classes))
    is_held_out = posts["role"].isin([TEST, VOTE])
    posts.loc[is_held_out & posts["label"].isin(untrained_classes), "role"] = UNTRAINED_CLASS
    return classes


def _select_trained_labels(posts: pd.DataFrame, config: SplitStage) -> list[str]:
    """Return the labels of a multi-label target that every fold can train on, and drop the rest."""
    group_counts = count_groups_by_class(posts[posts["role"] == TRAIN], config)
    fold_count = config.split.folds
    labels = [name for name in config.classes if group_counts.get(name, 0) >= fold_count]
    if not labels:
        raise InsufficientDataError(
            f"no {config.target} label has {fold_count} distinct training posts, one per fold"
        )
    if rare_labels := [name for name in config.classes if name not in labels]:
        log.info(
            "labels excluded, as each has under %d distinct training posts: %s",
            fold_count,
            ", ".join(rare_labels),
        )
    posts["label"] = posts["label"].map(
        lambda value: join_label_set(split_label_set(value), labels)
    )
    return labels


def _assign_fold_columns(splits: list[Split]) -> None:
    """Assign folds that are stratified by the classes of all `splits`, and agree between them."""
    train = pd.concat(map(_stratify_training_posts, splits), keys=range(len(splits)))
    config = splits[0].config
    folds = assign_folds(train, config.split, config.seed)
    if divided_events := _find_events_to_divide(train, folds, config.split.folds):
        log.info(
            "too few events to fill every fold of a model, so these are divided by duplicate "
            "group: %s",
            ", ".join(divided_events),
        )
        train["event"] = train["event"].mask(train["event"].isin(divided_events))
        folds = assign_folds(train, config.split, config.seed)
    for index, split in enumerate(splits):
        posts = split.posts
        posts["fold"] = folds[index].reindex(posts.index, fill_value=NO_FOLD)
        is_unassigned = (posts["role"] == TRAIN) & (posts["fold"] == NO_FOLD)
        posts.loc[is_unassigned, "role"] = DUPLICATE_IN_OTHER_FOLD


def _find_events_to_divide(train: pd.DataFrame, folds: pd.Series, fold_count: int) -> list[str]:
    """Return the events of each model (index level 0) that has a fold without public posts."""
    public_folds = folds[~train["own"] & (folds != NO_FOLD)]
    has_empty_fold = public_folds.groupby(level=0).transform("nunique") < fold_count
    return sorted(train.loc[public_folds.index[has_empty_fold], "event"].dropna().unique())


def _stratify_training_posts(split: Split) -> pd.DataFrame:
    """Return the training posts with their stratum as `label`: the model and its rarest class."""
    train = split.posts.loc[split.posts["role"] == TRAIN, ["label", "group", "event", "own"]]
    strata = train["label"]
    if split.config.is_multi_label:
        counts = count_groups_by_class(train, split.config).to_dict()
        strata = strata.map(lambda value: min(split_label_set(value), key=counts.get, default=""))
    return train.assign(label=f"{split.config.name}:" + strata)


def _prepare_training_posts(posts: pd.DataFrame, config: SplitStage) -> None:
    posts["repeats"] = posts["source"].map(config.split.repeats).fillna(1).astype(int)
    _assign_training_labels(posts, config.labels_from[0])
    assign_adaptation_roles(posts, config)
    if config.split.trained_folds != "all":
        _limit_trained_folds(posts, config.split.trained_folds)


def _validate_class_sizes(train: pd.DataFrame, config: SplitStage) -> None:
    group_counts = count_groups_by_class(train, config)
    if group_counts.min() < config.split.folds:
        raise InsufficientDataError(
            f"class '{group_counts.idxmin()}' has {group_counts.min()} distinct training posts, "
            f"too few for {config.split.folds} folds of model '{config.name}'. "
            "Add posts or lower split.folds"
        )


def _assign_training_labels(posts: pd.DataFrame, target: str) -> None:
    train = posts[posts["role"] == TRAIN]
    posts["train_label"] = resolve_label_conflicts(train, target)
    posts["public_label"] = resolve_label_conflicts(train[~train["own"]], target)
    posts["label"] = posts["train_label"].where(posts["own"]).fillna(posts["label"])


def _limit_trained_folds(posts: pd.DataFrame, fold_count: int) -> None:
    """Keep the first `fold_count` folds. Posts of the others still train, but never validate."""
    posts.loc[posts["role"] == ADAPT, "fold"] %= fold_count
    posts.loc[posts["fold"] >= fold_count, "fold"] = NO_FOLD
