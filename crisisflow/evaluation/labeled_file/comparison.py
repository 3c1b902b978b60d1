"""Compare models on the same posts of a labeled file, by a paired bootstrap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crisisflow.evaluation.decision import Gain
from crisisflow.evaluation.ensemble import Metrics
from crisisflow.evaluation.gains import GainCalculator
from crisisflow.evaluation.labeled_file.results import ModelResult, TargetResult
from crisisflow.evaluation.metric_names import get_primary_metric


class Comparison(NamedTuple):
    """The gains of `model` over `reference`: overall, and for each class."""

    model: str
    reference: str
    gains: list[Gain]
    class_gains: list[Gain]


def compare_models(results: Sequence[ModelResult]) -> Iterator[Comparison]:
    """Compare each target of each model with the first model that has it, by that one's metric."""
    references: dict[str, tuple[str, TargetResult]] = {}
    for result in results:
        for target, target_result in result.targets.items():
            if target_result.predictions.empty:
                continue
            if target not in references:
                references[target] = result.model.name, target_result
                continue
            reference_name, reference = references[target]
            gains, class_gains = _compute_gains(target_result, reference)
            yield Comparison(result.model.name, reference_name, gains, class_gains)


def build_output(results: Sequence[ModelResult], comparisons: Sequence[Comparison]) -> Metrics:
    """Return the content of `--output`: the metrics of one model, or those of each by name."""
    if len(results) == 1:
        return results[0].metrics
    return {
        "models": {result.model.name: result.metrics for result in results},
        "comparisons": [
            {
                "model": comparison.model,
                "reference": comparison.reference,
                **gain.model_dump(include={"target", "on", "posts", "metric"}),
                "score": round(gain.ours, 4),
                "reference_score": round(gain.theirs, 4),
                "gain": gain.difference,
                "interval_95": [gain.low, gain.high],
            }
            for comparison in comparisons
            for gain in comparison.gains
        ],
    }


def _compute_gains(result: TargetResult, reference: TargetResult) -> tuple[list[Gain], list[Gain]]:
    """Compare on the posts that both label, and again on those that neither trained on."""
    reference_columns = reference.predictions.filter(regex="^predicted").rename(
        columns=lambda name: name.replace("predicted", "reference", 1)
    )
    posts = result.predictions.join(reference_columns, how="inner")
    if posts.empty:
        return [], []
    target = result.target
    labels = list(dict.fromkeys([*reference.classes, *result.classes]))
    calculator = GainCalculator(
        "reference",
        {target: labels} if result.metrics.get("is_multi_label") else {},
        {target: get_primary_metric(reference.metrics)},
    )
    gains = calculator.compute_gains(posts, "posts")
    is_trained = posts["is_trained"] | reference.predictions.loc[posts.index, "is_trained"]
    if is_trained.any() and not is_trained.all():
        posts = posts[~is_trained]
        gains += calculator.compute_gains(posts, "posts that neither trained on")
    return gains, calculator.compute_class_gains(posts)
