"""Read a teacher ensemble's posts and predictions, and score new posts with it."""

import re
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.cache import SqliteCache
from crisisflow.console import create_progress_bar
from crisisflow.data.protocols import ADAPT, TEST, TRAIN
from crisisflow.evaluation.ensemble import OUT_OF_FOLD
from crisisflow.files import hash_files, hash_values, list_files
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import MANIFEST_FILE
from crisisflow.text.windows import WINDOW_SIZE
from crisisflow.training.post_keys import POST_KEY_COLUMNS, join_post_columns

_PREDICTION_BATCH_SIZE = 4096


@dataclass(frozen=True)
class Teacher:
    """A trained ensemble, with the `posts` of its split stage and its evaluated `predictions`."""

    model_directory: Path
    posts: pd.DataFrame
    predictions: pd.DataFrame

    @property
    def classes(self) -> list[str]:
        return EnsembleManifest.load(self.model_directory).classes

    @property
    def is_multi_label(self) -> bool:
        return EnsembleManifest.load(self.model_directory).is_multi_label

    def get_test_set(self) -> pd.DataFrame:
        """Return the test predictions with their raw `text`, and `predicted` renamed `ensemble`."""
        predictions = self.predictions[self.predictions["part"] != OUT_OF_FOLD]
        predictions = predictions.drop(columns="predicted_score")
        predictions = predictions.rename(
            columns=lambda name: re.sub("^predicted", "ensemble", name)
        )
        return join_post_columns(predictions, self.posts[self.posts["role"] == TEST], ["text"])

    def get_out_of_fold_labels(self) -> pd.Series:
        """Return the out-of-fold predicted labels, indexed by the text hash `wording`."""
        predictions = self.predictions[self.predictions["part"] == OUT_OF_FOLD]
        labels = predictions[[*POST_KEY_COLUMNS, "predicted"]].drop_duplicates(POST_KEY_COLUMNS)
        posts = self.posts.loc[self.posts["role"] == TRAIN, [*POST_KEY_COLUMNS, "wording"]]
        posts = posts.merge(labels, on=POST_KEY_COLUMNS)
        return posts.drop_duplicates("wording").set_index("wording")["predicted"]

    def get_adaptation_posts(self) -> pd.DataFrame:
        """Return the user posts that only the adapter trained on."""
        return self.posts[self.posts["role"] == ADAPT]

    def predict_proba(self, texts: pd.Series, cache_directory: Path) -> pd.DataFrame:
        """Predict class probabilities without the adapter, because the student fits its own.

        Results are cached in `cache_directory`, and stay valid when only the adapter changes.
        So are the encoder's features, which the teachers of one multi-task group share.
        """
        cache = SqliteCache(cache_directory / "answers" / f"{self._hash_base_model()}.sqlite")
        missing_texts = cache.find_missing(texts)
        if missing_texts:
            # Probabilities do not depend on the language, so its identification is skipped.
            manifest = EnsembleManifest.load(self.model_directory)
            manifest = manifest.model_copy(update={"languages": "all"})
            predictor = EnsemblePredictor(self.model_directory, cache_directory, manifest=manifest)
            with create_progress_bar(manifest.target, len(missing_texts)) as progress_bar:
                for batch in batched(missing_texts, _PREDICTION_BATCH_SIZE, strict=False):
                    probabilities = predictor.predict_text_proba(batch, adapted=False)
                    cache.put(batch, (row.astype(float).tobytes() for row in probabilities))
                    progress_bar.update(len(batch))
        rows = [np.frombuffer(cache[text]) for text in texts]
        return pd.DataFrame(rows, texts.index, self.classes, float)

    def _hash_base_model(self) -> str:
        directory = self.model_directory
        paths = (path for path in list_files(directory) if path != directory / MANIFEST_FILE)
        manifest = EnsembleManifest.load(directory).model_dump(mode="json", exclude={"adapter"})
        return hash_values(hash_files(paths, directory), manifest, WINDOW_SIZE)
