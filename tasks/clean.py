"""Clean the text of every post, and group the duplicates."""

import pandas as pd

from crisisflow.config.stages import CleanStage
from crisisflow.console import log
from crisisflow.data.deduplication import group_duplicates, join_translations
from crisisflow.errors import CrisisflowError
from crisisflow.files import hash_values, write_json
from crisisflow.io.writers import write_table
from crisisflow.paths import CLEAN_POSTS_FILE, CLEANING_DIRECTORY, POSTS_FILE
from crisisflow.text.cleaning import clean_text
from tasks._context import Stage

_REJECTED_POSTS_FILE = CLEANING_DIRECTORY / "set_aside.csv"


def run(stage: Stage) -> None:
    config = stage.load_config(CleanStage)
    posts = pd.read_parquet(POSTS_FILE)
    posts["clean"] = posts["text"].map(lambda text: clean_text(text, config.clean))
    is_empty = (posts["clean"] == "") & (posts["photos"].map(len) == 0)
    reasons = (posts["text"] == "").map({True: "no text", False: "only links or mentions"})
    rejected_posts = posts.assign(reason=reasons).loc[is_empty, ["source", "id", "reason"]]
    write_table(rejected_posts, _REJECTED_POSTS_FILE, "csv")
    posts = posts[~is_empty]
    if posts.empty:
        raise CrisisflowError("no post is left after cleaning: all have only links or mentions")

    texts = _fill_empty_texts(posts)
    posts = posts.join(group_duplicates(posts["id"], texts, config.copies.similarity))
    posts = join_translations(posts)
    posts.to_parquet(CLEAN_POSTS_FILE, index=False)

    group_count = posts["group"].nunique()
    counts = {"posts": len(posts), "set_aside": len(rejected_posts), "copy_groups": group_count}
    write_json(CLEANING_DIRECTORY / "counts.json", counts)
    log.info("%s posts in %s duplicate groups", f"{len(posts):,}", f"{group_count:,}")
    if not rejected_posts.empty:
        log.info("%d empty posts rejected: see %s", len(rejected_posts), _REJECTED_POSTS_FILE)


def _fill_empty_texts(posts: pd.DataFrame) -> pd.Series:
    """Return the cleaned texts, with the hash of the first image's path in place of an empty one.

    Otherwise all image-only posts would be duplicates of each other.
    """
    is_image_only = posts["clean"] == ""
    images = posts.loc[is_image_only, "photos"]
    path_hashes = images.map(lambda records: hash_values(records[0]["path"]))
    return posts["clean"].mask(is_image_only, path_hashes)
