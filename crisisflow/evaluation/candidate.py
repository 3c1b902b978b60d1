"""A model under evaluation, and the stored record against which later versions are compared."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.data.datasets import build_raw_inputs
from crisisflow.evaluation.ensemble import OUT_OF_FOLD, Metrics
from crisisflow.evaluation.ranking import list_probability_columns
from crisisflow.files import hash_values, read_json, write_json
from crisisflow.inference.inputs import InputRow, RowReader
from crisisflow.inference.loading import load_predictor
from crisisflow.models.multi_label import decode_label_sets

_TRAINING_KEYS_FILE = "taught.parquet"
_PREDICTIONS_FILE = "answers.parquet"
_ATTRIBUTES_FILE = "facts.json"


@dataclass(frozen=True)
class Candidate:
    """A trained model with its data.

    `predictions` has a row for each evaluated post and target. `training_posts` has a column for
    each target. `posts` holds all labeled posts, with their duplicate groups. `shared_posts` is the
    table that a multi-task encoder trained on, with this model's `label`, which may be null.

    The last four fields apply to distilled models. `promoted_teachers` names the teachers whose
    version is their champion, and `teacher_errors` says why the others are not accepted.
    `adapter_predictions` holds cross-fitted predictions on the user's labeled posts, which stand
    in for the out-of-fold predictions that a student lacks.
    """

    name: str
    model_directory: Path
    classes: dict[str, list[str]]
    metrics: Metrics
    predictions: pd.DataFrame
    training_posts: pd.DataFrame
    posts: pd.DataFrame
    is_baseline: bool = False
    multi_label_targets: frozenset[str] = frozenset()
    shared_posts: pd.DataFrame | None = None
    teacher_versions: dict[str, int] = field(default_factory=dict)
    promoted_teachers: tuple[str, ...] = ()
    teacher_errors: tuple[str, ...] = ()
    adapter_predictions: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def metrics_by_target(self) -> dict[str, Metrics]:
        """The part of `metrics` for each target that was evaluated."""
        return self.metrics.get("targets") or dict.fromkeys(self.classes, self.metrics)

    def save_record(self, metadata_directory: Path) -> None:
        """Write the files that `ChampionRecord` reads. They identify posts by hash only."""
        attributes = {
            "classes": self.classes,
            "teachers": self.teacher_versions,
            "filters_private_terms": True,
        }
        write_json(metadata_directory / _ATTRIBUTES_FILE, attributes)
        tables = [self.training_posts]
        if self.shared_posts is not None:  # the head also trains on posts over the model's caps
            tables.append(self.shared_posts.dropna(subset="label"))
        training_keys = pd.concat(_add_post_keys(table)[["key", "wording"]] for table in tables)
        training_keys.to_parquet(metadata_directory / _TRAINING_KEYS_FILE, index=False)
        prediction_columns = ["key", "target", "source", "part", "predicted"]
        prediction_columns += self.predictions.filter(
            like="predicted_probability_"
        ).columns.tolist()
        predictions = _add_post_keys(self.predictions)[prediction_columns]
        predictions.to_parquet(metadata_directory / _PREDICTIONS_FILE, index=False)


class ChampionRecord:
    """The stored predictions of a current or former champion.

    The `join_*` methods add its labels as the column `champion`. The model is loaded only for
    posts that have no stored prediction.
    """

    def __init__(self, model_directory: Path, metadata_directory: Path) -> None:
        attributes = read_json(metadata_directory / _ATTRIBUTES_FILE)
        self.classes: dict[str, list[str]] = attributes["classes"]
        self.teacher_versions: dict[str, int] = attributes["teachers"]
        self.filters_private_terms: bool = attributes.get("filters_private_terms", False)
        self._model_directory = model_directory
        self.training_keys = pd.read_parquet(metadata_directory / _TRAINING_KEYS_FILE)
        predictions = pd.read_parquet(metadata_directory / _PREDICTIONS_FILE)
        self._predictions = predictions.drop_duplicates(["key", "target"])

    def find_training_groups(self, posts: pd.DataFrame) -> pd.Series:
        """Return the duplicate groups of `posts` that contain one of its training posts."""
        has_same_text = posts["wording"].isin(self.training_keys["wording"])
        # The key still matches after a change to the cleaning config.
        has_same_key = _add_post_keys(posts)["key"].isin(self.training_keys["key"])
        return posts.loc[has_same_text | has_same_key, "group"]

    def compute_missing_fractions(self, posts: pd.DataFrame) -> pd.Series:
        """Return, by source, the fraction of its evaluation set that is absent from `posts`."""
        evaluation_posts = select_evaluation_posts(self._predictions)
        is_missing = ~evaluation_posts["key"].isin(_add_post_keys(posts)["key"])
        return is_missing.groupby(evaluation_posts["source"]).mean()

    def join_out_of_fold_predictions(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Return only those `posts` that have a stored out-of-fold prediction."""
        return self._join_stored(posts, self._predictions["part"] == OUT_OF_FOLD, "inner")

    def join_predictions(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Return all `posts`, with stored test predictions or else new ones."""
        joined = self._join_stored(posts, self._predictions["part"] != OUT_OF_FOLD, "left")
        return self._predict_missing(joined)

    def join_argmax_predictions(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Return all `posts`, with the most probable label regardless of any threshold."""
        predictor = load_predictor(self._model_directory)
        posts = posts.assign(champion=None)
        for target, target_posts in posts.groupby("target"):
            rows = [InputRow.from_text(text) for text in target_posts["text"]]
            probabilities = predictor.predict_row_proba(rows)[str(target)]
            classes = self.classes[str(target)]
            if target in predictor.multi_label_targets:
                labels = decode_label_sets(probabilities >= 0.5, classes)
            else:
                labels = np.take(classes, probabilities.argmax(axis=1))
            posts.loc[target_posts.index, "champion"] = labels
        return posts

    def join_probabilities(self, posts: pd.DataFrame, target: str, label: str) -> pd.DataFrame:
        """Add its probability of `label` to the result of another `join_*` method.

        The value is NaN for one of its training posts that has no stored probability.
        """
        (stored_column,) = list_probability_columns("predicted", [label])
        (column,) = list_probability_columns("champion", [label])
        stored = self._predictions[self._predictions["target"] == target].set_index("key")
        probabilities = stored.reindex(posts["key"], columns=[stored_column]).to_numpy(float)
        posts = posts.assign(**{column: probabilities[:, 0]})
        is_missing = posts[column].isna() & ~posts["key"].isin(self.training_keys["key"])
        if is_missing.any():
            predictor = load_predictor(self._model_directory)
            rows = RowReader(predictor.input_fields).read_rows(build_raw_inputs(posts[is_missing]))
            class_index = self.classes[target].index(label)
            posts.loc[is_missing, column] = predictor.predict_row_proba(rows)[target][
                :, class_index
            ]
        return posts

    def get_keys_by_role(self) -> dict[str, set[str]]:
        """Return the keys of its `training` posts and of its `test` posts."""
        test_keys = self._predictions["key"][self._predictions["part"] != OUT_OF_FOLD]
        return {"training": set(self.training_keys["key"]), "test": set(test_keys)}

    def get_predictions(self, posts: pd.DataFrame) -> pd.Series:
        """Return its label for each post by position, out of fold for its training posts."""
        joined = self._join_stored(posts, self._predictions["part"].notna(), "left")
        return self._predict_missing(joined)["champion"]

    def _join_stored(self, posts: pd.DataFrame, row_mask: pd.Series, how: str) -> pd.DataFrame:
        predictions = self._predictions[row_mask]
        # A stored label can be null, so `is_stored` marks the matches.
        stored = predictions[["key", "target"]].assign(
            champion=predictions["predicted"], is_stored=True
        )
        return _add_post_keys(posts).merge(stored, how=how, on=["key", "target"])

    def _predict_missing(self, posts: pd.DataFrame) -> pd.DataFrame:
        missing_posts = posts[posts["is_stored"].isna()]
        if missing_posts.empty:
            return posts
        predictions = load_predictor(self._model_directory).predict(build_raw_inputs(missing_posts))
        for target, target_posts in missing_posts.groupby("target"):
            index = target_posts.index
            posts.loc[index, "champion"] = predictions.loc[index, str(target)]
        return posts


def select_evaluation_posts(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the test rows of `predictions`, or the out-of-fold rows if there are none."""
    test_predictions = predictions[predictions["part"] != OUT_OF_FOLD]
    return predictions if test_predictions.empty else test_predictions


def _add_post_keys(posts: pd.DataFrame) -> pd.DataFrame:
    """Add the column `key`: a hash of the raw text and images, which no config affects."""
    keys = [
        hash_values(text, [image["digest"] for image in images])[:16]
        for text, images in zip(posts["text"], posts["photos"], strict=True)
    ]
    return posts.assign(key=pd.array(keys, "str"))
