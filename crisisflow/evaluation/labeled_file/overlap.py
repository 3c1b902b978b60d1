"""Find the posts of a file that a model trained on.

A version stores only a hash of each training post, which finds the posts with the same words.
Near-duplicates need the training text, which is looked up by that hash in the workspace.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crisisflow.config.preprocessing import CleaningConfig
from crisisflow.data.deduplication import group_duplicates
from crisisflow.evaluation.candidate import ChampionRecord
from crisisflow.inference.loading import ModelReference
from crisisflow.paths import CLEAN_POSTS_FILE, ModelPaths
from crisisflow.text.cleaning import clean_text


class TrainingOverlap(NamedTuple):
    """Two disjoint masks of the posts, and the fraction of training texts that were available."""

    is_copy: pd.Series
    is_near_duplicate: pd.Series
    near_duplicate_coverage: float


def add_duplicate_groups(
    posts: pd.DataFrame, cleaning_config: CleaningConfig, similarity: float
) -> pd.DataFrame:
    """Add `clean`, `wording` and `group`. Posts without words are grouped by their first image."""
    substitutes = [
        images[0]["digest"] if images else f"line{line}" for line, images in posts["photos"].items()
    ]
    texts = posts["text"].map(lambda text: clean_text(text, cleaning_config))
    texts = texts.mask(texts == "", pd.Series(substitutes, posts.index))
    return posts.assign(clean=texts).join(group_duplicates(posts["id"], texts, similarity))


def find_training_overlap(
    posts: pd.DataFrame, reference: ModelReference, root: Path | None, similarity: float
) -> TrainingOverlap | None:
    """Compare the result of `add_duplicate_groups`. Return None if the model has no hashes."""
    metadata_directory = reference.get_metadata_directory()
    if not metadata_directory.exists():
        return None
    record = ChampionRecord(reference.get_directory(), metadata_directory)
    copy_lines = record.find_training_groups(posts.assign(group=posts.index))
    is_copy = pd.Series(posts.index.isin(copy_lines), posts.index)
    if root and any(posts["photos"]):
        digests = _read_training_images(root, reference.name, record)
        is_copy |= [any(image["digest"] in digests for image in row) for row in posts["photos"]]
    is_related = posts["group"].isin(posts.loc[is_copy, "group"])

    coverage = 0.0
    text_hashes = record.training_keys["wording"]
    if root and (root / CLEAN_POSTS_FILE).exists():
        known_posts = pd.read_parquet(root / CLEAN_POSTS_FILE, columns=["id", "clean", "wording"])
        training_posts = known_posts[known_posts["wording"].isin(text_hashes)]
        coverage = float(text_hashes.isin(training_posts["wording"]).mean())
        is_related |= _find_near_duplicates(posts, training_posts, similarity)
    return TrainingOverlap(is_copy, is_related & ~is_copy, round(coverage, 4))


def _find_near_duplicates(
    posts: pd.DataFrame, training_posts: pd.DataFrame, similarity: float
) -> pd.Series:
    tables = [table[["id", "clean"]] for table in (posts, training_posts)]
    combined = pd.concat(tables, ignore_index=True)
    groups = group_duplicates(combined["id"], combined["clean"], similarity)["group"]
    return groups.iloc[: len(posts)].isin(groups.iloc[len(posts) :]).set_axis(posts.index)


def _read_training_images(root: Path, model_name: str, record: ChampionRecord) -> set[str]:
    """Return the digests of those training images that the workspace's last run also read."""
    path = root / ModelPaths(model_name).get_build_path("split/posts.parquet")
    with suppress(FileNotFoundError, ValueError):  # the file of a skipped model is not Parquet
        posts = pd.read_parquet(path, columns=["text", "wording", "photos"])
        rows = record.find_training_groups(posts.assign(group=posts.index))
        return {image["digest"] for images in posts.loc[rows, "photos"] for image in images}
    return set()
