import numpy as np
import pytest
from scipy.special import softmax
from support import load_default_params

from crisisflow.config.metric import Metric
from crisisflow.data.multi_task import Target
from crisisflow.models.base import Dataset
from crisisflow.models.calibration import compute_calibrated_loss
from crisisflow.training.fold import FoldData
from crisisflow.training.search import get_best_params, run_search
from crisisflow.training.search_loss import compute_search_loss
from crisisflow.types import Post

PRIORITY = Target(["low", "high", "critical"])
AID = Target(["water", "food"], is_multi_label=True)
LABELS = np.repeat([0, 1, 2], [1200, 700, 100])


def simulate_scores(signals, seed):
    """Return scores whose evidence for each class of `LABELS` has the strength in `signals`."""
    noise = np.random.default_rng(seed).normal(size=(len(LABELS), 3))
    return softmax((np.eye(3)[LABELS] * signals + noise) * signals, axis=1)


def compute_loss(scores, metric):
    return compute_search_loss(scores, LABELS[:, None], [(PRIORITY, Metric.parse(metric))])


@pytest.mark.parametrize("seed", range(3))
def test_class_metric_prefers_the_model_that_separates_its_class(seed):
    frequent = simulate_scores(np.array([0, 3, 0]), seed)
    rare = simulate_scores(np.array([0, 0, 3]), seed)
    assert compute_loss(frequent, "accuracy") < compute_loss(rare, "accuracy")
    assert compute_loss(rare, "recall:critical") < compute_loss(frequent, "recall:critical")
    ratios = [
        compute_loss(rare, metric) / compute_loss(frequent, metric)
        for metric in ("macro_f1", "accuracy")
    ]
    assert ratios[0] < ratios[1]


def test_each_head_has_the_metric_of_its_target_and_skips_unlabeled_posts():
    priority_scores = simulate_scores(np.ones(3), 0)
    aid_scores = softmax(np.random.default_rng(1).normal(size=(len(LABELS), 2, 2)), axis=-1)
    food_labels = np.tile([0, 1, 1, -1], len(LABELS) // 4)
    labels = np.column_stack([LABELS, LABELS % 2, food_labels])
    scores = np.hstack([priority_scores, aid_scores.reshape(-1, 4)])
    loss = compute_search_loss(
        scores, labels, [(PRIORITY, Metric()), (AID, Metric.parse("recall:food"))]
    )
    is_labeled = food_labels >= 0
    food_loss = compute_calibrated_loss(aid_scores[is_labeled, 1], food_labels[is_labeled], 0.5)
    assert loss == pytest.approx((compute_calibrated_loss(priority_scores, LABELS) + food_loss) / 2)


def test_class_that_the_sample_lacks_falls_back_to_all_classes():
    scores = simulate_scores(np.ones(3), 0)[LABELS < 2]
    class_loss, macro_loss = (
        compute_search_loss(scores, LABELS[LABELS < 2, None], [(PRIORITY, Metric.parse(metric))])
        for metric in ("recall:critical", "macro_f1")
    )
    assert class_loss == macro_loss


def test_search_minimizes_the_loss_of_the_metric_in_its_own_study(tmp_path):
    params = load_default_params("architectures.tfidf.space={max_ngram: [1, 2]}")
    # Only the word order distinguishes `critical` from `high`.
    texts = ["calm day", "need no rescue", "no need rescue", ""] * 10
    dataset = Dataset(list(map(Post, texts)), np.tile([0, 1, 2, 0], 10)[:, None])
    data = FoldData(dataset.select_readable(["text"]), dataset, PRIORITY.heads)

    def search(*objectives):
        config = params.architectures["tfidf"]
        return run_search(config, data, params.search, 0, tmp_path, tmp_path, objectives)

    default_trials = search()
    assert search((PRIORITY, Metric())) == default_trials
    trials = search((PRIORITY, Metric.parse("recall:critical")))
    assert get_best_params(trials) == {"max_ngram": 2}
    assert [trial.losses for trial in trials] != [trial.losses for trial in default_trials]
