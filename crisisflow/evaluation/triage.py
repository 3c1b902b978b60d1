"""Evaluate a distilled model and its teacher ensembles on the same test set."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE
from crisisflow.evaluation.ensemble import EnsembleEvaluator, Metrics, select_headline_posts
from crisisflow.evaluation.metrics import compute_rate
from crisisflow.evaluation.ranking import list_probability_columns
from crisisflow.evaluation.teacher_gap import compute_teacher_gap, select_gap_metric
from crisisflow.evaluation.threshold import get_positive_probabilities
from crisisflow.evaluation.urgency import compute_request_metrics, compute_urgency_metrics
from crisisflow.inference.base import URGENCY
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import PRIORITY, RELEVANCE, REQUEST, TriageManifest
from crisisflow.text.language import UNSUPPORTED_LANGUAGE

_COPIED_COLUMNS = ["target", "part", "id", "source", "event", "group", "label"]


def predict_test_set(predictor: TriagePredictor, test_set: pd.DataFrame) -> pd.DataFrame:
    """Return `predicted`, its score, and the argmax label `likeliest` for each row's target.

    Every row also gets the probabilities of its target's classes, even if its post is dismissed.
    """
    outputs = predictor.predict(test_set[["text"]])
    predictions = test_set.filter(_COPIED_COLUMNS)
    # The teachers may support fewer languages than the distilled model does.
    predictions["uncovered"] = outputs["error"].str.contains(UNSUPPORTED_LANGUAGE, regex=False)
    for suffix in ("", "_score"):
        predictions[f"predicted{suffix}"] = pd.concat(
            outputs.loc[test_set["target"] == target, target + suffix]
            for target in predictor.targets
        )
    positive_class, negative_class = predictor.manifest.classes[RELEVANCE]
    probabilities = get_positive_probabilities(predictions, "predicted", positive_class)
    relevance_labels = np.where(probabilities >= 0.5, positive_class, negative_class)
    is_relevance = predictions["target"] == RELEVANCE
    predictions["likeliest"] = predictions["predicted"].mask(is_relevance, relevance_labels)
    if predictor.has_urgency:
        predictions[URGENCY] = outputs[URGENCY]
    _add_probabilities(predictions, predictor, test_set["text"])
    return predictions.join(test_set.filter(regex="^(ensemble|baseline)($|_probability_)"))


def compute_triage_metrics(
    predictions: pd.DataFrame,
    manifest: TriageManifest,
    macro_f1_targets: Collection[str],
    seed: int,
) -> Metrics:
    target_metrics = {}
    for target, posts in _iterate_headline_posts(predictions):
        classes = manifest.classes[target]
        evaluator = EnsembleEvaluator(
            classes,
            seed,
            is_multi_label=target in manifest.label_thresholds,
            thresholds=manifest.label_thresholds.get(target, {}),
        )
        metric = select_gap_metric(target, manifest, macro_f1_targets)
        target_metrics[target] = evaluator.compute_column_metrics(posts, "predicted") | {
            "judged_on": posts["part"].iloc[0],
            "metric": metric,
            "behind_ensemble": round(compute_teacher_gap(posts, classes, metric), 4),
            "majority_class": evaluator.compute_majority_metrics(posts),
            "per_class": evaluator.compute_class_metrics(posts),
            **{
                column: evaluator.compute_column_metrics(posts, column)
                for column in ("likeliest", "ensemble", "baseline")
            },
        }
    positive_class = manifest.classes[RELEVANCE][0]
    relevance_posts = predictions[predictions["target"] == RELEVANCE]
    help_requests = relevance_posts[relevance_posts["source"] == HELP_REQUEST_SOURCE]

    def evaluate_slice(posts: pd.DataFrame) -> Metrics:
        posts = select_headline_posts(posts)
        return {"part": posts["part"].iloc[0], **compute_filter_rates(posts, positive_class)}

    metrics = {
        "judged_on": target_metrics[RELEVANCE]["judged_on"],
        "accuracy": target_metrics[RELEVANCE]["accuracy"],
        **compute_filter_rates(select_headline_posts(relevance_posts), positive_class),
        "form": manifest.model_dump(include={"precision", "gate", "request_gate", "ensembles"}),
        "targets": target_metrics,
        "pleas": compute_filter_rates(help_requests, positive_class),
        **{
            f"per_{column}": {
                name: evaluate_slice(posts) for name, posts in relevance_posts.groupby(column)
            }
            for column in ("event", "source")
        },
    }
    if PRIORITY in manifest.classes:
        priority_posts = predictions[predictions["target"] == PRIORITY]
        metrics[URGENCY] = compute_urgency_metrics(priority_posts, manifest.classes[PRIORITY], seed)
    if REQUEST in manifest.classes:
        request_posts = predictions[predictions["target"] == REQUEST]
        metrics["requests"] = compute_request_metrics(
            request_posts, manifest.classes[REQUEST][0], seed
        )
    return metrics


def summarize_triage_metrics(metrics: Metrics) -> Metrics:
    summary = {name: metrics[name] for name in ("recall", "share_to_read")}
    for target, scores in metrics["targets"].items():
        summary[f"{scores['metric']}_{target}"] = scores.get(scores["metric"])
    if URGENCY in metrics:
        summary["roc_auc_urgency"] = metrics[URGENCY].get("roc_auc_within_events")
    return summary


def _add_probabilities(
    predictions: pd.DataFrame, predictor: TriagePredictor, texts: pd.Series
) -> None:
    """Add the columns of `list_probability_columns` in place, and undo weights in `likeliest`."""
    weighted_targets = predictor.manifest.class_weights.keys()
    unique_texts = pd.Index(texts.unique())
    rows = list(map(InputRow.from_text, unique_texts))
    probabilities_by_target = predictor.predict_row_proba(rows)
    for target, posts in predictions.groupby("target"):
        classes = predictor.classes[str(target)]
        indices = unique_texts.get_indexer(texts[posts.index])
        probabilities = probabilities_by_target[str(target)][indices]
        predictions.loc[posts.index, list_probability_columns("predicted", classes)] = probabilities
        if target in weighted_targets:
            argmax_labels = np.take(classes, probabilities.argmax(axis=1))
            is_unchanged = posts["predicted"].isna() | posts["uncovered"]
            predictions.loc[posts.index, "likeliest"] = posts["predicted"].where(
                is_unchanged, argmax_labels
            )


def _iterate_headline_posts(predictions: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each target's headline posts. Targets after relevance have only those that pass."""
    for target, posts in predictions.dropna(subset="predicted").groupby("target", sort=False):
        yield str(target), select_headline_posts(posts)


def compute_filter_rates(posts: pd.DataFrame, positive_class: str) -> Metrics:
    """Compute recall, predicted positive rate, prevalence and false positive rate."""
    is_predicted_positive = posts["predicted"] == positive_class
    is_positive = posts["label"] == positive_class
    masks = {
        "recall": is_predicted_positive[is_positive],
        "share_to_read": is_predicted_positive,
        "share_relevant": is_positive,
        "off_topic_passed": is_predicted_positive[~is_positive],
    }
    rates = {name: None if mask.empty else compute_rate(mask) for name, mask in masks.items()}
    return {"posts": len(posts), **rates}
