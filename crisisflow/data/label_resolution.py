"""Resolve conflicting labels, and decide how user labels are trained on beside public ones."""

import pandas as pd

from crisisflow.config.stages import SplitStage
from crisisflow.console import log
from crisisflow.data.protocols import ADAPT, DUPLICATE_OF_TEST, TRAIN, UNTRAINED_CLASS
from crisisflow.heads import split_label_set

# A batch is one source's posts of one event or, if they have no event, of one `data add`.
_MAX_LOCAL_BATCH_SIZE = 1000
# Local posts above this fraction of the training set train the folds as well as the adapter.
_MAX_ADAPTER_ONLY_FRACTION = 0.2
# Oversampling brings local posts up to this fraction of the training set.
_OVERSAMPLED_FRACTION = 0.1
_MAX_REPEATS = 5


def explode_labels(posts: pd.DataFrame, config: SplitStage) -> pd.DataFrame:
    """Return a row for each class in each post's `label`. Multi-label posts have 0 or more."""
    posts = posts[posts["label"].notna()]
    if not config.is_multi_label:
        return posts
    rows = posts.assign(label=posts["label"].map(split_label_set)).explode("label")
    return rows[rows["label"].notna()]


def count_groups_by_class(posts: pd.DataFrame, config: SplitStage) -> pd.Series:
    """Return the number of distinct posts of each class that occurs in `posts`."""
    return explode_labels(posts[["label", "group"]], config).groupby("label")["group"].nunique()


def resolve_label_conflicts(train: pd.DataFrame, target: str) -> pd.Series:
    """Return the majority label of each post's duplicates. The last added user labels override.

    Tied posts keep their labels, so the model learns the uncertainty. Pass only training posts,
    so that no test label leaks into training or is changed.
    """
    if target == "hazard":
        # The same text can be about a flood in one event and a fire in another.
        duplicates = train.groupby(["judged_alike", _get_public_events(train)], dropna=False)
    else:
        duplicates = train.groupby(["judged_alike"], dropna=False)
    group_ids = duplicates.ngroup()
    priorities = train["own"] * (1 + train["added"])
    has_vote = priorities == priorities.groupby(group_ids).transform("max")
    vote_counts = has_vote.groupby([group_ids, train["label"]]).transform("sum")
    has_most_votes = vote_counts == vote_counts.groupby(group_ids).transform("max")
    majority_labels = train["label"].where(has_most_votes).groupby(group_ids).transform("first")
    return train["label"].where(has_most_votes, majority_labels)


def _get_public_events(train: pd.DataFrame) -> pd.Series:
    """Return the events. A user post with no public event gets that of its public duplicate."""
    public_events = train["event"].where(~train["own"])
    duplicate_events = public_events.groupby(train["judged_alike"]).transform("first")
    lacks_public_event = train["own"] & ~train["event"].isin(public_events.dropna())
    return train["event"].mask(lacks_public_event, duplicate_events.fillna(train["event"]))


def exclude_rare_user_classes(posts: pd.DataFrame, fold_count: int) -> None:
    """Exclude, in place, each class that only user data has, in under `fold_count` groups.

    Otherwise one stray label would make the whole run fail.
    """
    duplicate_count = (posts["own"] & (posts["role"] == DUPLICATE_OF_TEST)).sum()
    if duplicate_count:
        log.info(
            "%d of your posts are duplicates of test posts, and are excluded from training",
            duplicate_count,
        )
    train = posts[posts["role"] == TRAIN]
    public_classes = set(train.loc[~train["own"], "label"])
    group_counts = train.groupby("label")["group"].nunique()
    if len(public_classes) < 2 and (group_counts >= fold_count).sum() < 2:
        return  # too little would remain, and validation reports the smallest class
    for label, group_count in group_counts.items():
        if group_count < fold_count and label not in public_classes:
            log.info(
                "class %s needs %d distinct posts, one per fold, but has %d",
                label,
                fold_count,
                group_count,
            )
            posts.loc[train.index[train["label"] == label], "role"] = UNTRAINED_CLASS


def assign_adaptation_roles(posts: pd.DataFrame, config: SplitStage) -> None:
    """Set `local`, `role` and `repeats`, in place, for small batches of user posts.

    Such posts would have little effect on the folds, so an adapter is fitted on them, and the
    trained folds stay cached. The folds train on them, oversampled, only if an adapter is not
    enough: for a model that reads images, a new class, or a large fraction of the training set.
    """
    posts["local"] = False
    train = posts[posts["role"] == TRAIN]
    batches = train["event"].fillna(train["added"].astype("str"))
    batch_sizes = train.groupby(["source", batches])["label"].transform("size")
    has_public_duplicate = train["group"].isin(train.loc[~train["own"], "group"])
    is_local = train["own"] & (batch_sizes <= _MAX_LOCAL_BATCH_SIZE) & ~has_public_duplicate
    if train["own"].all():  # the first `data add` then takes the place of the public corpora
        is_local &= train["added"] > train["added"].min()
    if not 0 < is_local.sum() < len(train) / 2:
        return
    local_index = train.index[is_local]
    is_text_only = "photos" not in config.reads
    posts.loc[local_index, "local"] = is_text_only
    group_counts = count_groups_by_class(train[~is_local], config)
    trainable_classes = group_counts.index[group_counts >= config.split.folds]
    has_new_class = not count_groups_by_class(train, config).index.isin(trainable_classes).all()
    if is_text_only and not has_new_class and is_local.mean() <= _MAX_ADAPTER_ONLY_FRACTION:
        posts.loc[local_index, "role"] = ADAPT
        return
    has_configured_repeats = posts.loc[local_index, "source"].isin(config.split.repeats)
    repeats = round(_OVERSAMPLED_FRACTION * len(train) / len(local_index))
    posts.loc[local_index[~has_configured_repeats], "repeats"] = min(_MAX_REPEATS, max(1, repeats))
