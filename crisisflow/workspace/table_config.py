"""Choose the parameters of a workspace whose only data is one labeled table."""

from collections.abc import Sequence
from functools import reduce

import pandas as pd

from crisisflow.config.columns import EVENT_COLUMN
from crisisflow.config.defaults import TEMPLATE_DIRECTORY
from crisisflow.config.loading import (
    RawConfig,
    apply_assignments,
    merge_configs,
    parse_assignment,
    parse_params,
    read_raw_config,
)
from crisisflow.config.schema import SplitConfig
from crisisflow.console import log
from crisisflow.data.catalog import normalize_event_name
from crisisflow.data.holdout import EVENT_SHARE, MIN_EVENT_COUNT, MIN_EVENT_POSTS, hash_event
from crisisflow.data.target_inference import InferredTarget
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.io.columns import find_column, to_text_series
from crisisflow.paths import PARAMS_FILE
from crisisflow.text.language import find_unsupported_languages
from crisisflow.workspace.create import read_recipe

TABLE_SOURCE = "team"
_TEST_SHARE = 0.2
# With fewer distinct posts, or fewer in the second largest class, the folds need every post.
_MIN_POSTS_FOR_TEST_SET = 100
_MIN_CLASS_POSTS_FOR_TEST_SET = 15
# Classes are imbalanced if the largest has this many times the posts of the smallest.
_IMBALANCE_RATIO = 3
_LANGUAGE_SAMPLE_SIZE = 300
_MAX_OTHER_LANGUAGE_FRACTION = 0.2
# These keys of the template and of a recipe describe the models of the public corpora.
_CORPUS_KEYS = ("models", "distilled", "cascades", "targets", "multi_label", "sources", "events")


def build_table_config(
    rows: pd.DataFrame,
    targets: Sequence[InferredTarget],
    recipe: str | None,
    assignments: Sequence[str],
) -> RawConfig:
    """Return the parameters for `rows`. `recipe` overrides the choices, and `assignments` both."""
    recipe_config = _read_recipe_overrides(recipe) if recipe else {}
    assigned_configs = (parse_assignment(assignment)[1] for assignment in assignments)
    overrides: RawConfig = reduce(merge_configs, assigned_configs, recipe_config)
    posts = _build_posts(rows)

    config = read_raw_config(TEMPLATE_DIRECTORY / PARAMS_FILE)
    _replace_models(config, targets, overrides)
    for section in (_choose_inputs(rows, overrides), recipe_config):
        config = merge_configs(config, section) if section else config
    config = apply_assignments(config, assignments)
    params = parse_params(config)
    for target in targets:
        model = params.models.get(target.name, params)
        _describe_target(target, posts, model.split.folds)
    _choose_test_set(config["split"], params.split, overrides.get("split", {}), posts, targets)
    return config


def _read_recipe_overrides(recipe: str) -> RawConfig:
    recipe_config = read_recipe(recipe)
    if ignored_keys := [key for key in _CORPUS_KEYS if key in recipe_config]:
        log.info("The table replaces these keys of the recipe: %s.", ", ".join(ignored_keys))
    return {key: value for key, value in recipe_config.items() if key not in _CORPUS_KEYS}


def _build_posts(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's `event`, and its `content`, which is equal for exact duplicates."""
    blank_column = pd.Series(None, rows.index, dtype=object)
    texts, images, events = (
        to_text_series(rows.get(find_column(rows.columns, [name]), blank_column))
        for name in ("text", "image", EVENT_COLUMN)
    )
    event_names = {name: normalize_event_name(name) for name in events.dropna().unique()}
    return pd.DataFrame({"content": texts.fillna(images), "event": events.map(event_names)})


def _count_class_posts(target: InferredTarget, posts: pd.DataFrame) -> pd.Series:
    """Return the number of distinct `posts` in each class of `target`."""
    labeled_posts = posts.join(target.labels.rename("label"), how="inner")
    counts = labeled_posts.groupby("label")["content"].nunique()
    return counts.reindex(target.classes, fill_value=0)


def _replace_models(
    config: RawConfig, targets: Sequence[InferredTarget], overrides: RawConfig
) -> None:
    """Put a model for each of `targets` in place of the default models, in `config`."""
    config["targets"] = {target.name: target.classes for target in targets}
    config["multi_label"] = [target.name for target in targets if target.is_multi_label]
    config["models"] = {target.name: {"target": target.name} for target in targets}
    config["multi_task"] = {}
    config["distilled"] = {}
    config["split"].update(test_events=[], test_sources=[TABLE_SOURCE])
    if len(targets) > 1:
        for model in config["models"].values():
            model["multi_task"] = True
    if "metric" in overrides:
        return
    imbalanced_names = [target.name for target in targets if _is_imbalanced(target)]
    if len(imbalanced_names) == len(targets):
        config["metric"] = "macro_f1"  # at the top level, so that `--set metric=` overrides it
        return
    for name in imbalanced_names:
        config["models"][name]["metric"] = "macro_f1"


def _is_imbalanced(target: InferredTarget) -> bool:
    counts = target.labels.value_counts()
    return target.is_multi_label or bool(counts.max() >= _IMBALANCE_RATIO * counts.min())


def _choose_inputs(rows: pd.DataFrame, overrides: RawConfig) -> RawConfig:
    """Return the parameters for a table without text, or whose text is not in English."""
    texts = to_text_series(rows["text"]).dropna() if "text" in rows else pd.Series()
    if texts.empty:
        return {"members": ["photo"], "mask": {"mode": "none"}}
    if "image" in rows and "members" not in overrides:
        log.info("The models read only the text. For the images too, set members=[encoder,photo].")
    sample = texts.sample(min(len(texts), _LANGUAGE_SAMPLE_SIZE), random_state=0)
    other_language_fraction = find_unsupported_languages(sample, ["en"]).mean()
    if other_language_fraction <= _MAX_OTHER_LANGUAGE_FRACTION:
        return {}
    log.info(
        "About %.0f%% of the posts are not in English, so the defaults are a multilingual encoder "
        "and no masking.",
        100 * other_language_fraction,
    )
    checkpoint = read_recipe("multilingual")["architectures"]["encoder"]["checkpoint"]
    return {
        "languages": "all",
        "mask": {"mode": "none"},
        "architectures": {"encoder": {"checkpoint": checkpoint}},
    }


def _describe_target(target: InferredTarget, posts: pd.DataFrame, fold_count: int) -> None:
    """Log the classes of `target`. Raise if too few of them have a post for every fold."""
    counts = _count_class_posts(target, posts)
    description = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    rare_classes = counts.index[counts < fold_count]
    if len(counts) - len(rare_classes) < (1 if target.is_multi_label else 2):
        raise CrisisflowError(
            f"cannot train '{target.name}': a class needs {fold_count} distinct posts, one per "
            f"fold, and the counts are {description}. Add posts, or lower split.folds with --set"
        )
    kind = "labels (multi-label)" if target.is_multi_label else "classes"
    log.info("%s: distinct posts of its %s: %s.", target.name, kind, description)
    if len(rare_classes):
        log.info(
            "%s: not trained until each has %d distinct training posts (split.folds): %s.",
            target.name,
            fold_count,
            ", ".join(rare_classes),
        )


def _choose_test_set(
    raw_split: RawConfig,
    split: SplitConfig,
    overrides: RawConfig,
    posts: pd.DataFrame,
    targets: Sequence[InferredTarget],
) -> None:
    """Write the test set to `raw_split`, so that added data cannot change it, and log it."""
    if split.protocol == "official":
        raise CrisisflowError(
            "split.protocol cannot be `official`: a table has no publisher's split"
        )
    events = list(map(normalize_event_name, split.test_events))
    table_events = set(posts["event"].dropna())
    for event in events:
        if event not in table_events:
            advice = "The table has no events: select their column with --event-column"
            advice = format_suggestion(event, table_events) if table_events else advice
            raise CrisisflowError(f"split.test_events: unknown event '{event}'. {advice}")

    is_large = all(_is_large_enough(target, posts) for target in targets)
    if split.protocol != "unseen-events":
        events = []
    elif is_large and overrides.keys().isdisjoint(["test_events", "test_share"]):
        events = raw_split["test_events"] = _choose_test_events(posts, targets, split.folds)
    if "test_share" not in overrides:
        raw_split["test_share"] = _TEST_SHARE if is_large and not events else 0.0

    parts = []
    if events:
        post_count = posts["event"].isin(events).sum()
        parts.append(f"the {post_count:,} posts of {', '.join(events)} (split.test_events)")
    if raw_split["test_share"]:
        parts.append(f"{raw_split['test_share']:.0%} of the posts (split.test_share)")
    if parts:
        log.info("The test set is %s.", ", and ".join(parts))
    else:
        cause = "" if is_large else "The table is small. "
        log.info("%sThere is no test set, so the metrics are from cross-validation.", cause)


def _is_large_enough(target: InferredTarget, posts: pd.DataFrame) -> bool:
    largest_counts = _count_class_posts(target, posts).nlargest(1 if target.is_multi_label else 2)
    post_count = posts.loc[target.labeled_lines, "content"].nunique()
    return bool(
        post_count >= _MIN_POSTS_FOR_TEST_SET
        and largest_counts.min() >= _MIN_CLASS_POSTS_FOR_TEST_SET
    )


def _choose_test_events(
    posts: pd.DataFrame, targets: Sequence[InferredTarget], fold_count: int
) -> list[str]:
    """Return events with about `EVENT_SHARE` of each target's posts, or none if none qualify.

    The order is pseudo-random. Training must keep half of each class, and the test set must have
    every class that is not rare.
    """
    event_sizes = posts["event"].value_counts()
    if len(event_sizes) < MIN_EVENT_COUNT:
        return []
    class_counts = [_count_class_posts(target, posts) for target in targets]

    def compute_fractions(events: list[str]) -> list[float]:
        is_held_out = posts["event"].isin(events)
        return [is_held_out[target.labeled_lines].mean() for target in targets]

    def is_trainable(events: list[str]) -> bool:
        training_posts = posts[~posts["event"].isin(events)]
        for target, counts in zip(targets, class_counts, strict=True):
            min_counts = (counts / 2).clip(lower=fold_count).where(counts >= fold_count, 0)
            if (_count_class_posts(target, training_posts) < min_counts).any():
                return False
        return True

    events: list[str] = []
    for event in sorted(event_sizes.index[event_sizes >= MIN_EVENT_POSTS], key=hash_event):
        candidates = [*events, event]
        if max(compute_fractions(candidates)) <= 1.5 * EVENT_SHARE and is_trainable(candidates):
            events = candidates
            if min(compute_fractions(events)) >= EVENT_SHARE:
                break
    test_posts = posts[posts["event"].isin(events)]
    has_all_classes = all(
        _count_class_posts(target, test_posts)[counts >= MIN_EVENT_POSTS].all()
        for target, counts in zip(targets, class_counts, strict=True)
    )
    is_sufficient = has_all_classes and min(compute_fractions(events)) >= EVENT_SHARE / 2
    return sorted(events) if is_sufficient else []
