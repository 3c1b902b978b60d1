"""Logistic regression on TF-IDF features (the baseline) or on hazard keyword groups."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from crisisflow.config.architectures import ImageConfig, KeywordsConfig, TfidfConfig
from crisisflow.files import read_json, write_json
from crisisflow.heads import UNLABELED, Heads
from crisisflow.models.base import Architecture, Dataset, EpochCallback, Scorer, Weights
from crisisflow.models.probabilities import softmax_by_head
from crisisflow.text.tokenization import HAZARD_WORDS, create_hazard_matcher, tokenize_words
from crisisflow.types import Array, Post

_ABSENT_CLASS_LOGIT = -20.0
_PLACEHOLDER_TERM = "-"  # not a word, so it matches no post
_GROUPS_FILE = "groups.json"


def fit_linear(
    features: Any,
    dataset: Dataset,
    heads: Heads,
    config: TfidfConfig | KeywordsConfig | ImageConfig,
) -> Weights:
    """Fit a logistic regression for each head, with inverse regularization strength `config.c`.

    The returned `weight` and `bias` have a row for every class, even one that `dataset` lacks.
    """
    coefficients = []
    intercepts = []
    loss_weights = dataset.compute_loss_weights(config)
    for head, labels, weights in zip(heads, dataset.labels.T, loss_weights.T, strict=True):
        rows = np.flatnonzero(labels != UNLABELED)
        head_coefficients, head_intercepts = _fit_head(
            features[rows], labels[rows], weights[rows], len(head), config.c
        )
        coefficients.append(head_coefficients)
        intercepts.append(head_intercepts)
    return {"weight": np.concatenate(coefficients), "bias": np.concatenate(intercepts)}


def _fit_head(
    features: Any, labels: Array, sample_weights: Array, class_count: int, c: float
) -> tuple[Array, Array]:
    coefficients = np.zeros((class_count, features.shape[1]), np.float32)
    intercepts = np.full(class_count, _ABSENT_CLASS_LOGIT, np.float32)
    present_classes = np.unique(labels)
    intercepts[present_classes] = 0
    if len(present_classes) < 2:
        return coefficients, intercepts
    with threadpool_limits(1):  # threads only slow down L-BFGS on problems of this size
        regression = LogisticRegression(alpha=1 / c, max_iter=1000)
        regression.fit(features, labels, sample_weight=sample_weights)
    # With two classes, scikit-learn keeps one row: the second class against a logit of zero.
    fitted_classes = present_classes[-len(regression.coef_) :]
    coefficients[fitted_classes] = regression.coef_
    intercepts[fitted_classes] = regression.intercept_
    return coefficients, intercepts


def predict_linear_proba(features: Any, weights: Weights, heads: Heads) -> Array:
    logits = features @ weights["weight"].T + weights["bias"]
    return np.asarray(softmax_by_head(logits, heads), np.float32)


class TfidfArchitecture(Architecture[TfidfConfig]):
    def fit(
        self, dataset: Dataset, validation_posts: Sequence[Post], seed: int, on_epoch: EpochCallback
    ) -> None:
        config = self.config
        min_df = 2 if len(dataset.posts) > 1000 else 1
        vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True, min_df=min_df)
        features = vectorizer.fit_transform(_list_training_terms(config, dataset.posts))
        terms = "\n".join(vectorizer.get_feature_names_out())
        weights = {
            "terms": np.frombuffer(terms.encode(), np.uint8),
            "idf": vectorizer.idf_,
            **fit_linear(features, dataset, self.heads, config),
        }
        on_epoch(weights, _TfidfFold(config, self.heads, weights).predict_proba(validation_posts))

    @classmethod
    def load(
        cls,
        config: TfidfConfig,
        heads: Heads,
        shared_directory: Path,
        fold_weights: list[Weights],
        cache_directory: Path | None,
    ) -> Scorer:
        folds = [_TfidfFold(config, heads, weights) for weights in fold_weights]
        return lambda posts: np.stack([fold.predict_proba(posts) for fold in folds])


class _TfidfFold:
    """One fold's vectorizer and classifier, restored from its weights."""

    def __init__(self, config: TfidfConfig, heads: Heads, weights: Weights) -> None:
        vocabulary = weights["terms"].tobytes().decode().split("\n")
        self._vectorizer = _create_vectorizer(config, vocabulary)
        self._vectorizer.idf_ = weights["idf"]
        self._heads = heads
        self._weights = weights

    def predict_proba(self, posts: Sequence[Post]) -> Array:
        features = self._vectorizer.transform(post.text for post in posts)
        return predict_linear_proba(features, self._weights, self._heads)


def _list_training_terms(config: TfidfConfig, posts: Sequence[Post]) -> list[list[str]]:
    """Return each post's n-grams.

    A private post has only its storable terms, even where a public post has the others. Otherwise
    `idf` would reveal them to anyone who subtracts the public corpus's document frequencies.
    """
    analyze = _create_vectorizer(config).build_analyzer()
    documents = [
        analyze(post.text)
        if post.storable_terms is None
        else [term for term in post.storable_terms if term.count(" ") < config.max_ngram]
        for post in posts
    ]
    # scikit-learn rejects an empty vocabulary. The model then predicts the class priors.
    return documents if any(documents) else [[_PLACEHOLDER_TERM]] * len(posts)


def _create_vectorizer(config: TfidfConfig, vocabulary: list[str] | None = None) -> TfidfVectorizer:
    return TfidfVectorizer(
        tokenizer=tokenize_words,
        token_pattern=None,
        ngram_range=(1, config.max_ngram),
        sublinear_tf=True,
        vocabulary=vocabulary,
    )


class KeywordsArchitecture(Architecture[KeywordsConfig]):
    """Has one binary feature for each group of hazard words."""

    def fit(
        self, dataset: Dataset, validation_posts: Sequence[Post], seed: int, on_epoch: EpochCallback
    ) -> None:
        config = self.config
        vectorize = _create_keyword_vectorizer(HAZARD_WORDS)
        features = vectorize(dataset.posts)
        weights = fit_linear(features, dataset, self.heads, config)
        on_epoch(weights, predict_linear_proba(vectorize(validation_posts), weights, self.heads))

    def save_shared(self, directory: Path) -> None:
        write_json(directory / _GROUPS_FILE, HAZARD_WORDS)

    @classmethod
    def load(
        cls,
        config: KeywordsConfig,
        heads: Heads,
        shared_directory: Path,
        fold_weights: list[Weights],
        cache_directory: Path | None,
    ) -> Scorer:
        vectorize = _create_keyword_vectorizer(read_json(shared_directory / _GROUPS_FILE))

        def score_posts(posts: Sequence[Post]) -> Array:
            features = vectorize(posts)
            return np.stack(
                [predict_linear_proba(features, weights, heads) for weights in fold_weights]
            )

        return score_posts


def _create_keyword_vectorizer(
    hazard_groups: Mapping[str, list[str]],
) -> Callable[[Sequence[Post]], Array]:
    match_groups = create_hazard_matcher(hazard_groups)

    def vectorize(posts: Sequence[Post]) -> Array:
        features = np.zeros((len(posts), len(hazard_groups) + 1), np.float32)
        for row, post in zip(features, posts, strict=True):
            row[match_groups(tokenize_words(post.text))] = 1
        return features[:, 1:]  # group indices start at 1

    return vectorize
