"""Compute each model's metrics on a labeled file."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from crisisflow.data.labels import Targets
from crisisflow.data.posts_table import get_label_column
from crisisflow.errors import CrisisflowError
from crisisflow.evaluation.ensemble import EnsembleEvaluator, Metrics, summarize_bootstrap
from crisisflow.evaluation.labeled_file.models import EvaluatedModel
from crisisflow.evaluation.labeled_file.overlap import (
    TrainingOverlap,
    add_duplicate_groups,
    find_training_overlap,
)
from crisisflow.evaluation.labeled_file.predictions import (
    hash_row_images,
    predict_targets,
    read_input_rows,
)
from crisisflow.evaluation.ranking import bootstrap_ranking_metrics, select_positive_classes
from crisisflow.evaluation.triage import compute_filter_rates
from crisisflow.heads import split_label_set
from crisisflow.inference.base import URGENCY
from crisisflow.inference.triage_manifest import PRIORITY, RELEVANCE, TriageManifest

UNSCORED = "the model cannot score the post"
DISMISSED = "predicted irrelevant, so it gets no other label"
_SEED = 0


@dataclass(frozen=True)
class TargetResult:
    """`predictions` has the evaluated rows. `metrics` has only the row counts if there are none.

    `excluded_lines` lists the line numbers of all other rows, by reason.
    """

    target: str
    classes: list[str]
    predictions: pd.DataFrame
    excluded_lines: dict[str, list[int]]
    metrics: Metrics


@dataclass(frozen=True)
class ModelResult:
    """`metrics` has the layout of the model's `metrics.json`. `errors` is by line number."""

    model: EvaluatedModel
    targets: dict[str, TargetResult]
    metrics: Metrics
    errors: pd.Series


@dataclass(frozen=True)
class FileEvaluator:
    """Evaluates models on `posts`, the result of `read_labeled_posts` for `path` and `targets`.

    `root` is the workspace that may hold the training posts, and `similarity` the Jaccard index of
    near-duplicates.
    """

    path: Path
    posts: pd.DataFrame
    targets: Targets
    image_directory: Path
    root: Path | None
    similarity: float

    def select_targets(self, model: EvaluatedModel) -> dict[str, list[str]]:
        """Return the labeled targets of `model`, with those classes that it or the file has."""
        targets = {}
        for target, model_classes in model.classes.items():
            if get_label_column(target) in self.posts:
                cells = self.posts[get_label_column(target)].dropna().drop_duplicates()
                used_classes = {*model_classes, *cells.map(split_label_set).explode()}
                targets[target] = [name for name in self.targets[target] if name in used_classes]
        if not targets:
            raise CrisisflowError(
                f"{self.path} has no label for {model.name}, which predicts "
                f"{', '.join(model.classes)}. Name the label column after the target"
            )
        return targets

    def evaluate_model(self, model: EvaluatedModel) -> ModelResult:
        targets = self.select_targets(model)
        predictor = model.reference.load()
        rows = read_input_rows(self.posts, predictor.input_fields, self.image_directory)
        posts = self.posts.assign(photos=list(map(hash_row_images, rows)))
        posts = add_duplicate_groups(posts, model.manifest.clean, self.similarity)
        overlap = find_training_overlap(posts, model.reference, self.root, self.similarity)
        tables = predict_targets(model, predictor, posts, rows, targets)
        results = {
            target: _evaluate_target(model, target, targets[target], table, overlap)
            for target, table in tables.items()
        }
        first_table = next(iter(tables.values()))
        errors = first_table["error"].dropna()
        if not any(table["is_scored"][table["label"].notna()].any() for table in tables.values()):
            raise CrisisflowError(
                f"{model.name} can score no labeled post of {self.path}. "
                f"Line {errors.index[0]}: {errors.iloc[0]}"
            )
        metrics = {"model": model.name, "file": self.path.name}
        if isinstance(model.manifest, TriageManifest):
            metrics |= _collect_triage_metrics(model, results, tables)
        else:
            metrics |= results[model.manifest.target].metrics
        return ModelResult(model, results, metrics, errors)


def _evaluate_target(
    model: EvaluatedModel,
    target: str,
    classes: list[str],
    table: pd.DataFrame,
    overlap: TrainingOverlap | None,
) -> TargetResult:
    exclusion_masks = {  # in order of precedence
        "more cells than the header": table["has_surplus_cells"],
        "no label": table["label"].isna(),
        UNSCORED: ~table["is_scored"],
        DISMISSED: table["predicted"].isna(),
    }
    is_trained = overlap.is_copy | overlap.is_near_duplicate if overlap else False
    posts = table.assign(is_trained=is_trained)
    excluded_lines = {}
    for reason, mask in exclusion_masks.items():
        if lines := posts.index[mask[posts.index]].tolist():
            excluded_lines[reason] = lines
            posts = posts.drop(index=lines)

    excluded_counts = {reason: len(lines) for reason, lines in excluded_lines.items()}
    metrics: Metrics = {"target": target, "rows": len(table), "excluded_rows": excluded_counts}
    if DISMISSED in excluded_lines:
        dismissed_labels = table.loc[excluded_lines[DISMISSED], "label"]
        metrics["dismissed_by_label"] = dismissed_labels.value_counts().to_dict()
    if posts.empty:
        return TargetResult(target, classes, posts, excluded_lines, metrics | {"posts": 0})

    evaluator = EnsembleEvaluator(
        classes,
        _SEED,
        is_multi_label=target in model.thresholds,
        thresholds=model.thresholds.get(target, {}),
        metric=model.primary_metrics[target],
    )
    metrics |= evaluator.compute_metrics(posts)
    metrics |= {"trained_on": None, "without_trained_on": None}
    if overlap:
        metrics["trained_on"] = {
            "posts": int(posts["is_trained"].sum()),
            "near_duplicates": int(overlap.is_near_duplicate[posts.index].sum()),
            "near_duplicate_coverage": overlap.near_duplicate_coverage,
        }
        if not posts["is_trained"].all():
            new_metrics = metrics
            if posts["is_trained"].any():
                new_metrics = evaluator.compute_metrics(posts[~posts["is_trained"]])
            metrics["without_trained_on"] = new_metrics["parts"][new_metrics["judged_on"]]
    return TargetResult(target, classes, posts, excluded_lines, metrics)


def _collect_triage_metrics(
    model: EvaluatedModel, results: dict[str, TargetResult], tables: dict[str, pd.DataFrame]
) -> Metrics:
    metrics: Metrics = {}
    if RELEVANCE in results and len(results[RELEVANCE].predictions):
        relevance = results[RELEVANCE]
        metrics |= {name: relevance.metrics[name] for name in ("judged_on", "accuracy")}
        metrics |= compute_filter_rates(relevance.predictions, model.classes[RELEVANCE][0])
    metrics["targets"] = {target: result.metrics for target, result in results.items()}
    if PRIORITY in tables and URGENCY in tables[PRIORITY]:
        posts = tables[PRIORITY].dropna(subset=["label", URGENCY])  # includes the dismissed posts
        is_urgent = posts["label"].isin(select_positive_classes(model.classes[PRIORITY]))
        scores = bootstrap_ranking_metrics(
            is_urgent.to_numpy(), posts[URGENCY].to_numpy(), posts["group"].to_numpy(), _SEED
        )
        counts = {"posts": len(posts), "urgent_posts": int(is_urgent.sum())}
        metrics[URGENCY] = counts | summarize_bootstrap(scores)
    return metrics
