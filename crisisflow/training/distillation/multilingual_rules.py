"""Select the multilingual student's languages and decision rules, on out-of-fold predictions."""

import numpy as np
import pandas as pd

from crisisflow.config.distillation import MultilingualDataConfig, VariantSelectionConfig
from crisisflow.data.corpora import SYNTHETIC_CORPUS
from crisisflow.evaluation.languages import select_labeled_posts
from crisisflow.evaluation.threshold import select_threshold
from crisisflow.inference.triage_manifest import (
    RELEVANCE,
    REQUEST,
    MultilingualRules,
    TriageManifest,
)
from crisisflow.training.distillation.decisions import fit_decision_rules, select_request_threshold
from crisisflow.training.distillation.multilingual_dataset import LANGUAGE, list_frequent_languages
from crisisflow.types import Array

# A target with fewer labels than this in other languages also uses those of the English posts.
_MIN_LABEL_COUNT = 500
_MAX_THRESHOLD = 0.5


def select_multilingual_rules(
    manifest: TriageManifest,
    predictions: pd.DataFrame,
    test_posts: pd.DataFrame,
    data_config: MultilingualDataConfig,
    config: VariantSelectionConfig,
) -> MultilingualRules:
    """Fit the rules to `predictions`, the result of `train_multilingual_student`.

    A language is supported if it has enough relevant training posts to set its threshold, and
    enough `test_posts`, which are only counted.
    """
    predictions = predictions[predictions["source"] != SYNTHETIC_CORPUS.name]
    positive_class = manifest.classes[RELEVANCE][0]
    relevance = predictions[f"{RELEVANCE}.{positive_class}"].round(4)
    positives = predictions.assign(probability=relevance, event=predictions[LANGUAGE])
    positives = positives[positives[RELEVANCE] == positive_class]
    tested_languages = list_frequent_languages(
        test_posts, data_config.min_test_posts, manifest.languages
    )
    thresholds = {
        language: min(
            select_threshold(positives[positives[LANGUAGE] == language], config.recall),
            _MAX_THRESHOLD,
        )
        for language in list_frequent_languages(
            positives, data_config.min_posts, manifest.languages
        )
        if language in tested_languages
    }

    def get_probabilities(posts: pd.DataFrame, target: str) -> Array:
        return np.asarray(posts[[f"{target}.{name}" for name in manifest.classes[target]]])

    validation_set = pd.concat(
        _select_validation_posts(predictions, manifest, target) for target in manifest.classes
    )
    student_manifest = manifest.model_copy(update={"ensembles": [], "class_weights": {}})
    student_manifest = fit_decision_rules(
        student_manifest, validation_set, get_probabilities, config.macro_f1
    )
    request_threshold = None
    if REQUEST in manifest.classes:
        is_request = predictions[REQUEST] == manifest.classes[REQUEST][0]
        requests = predictions[is_request & predictions[LANGUAGE].isin(thresholds)]
        passes = relevance[requests.index] >= requests[LANGUAGE].map(thresholds).astype(float)
        request_threshold = select_request_threshold(
            requests, get_probabilities(requests, REQUEST)[:, 0], passes, config.request_recall
        )
    return MultilingualRules(
        thresholds=thresholds,
        request_threshold=request_threshold,
        label_thresholds=student_manifest.label_thresholds,
        class_weights=student_manifest.class_weights,
    )


def _select_validation_posts(
    predictions: pd.DataFrame, manifest: TriageManifest, target: str
) -> pd.DataFrame:
    posts = select_labeled_posts(predictions, manifest, target)
    posts = posts.assign(target=target, label=posts[target])
    other_language_posts = posts.dropna(subset=LANGUAGE)
    return other_language_posts if len(other_language_posts) >= _MIN_LABEL_COUNT else posts
