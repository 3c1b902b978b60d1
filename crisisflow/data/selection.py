"""Select the posts that belong to a model, and their labels."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import methodcaller

import pandas as pd

from crisisflow.config.stages import SplitStage
from crisisflow.data.catalog import normalize_event_name
from crisisflow.data.corpora import CORPUS_BY_SOURCE, PUBLIC_CORPORA
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.label_resolution import explode_labels
from crisisflow.data.posts_table import get_label_column, list_split_columns
from crisisflow.data.protocols import UNSUPPORTED_LANGUAGE
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.heads import join_label_set, split_label_set

LABELS_DISAGREE = "text and photo labels differ"


class InsufficientDataError(CrisisflowError):
    """The added sources cannot train this model, so it is skipped. The message is stored."""


def select_posts(posts: pd.DataFrame, config: SplitStage, image_index: ImageIndex) -> pd.DataFrame:
    """Add the columns `label`, `exclusion_reason` and `judged_alike` to `posts`.

    `label` is null for a post that does not belong to the model. `exclusion_reason` is null for
    a post that the model can use.
    """
    _validate_source_names(posts, config)
    is_selected = _match_sources(posts, config) & _match_events(posts, config)
    posts = _assign_labels(posts, is_selected, config)
    is_labeled = posts["label"].notna()
    if not is_labeled.any():
        raise InsufficientDataError(f"none of its sources has {config.target} labels")
    if unknown_classes := set(explode_labels(posts[["label"]], config)["label"]) - set(
        config.classes
    ):
        raise CrisisflowError(
            f"targets.{config.target} lacks classes that the posts have: "
            f"{', '.join(sorted(unknown_classes))}. Add them, or map them with `relabel`"
        )

    has_image_input = "photos" in config.reads
    posts = posts.assign(
        photos=[
            images if has_image_input and has_label else []
            for images, has_label in zip(posts["photos"], is_labeled, strict=True)
        ],
        judged_alike=posts["group"] if "text" in config.reads else 0,
    )
    if has_image_input:
        posts = image_index.attach_images(posts)
        duplicates = posts.groupby(["judged_alike", "image_group"], dropna=False)
        posts["judged_alike"] = duplicates.ngroup()
    return _exclude_posts_without_input(_exclude_other_languages(posts, config), config)


def _assign_labels(posts: pd.DataFrame, is_selected: pd.Series, config: SplitStage) -> pd.DataFrame:
    """Label each selected post from the first of `config.labels_from` that it has a label for."""
    label_columns = [get_label_column(target) for target in config.labels_from]
    labels = reduce(pd.Series.fillna, (posts[column] for column in label_columns))
    posts = posts.assign(label=labels.where(is_selected), exclusion_reason=pd.Series(dtype="str"))
    if config.labels == "photo":
        posts = _explode_labeled_images(posts[is_selected], label_columns[0])
    elif config.labels == "agreed":
        posts = _drop_disagreeing_images(posts, label_columns[0])
    posts["label"] = (
        posts["label"]
        .map({label: _relabel(label, config) for label in posts["label"].dropna().unique()})
        .astype("str")
    )
    return posts


def _relabel(value: str, config: SplitStage) -> str | None:
    if not config.is_multi_label:
        return config.relabel.get(value, value)
    labels = {config.relabel.get(label, label) for label in split_label_set(value)}
    known_labels = {label for label in labels if label}
    return join_label_set(known_labels, sorted(known_labels))


def _exclude_other_languages(posts: pd.DataFrame, config: SplitStage) -> pd.DataFrame:
    """Exclude the posts whose corpus declares a language that the model does not support."""
    if config.languages == "all" or "language" not in posts:
        return posts
    is_unsupported = posts["language"].notna() & ~posts["language"].isin(config.languages)
    reasons = posts["exclusion_reason"].mask(is_unsupported, UNSUPPORTED_LANGUAGE)
    return posts.assign(exclusion_reason=reasons)


def _explode_labeled_images(posts: pd.DataFrame, label_column: str) -> pd.DataFrame:
    """Return one row per image, with its label and splits. A post without images is unchanged."""
    rows = posts.explode("photos", ignore_index=True)
    images = rows["photos"].dropna()
    split_fields = {column: column for column in list_split_columns(rows.columns)}
    for column, field in ({"label": label_column} | split_fields).items():
        rows.loc[images.index, column] = images.map(methodcaller("get", field)).astype("str")
    return rows.assign(photos=[[image] if pd.notna(image) else [] for image in rows["photos"]])


def _drop_disagreeing_images(posts: pd.DataFrame, label_column: str) -> pd.DataFrame:
    """Drop the images whose label differs from their post's. Exclude a post that loses all."""
    agreeing_images = pd.Series(
        [
            [image for image in images if image.get(label_column) in (label, None)]
            for images, label in zip(posts["photos"], posts["label"], strict=True)
        ],
        posts.index,
    )
    all_disagree = (posts["photos"].map(len) > 0) & (agreeing_images.map(len) == 0)
    reasons = posts["exclusion_reason"].mask(all_disagree, LABELS_DISAGREE)
    return posts.assign(photos=agreeing_images, exclusion_reason=reasons)


def _exclude_posts_without_input(posts: pd.DataFrame, config: SplitStage) -> pd.DataFrame:
    has_image_input = "photos" in config.reads
    requires_image = has_image_input and config.labels == "photo"
    is_text_sufficient = "text" in config.reads and not requires_image
    has_input = ((posts["clean"] != "") & is_text_sufficient) | (posts["photos"].map(len) > 0)
    missing_inputs = []
    if is_text_sufficient:
        missing_inputs.append("no text")
    if has_image_input:
        missing_inputs.append("no photo")
    reason = " and ".join(missing_inputs)
    if not (has_input & posts["label"].notna()).any():
        raise InsufficientDataError(f"its labelled posts have {reason}")
    reasons = posts["exclusion_reason"]
    return posts.assign(exclusion_reason=reasons.mask(~has_input & reasons.isna(), reason))


def _validate_source_names(posts: pd.DataFrame, config: SplitStage) -> None:
    known_sources = {*CORPUS_BY_SOURCE, *posts["source"].unique()}
    if config.sources != "all":
        _validate_names("sources", "source", config.sources, {*known_sources, *PUBLIC_CORPORA})
    capped_sources = config.split.max_posts_per_source
    _validate_names("split.max_posts_per_source", "source", capped_sources, known_sources)
    _validate_names("split.repeats", "source", config.split.repeats, known_sources)


def _validate_names(
    key: str, kind: str, names: Iterable[str], known_names: Collection[str]
) -> None:
    for name in names:
        if name not in known_names:
            suggestion = format_suggestion(name, known_names)
            raise CrisisflowError(f"{key}: unknown {kind} '{name}'. {suggestion}")


def _match_sources(posts: pd.DataFrame, config: SplitStage) -> pd.Series:
    if config.sources == "all":
        return pd.Series(True, posts.index)
    return posts["source"].isin(config.sources) | posts["corpus"].isin(config.sources)


def _match_events(posts: pd.DataFrame, config: SplitStage) -> pd.Series:
    if config.events == "all":
        return pd.Series(True, posts.index)
    events = [normalize_event_name(name) for name in config.events]
    _validate_names("events", "event", events, set(posts["event"].dropna().unique()))
    return posts["event"].isin(events)
