import pandas as pd

from crisisflow.evaluation.ensemble import EnsembleEvaluator, summarize_metrics
from crisisflow.evaluation.metric_names import get_primary_metric

PREDICTIONS = pd.DataFrame(
    [
        ("unseen_events", "lumen", "flood", "flood"),
        ("unseen_events", "lumen", "flood", "wildfire"),
        ("unseen_events", "veda", "wildfire", "wildfire"),
        ("seen", "marlow", "tornado", "flood"),
        ("out_of_fold", "marlow", "tornado", "tornado"),
    ],
    columns=["part", "event", "label", "predicted"],
).assign(
    source="s",
    group=range(5),
    predicted_score=0.9,
    baseline="flood",
    baseline_score=0.5,
    uncovered=False,
)


def compute_metrics(predictions, classes=("flood", "wildfire", "tornado")):
    return EnsembleEvaluator(list(classes), seed=0).compute_metrics(predictions)


def test_headline_metrics_use_only_unseen_events():
    metrics = compute_metrics(PREDICTIONS)
    assert metrics["judged_on"] == "unseen_events"
    assert (metrics["posts"], metrics["accuracy"]) == (3, 0.6667)
    assert list(metrics["per_class"]) == ["flood", "wildfire"]
    assert list(metrics["parts"]["seen"]["per_class"]) == ["tornado"]


def test_events_are_sorted_by_ascending_accuracy():
    events = compute_metrics(PREDICTIONS)["per_event"]
    accuracies = [(name, metrics["accuracy"]) for name, metrics in events.items()]
    assert accuracies == [("marlow", 0), ("lumen", 0.5), ("veda", 1)]


def test_event_with_one_true_class_has_no_precision():
    assert "precision" not in compute_metrics(PREDICTIONS)["per_event"]["lumen"]


def test_headline_metrics_fall_back_to_out_of_fold_predictions():
    metrics = compute_metrics(PREDICTIONS[PREDICTIONS["part"] == "out_of_fold"])
    assert (metrics["judged_on"], list(metrics["per_event"])) == ("out_of_fold", ["marlow"])


def test_binary_accuracy_merges_positive_classes():
    classes = ["flood", "wildfire", "not_disaster"]
    metrics = compute_metrics(PREDICTIONS[:3].assign(predicted=classes), classes)
    assert (metrics["accuracy"], metrics["binary_accuracy"]) == (0.3333, 0.6667)


def test_ranking_metrics_sum_the_probabilities_of_high_and_critical():
    classes = ["low", "medium", "high", "critical"]
    predictions = PREDICTIONS.iloc[[0, 2] * 20].assign(
        group=range(40), label=sorted(classes * 10), predicted="low", baseline="low"
    )
    is_critical = predictions["label"] == "critical"
    predictions["predicted_probability_high"] = 0.4 * (predictions["label"] == "high")
    predictions["predicted_probability_critical"] = 0.1 + 0.2 * is_critical
    metrics = compute_metrics(predictions, classes)
    assert metrics["roc_auc_within_events"] == metrics["per_source"]["s"]["average_precision"] == 1
    assert "roc_auc" not in metrics["baseline"]


def test_majority_class_is_the_most_frequent_label_of_the_split():
    majority = compute_metrics(PREDICTIONS)["majority_class"]
    assert (majority["label"], majority["accuracy"], majority["f1_macro"]) == ("flood", 0.6667, 0.4)


def test_primary_metric_orders_events_and_is_absent_without_its_class():
    classes = ["flood", "wildfire", "tornado"]
    metrics = EnsembleEvaluator(classes, 0, metric="recall:flood").compute_metrics(PREDICTIONS)
    assert (get_primary_metric(metrics), metrics["recall_flood"]) == ("recall_flood", 0.5)
    assert next(iter(metrics["per_event"])) == "lumen"
    assert summarize_metrics(metrics)["recall_flood_seen"] is None
    metrics = EnsembleEvaluator(classes, 0, metric="recall:tornado").compute_metrics(PREDICTIONS)
    assert get_primary_metric(metrics) == "accuracy"


def test_baseline_is_optional():
    metrics = compute_metrics(PREDICTIONS.drop(columns=["baseline", "baseline_score"]))
    assert "baseline" not in metrics | metrics["per_class"]["flood"]
