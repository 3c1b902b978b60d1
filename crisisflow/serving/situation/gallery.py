"""Select the images of a feed with the most severe and most confident damage predictions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd

from crisisflow.config.columns import FieldPaths
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.inference.base import Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.inputs import RowReader
from crisisflow.io.html import encode_thumbnail
from crisisflow.io.images import ImageError, hash_image
from crisisflow.io.record_tables import get_post_columns
from crisisflow.serving.scored_posts import ScoredPost, get_labels, get_scores
from crisisflow.types import ImageSource

DAMAGE = "damage"
_DISPLAYED_LABELS = ("severe", "mild")  # in display order
_MAX_IMAGES = 48


@dataclass
class GalleryImage:
    content_hash: str
    image: ImageSource
    post: ScoredPost
    label: str
    score: float
    thumbnail: str | None = None


class DamageGallery:
    """Uses the feed's damage predictions if it has them, or else calls `load_damage_model`.

    Every image is scored, since a caption such as "look at this" is dismissed as irrelevant.
    `job_model` is the damage model that scores the feed in `job`, if there is one.
    """

    def __init__(
        self,
        job: BatchScoringJob,
        job_model: Predictor | None,
        load_damage_model: Callable[[], Predictor],
    ) -> None:
        self.top_images: list[GalleryImage] = []
        self.label_counts = Counter[str]()  # of unique images
        self.duplicate_counts = Counter[str]()  # keyed by content hash
        self.unreadable_count = 0
        self.error: str | None = None
        self._reader = RowReader(
            frozenset({"photos"}), FieldPaths(image=job.paths.image), job.image_directory
        )
        self._job_model = job_model
        self._load_damage_model = cache(load_damage_model)

    @property
    def damaged_count(self) -> int:
        return sum(self.label_counts[label] for label in _DISPLAYED_LABELS)

    def add_chunk(self, posts: Sequence[ScoredPost], results: pd.DataFrame) -> None:
        if self.error:
            return
        results = results.reset_index(drop=True)
        try:
            images = self._collect_new_images(results)
            if not images.empty:
                self._update_top_images(self._label_images(images, results), posts)
        except CrisisflowError as error:  # the rest of the report is still useful
            self.error = str(error)
            log.info("The report has no images: %s", error)

    def _collect_new_images(self, results: pd.DataFrame) -> pd.DataFrame:
        """Count the readable images of `results`, and return those not seen before."""
        columns = get_post_columns(results, self._reader.paths)
        if columns.is_plain and not (self._reader.paths.image or columns.list_columns("image")):
            return pd.DataFrame()
        records = []
        rows = self._reader.build_rows(columns.read_posts(results, ["image"]))
        for row_index, row in enumerate(rows):
            for image in row.images:
                try:
                    content_hash = hash_image(image)
                except ImageError:
                    self.unreadable_count += 1
                    continue
                self.duplicate_counts[content_hash] += 1
                if self.duplicate_counts[content_hash] == 1:
                    records.append((row_index, content_hash, image, len(row.images)))
        return pd.DataFrame(records, columns=["row_index", "content_hash", "image", "image_count"])

    def _label_images(self, images: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
        if f"{DAMAGE}_score" not in results:
            return _assign_labels(images, self._load_damage_model().predict(images[["image"]]))
        images = _assign_labels(images, results.iloc[images["row_index"]].reset_index(drop=True))
        # The label of a post with several images does not apply to each of them.
        grouped_images = images[images["image_count"] > 1]
        if self._job_model and "photos" in self._job_model.input_fields and len(grouped_images):
            predictions = self._job_model.predict(grouped_images[["image"]])
            images.loc[grouped_images.index] = _assign_labels(grouped_images, predictions)
        return images

    def _update_top_images(self, images: pd.DataFrame, posts: Sequence[ScoredPost]) -> None:
        self.label_counts.update(filter(None, images["label"]))
        self.unreadable_count += int((images["label"] == "").sum())
        ranked = self.top_images + [
            GalleryImage(content_hash, image, posts[row_index], label, score)
            for row_index, content_hash, image, _, label, score in images.itertuples(index=False)
            if label in _DISPLAYED_LABELS
        ]
        ranked.sort(key=lambda entry: (_DISPLAYED_LABELS.index(entry.label), -entry.score))
        self.top_images = ranked[:_MAX_IMAGES]
        for entry in self.top_images:
            entry.thumbnail = entry.thumbnail or encode_thumbnail(entry.image)


def _assign_labels(images: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    return images.assign(
        label=get_labels(predictions, DAMAGE), score=get_scores(predictions, DAMAGE)
    )
