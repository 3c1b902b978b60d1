import numpy as np
import pandas as pd
import pytest
from planted_posts import FILLER_WORDS
from scipy.special import softmax

from crisisflow.models.adapter import Adapter
from crisisflow.training.adaptation import _vectorize_texts, cross_fit_logit_offsets, fit_adapter

CLASSES = ["a", "b"]
POST_COUNT = 1200
BASE_PROBABILITIES = np.tile([0.8, 0.2], (POST_COUNT, 1))


@pytest.fixture
def posts():
    """The first 200 posts are user-labeled, and only they contain the word `kestrel`."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(FILLER_WORDS, 8)) for _ in range(POST_COUNT)]
    is_local = np.arange(POST_COUNT) < 200
    texts = np.where(is_local, np.char.add("kestrel ", texts), texts)
    ids = range(POST_COUNT)
    return pd.DataFrame(
        {"clean": texts, "local": is_local, "label": "b", "wording": ids, "group": ids}
    )


def test_adapter_fits_user_labels_and_preserves_other_predictions(posts):
    is_training = posts.index % 2 == 0
    is_local = posts["local"].to_numpy()

    adapter = fit_adapter(posts[is_training], BASE_PROBABILITIES[is_training], CLASSES)

    logit_offsets = adapter.compute_logit_offsets(list(posts["clean"]), 2)
    probabilities = softmax(np.log(BASE_PROBABILITIES) + logit_offsets, axis=1)[:, 1]
    assert probabilities[is_local & ~is_training].min() > 0.5
    assert probabilities[~is_local & ~is_training].max() < 0.5
    assert not adapter.compute_logit_offsets(["unheard of"], 2).any()


def test_multi_label_adapter_shifts_each_head_toward_its_own_label(posts):
    base_probabilities = np.tile([0.2, 0.8, 0.8, 0.2, 0.2, 0.8], (POST_COUNT, 1))
    posts = posts.assign(label="a;b")

    adapter = fit_adapter(posts, base_probabilities, ["a", "b", "c"], is_multi_label=True)

    logits = np.log(base_probabilities) + adapter.compute_logit_offsets(list(posts["clean"]), 6)
    has_label = logits[:, ::2] > logits[:, 1::2]
    assert (has_label[posts["local"]] == [True, True, False]).all()
    assert (has_label[~posts["local"]] == [False, True, False]).all()


def test_cross_fitting_ignores_labels_of_held_out_fold(posts):
    folds = pd.Series(posts.index % 2).where(posts["local"])

    def compute_offsets(posts):
        return cross_fit_logit_offsets(
            posts, folds, CLASSES, lambda _, is_training: BASE_PROBABILITIES[is_training]
        )

    original = compute_offsets(posts)
    relabeled = compute_offsets(posts.assign(label=posts["label"].mask(folds == 0, "a")))

    np.testing.assert_array_equal(relabeled[folds == 0], original[folds == 0])
    assert (relabeled[folds == 1] != original[folds == 1]).all()
    assert not original[folds.isna()].any()


def test_training_features_match_inference_features(posts):
    texts = pd.Series([*posts["clean"], "", "unheard of", "Park, park and #park"])
    weights = np.random.default_rng(0).normal(size=(len(FILLER_WORDS), 2))
    adapter = Adapter(weights=dict(zip(FILLER_WORDS, weights.tolist(), strict=True)))

    features, _ = _vectorize_texts(texts, FILLER_WORDS)

    expected = adapter.compute_logit_offsets(list(texts), 2)
    np.testing.assert_allclose(features @ weights, expected, atol=1e-12)
