"""Fit an adapter to a few user labels, regularized to preserve the predictions on other posts."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array, diags_array
from scipy.special import log_softmax
from sklearn.feature_extraction.text import CountVectorizer
from threadpoolctl import threadpool_limits

from crisisflow.data.protocols import hash_to_unit_interval
from crisisflow.heads import count_outputs, create_heads, encode_head_labels
from crisisflow.models.adapter import Adapter, extract_adapter_features
from crisisflow.models.calibration import compute_logits
from crisisflow.text.privacy import find_storable_words
from crisisflow.text.tokenization import tokenize_words
from crisisflow.types import Array

REPLAY_EXAMPLE_COUNT = 4000
_MAX_TOTAL_REPLAY_WEIGHT = 800  # each user-labeled post has weight 1
_PRIOR_VARIANCE = 8  # of a post's logit offset


def compute_replay_keys(posts: pd.DataFrame) -> pd.Series:
    """Map each post to a deterministic sort key. The smallest keys become replay examples."""
    return hash_to_unit_interval(posts["wording"], "anchor")


def fit_adapter(
    posts: pd.DataFrame, probabilities: Array, classes: list[str], is_multi_label: bool = False
) -> Adapter:
    """Fit an adapter to the labels of the `posts` whose `local` column is true.

    `probabilities` has the classes of all heads side by side, and must come from a base model that
    did not train on those posts. The other posts are replay examples, with `probabilities` as their
    soft targets. Only the storable words of the local posts get a weight.
    """
    is_local = posts["local"].to_numpy()
    local_texts = posts["clean"][is_local].tolist()
    vocabulary = sorted(find_storable_words(local_texts, posts["group"][is_local].tolist()))
    if not vocabulary:
        return Adapter()
    sort_keys = compute_replay_keys(posts).mask(is_local, -1).to_numpy()
    indices = np.argsort(sort_keys, kind="stable")[: is_local.sum() + REPLAY_EXAMPLE_COUNT]
    posts = posts.iloc[indices]
    probabilities = probabilities[indices]
    is_local = is_local[indices]

    local_words = {word for text in local_texts for word in tokenize_words(text)}
    private_words = sorted(local_words.difference(vocabulary))
    features, idf = _vectorize_texts(posts["clean"], vocabulary + private_words)
    features = features @ diags_array(idf)
    # `scale` includes the private words. Spreading the whole prior over the few storable ones,
    # which are common in every event, would change more predictions in other events.
    scale = np.sqrt(_PRIOR_VARIANCE / features[is_local].power(2).sum(axis=1).mean())
    features = features[:, : len(vocabulary)]
    idf = idf[: len(vocabulary)]

    labels = encode_head_labels(posts["label"][is_local], classes, is_multi_label)
    probabilities = probabilities.reshape(len(posts), labels.shape[1], -1)
    soft_targets = probabilities.copy()
    soft_targets[is_local] = np.eye(probabilities.shape[-1])[labels]
    replay_weight = min(1, _MAX_TOTAL_REPLAY_WEIGHT / max(1, (~is_local).sum()))
    sample_weights = np.where(is_local, 1, replay_weight)
    coefficients = _fit_offset_regression(
        features * scale, compute_logits(probabilities), soft_targets, sample_weights
    )
    word_weights = (coefficients * idf[:, None] * scale).round(4).tolist()
    return Adapter(weights=dict(zip(vocabulary, word_weights, strict=True)))


def cross_fit_logit_offsets(
    posts: pd.DataFrame,
    folds: pd.Series,
    classes: list[str],
    get_probabilities: Callable[[Hashable, Array], Array],
    is_multi_label: bool = False,
) -> Array:
    """Compute each post's logit offsets with an adapter that was fitted without the post's fold.

    `get_probabilities(fold, is_training)` returns the base model's probabilities for the posts
    outside `fold`. A post whose value in `folds` is missing always trains, and gets zero offsets.
    """
    output_count = count_outputs(create_heads(classes, is_multi_label))
    logit_offsets = np.zeros((len(posts), output_count))
    for fold in folds.dropna().unique():
        is_training = (folds != fold).to_numpy()
        probabilities = get_probabilities(fold, is_training)
        adapter = fit_adapter(posts[is_training], probabilities, classes, is_multi_label)
        held_out_texts = list(posts["clean"][~is_training])
        logit_offsets[~is_training] = adapter.compute_logit_offsets(held_out_texts, output_count)
    return logit_offsets


def _vectorize_texts(texts: pd.Series, vocabulary: list[str]) -> tuple[csr_array, Array]:
    """Return the adapter's features for `texts`, and each word's inverse document frequency."""
    word_lists, norms = zip(*map(extract_adapter_features, texts), strict=True)
    vectorizer = CountVectorizer(analyzer=list, vocabulary=vocabulary)
    occurrences = csr_array(vectorizer.transform(word_lists))
    idf = 1 + np.log(len(texts) / occurrences.sum(axis=0))
    return diags_array(1 / np.array(norms)) @ occurrences, idf


def _fit_offset_regression(
    features: csr_array, base_logits: Array, soft_targets: Array, sample_weights: Array
) -> Array:
    """Fit an L2-regularized logistic regression with fixed offsets, which scikit-learn lacks.

    `base_logits` and `soft_targets` have shape (posts, heads, classes).
    """
    shape = (features.shape[1], soft_targets[0].size)
    sample_weights = sample_weights[:, None, None]

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        coefficients = parameters.reshape(shape)
        logit_offsets = (features @ coefficients).reshape(base_logits.shape)
        log_probabilities = log_softmax(base_logits + logit_offsets, axis=-1)
        residuals = (np.exp(log_probabilities) - soft_targets) * sample_weights
        gradient = features.T @ residuals.reshape(len(residuals), -1) + coefficients
        cross_entropy = -(log_probabilities * soft_targets * sample_weights).sum()
        return cross_entropy + parameters @ parameters / 2, gradient.ravel()

    with threadpool_limits(1):
        result = minimize(
            compute_loss_and_gradient, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B"
        )
    return np.asarray(result.x.reshape(shape))
