"""Select the posts of a feed to label next, excluding duplicates and posts that have a label."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from crisisflow.config.schema import Params
from crisisflow.console import log
from crisisflow.data.corpora import get_corpus
from crisisflow.data.deduplication import group_duplicates
from crisisflow.data.ingestion import build_posts_table
from crisisflow.data.posts_table import get_label_column
from crisisflow.data.raw_files import read_corpus
from crisisflow.errors import CrisisflowError
from crisisflow.inference.base import Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.inputs import InputRow
from crisisflow.io.images import ImageError, hash_image
from crisisflow.paths import RAW_DIRECTORY, list_sources
from crisisflow.text.cleaning import clean_text
from crisisflow.text.language import UNSUPPORTED_LANGUAGE
from crisisflow.training.acquisition import select_informative_posts
from crisisflow.training.feed_sampling import sample_feed


@dataclass(frozen=True)
class ActiveLearningSampler:
    """A pool-based sampler. `labeled_posts` is the table that `load_labeled_posts` returns."""

    predictor: Predictor
    params: Params
    labeled_posts: pd.DataFrame

    def sample_posts(self, feed: BatchScoringJob, count: int) -> pd.DataFrame:
        """Return up to `count` unlabeled posts of `feed`, the most informative first."""
        pool = self._build_unlabeled_pool(sample_feed(feed, self.predictor.input_fields))
        selected = select_informative_posts(pool["clean"], self._compute_confidences(pool), count)
        if selected.empty:
            raise CrisisflowError(f"{feed.source} has no unlabeled post that the model can score")
        log.info("Selected %d of %s unique unlabeled posts.", len(selected), f"{len(pool):,}")
        return pool.loc[selected, ["id", "text", "image", "event", "created_at"]]

    def _compute_confidences(self, posts: pd.DataFrame) -> pd.Series:
        """Compute each post's mean score over the targets. Unscorable posts are omitted.

        The score of a multi-label target is the probability of the whole label set.
        """
        predictions = self.predictor.predict_rows(posts[[]], list(posts["row"]))
        scores = predictions[[f"{target}_score" for target in self.predictor.targets]]
        # With a decision threshold, a binary prediction can have a probability below 0.5.
        for target, classes in self.predictor.classes.items():
            if len(classes) == 2 and target not in self.predictor.multi_label_targets:
                column = f"{target}_score"
                scores[column] = scores[column].clip(lower=1 - scores[column])
        # A post in an unsupported language looks uncertain, but labeling it cannot change that.
        is_unsupported = predictions["error"].str.contains(UNSUPPORTED_LANGUAGE, regex=False)
        return scores.mean(axis=1).dropna().mask(is_unsupported, 1)

    def _build_unlabeled_pool(self, feed_posts: pd.DataFrame) -> pd.DataFrame:
        """Keep one post of each duplicate group that contains no labeled post."""
        feed_posts = feed_posts.assign(image_hash=feed_posts["row"].map(_hash_first_image))
        posts = pd.concat(
            [self.labeled_posts.assign(is_labeled=True), feed_posts.assign(is_labeled=False)],
            ignore_index=True,
        )
        texts = posts["text"].fillna("")
        posts["clean"] = texts.map(lambda text: clean_text(text, self.params.clean))
        content = posts["image_hash"]
        if "text" in self.predictor.input_fields:
            content = posts["clean"].where(posts["clean"] != "", content)
        posts = posts[content.notna()]
        if posts["is_labeled"].all():
            return posts[:0]
        groups = group_duplicates(
            posts["id"].astype("str"), content.dropna().astype("str"), self.params.copies.similarity
        )["group"]
        is_group_labeled = posts["is_labeled"].groupby(groups).transform("any")
        pool = posts[~is_group_labeled & ~groups.duplicated()]
        return pool[pool["image_hash"].isna() | ~pool["image_hash"].duplicated()]


def load_labeled_posts(
    root: Path, params: Params, requested_targets: list[str], posts_path: Path
) -> pd.DataFrame:
    """Load the `id`, `text` and `image_hash` of each post with a label for `requested_targets`.

    Public corpora come from the posts table at `posts_path`, if it exists. User tables are always
    read again, because they can be newer than the last run.
    """
    tables = []
    is_ingested = posts_path.exists()
    if is_ingested:
        ingested_posts = pd.read_parquet(posts_path)
        tables.append(ingested_posts[~ingested_posts["own"]])
    source_names = list_sources(root) if any(root.glob(f"{RAW_DIRECTORY}/*")) else []
    for corpus in map(get_corpus, source_names):
        if corpus.is_user_data or not is_ingested:
            directory = root / RAW_DIRECTORY / corpus.name
            files = read_corpus(corpus, directory, params.targets, params.multi_label)
            tables.append(build_posts_table(corpus, directory, files, params.targets))
    if not tables:
        return pd.DataFrame(columns=["id", "text", "image_hash"])
    posts = pd.concat(tables, ignore_index=True)
    labels = posts.reindex(columns=[get_label_column(target) for target in requested_targets])
    posts = posts[labels.notna().any(axis=1)]
    # `data add` uses an image's hash as its file name.
    image_hashes = posts["photos"].map(
        lambda images: Path(images[0]["path"]).stem if len(images) else None
    )
    return posts[["id", "text"]].assign(image_hash=image_hashes)


def _hash_first_image(row: InputRow) -> str | None:
    try:
        return hash_image(row.images[0]) if row.images else None
    except ImageError:
        return None
