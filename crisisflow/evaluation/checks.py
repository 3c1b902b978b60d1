"""Compare a candidate's predictions with those of the champion and of the baseline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from crisisflow.config.metric import AVERAGE_PRECISION, Metric
from crisisflow.config.schema import PromotionConfig
from crisisflow.data.private_posts import is_private
from crisisflow.data.protocols import hash_to_unit_interval
from crisisflow.evaluation.candidate import Candidate, ChampionRecord, select_evaluation_posts
from crisisflow.evaluation.decision import (
    ACCURACY,
    IMPROVEMENT_CHECK,
    Check,
    Gain,
    PromotionDecision,
)
from crisisflow.evaluation.ensemble import OUT_OF_FOLD
from crisisflow.evaluation.gains import GainCalculator
from crisisflow.evaluation.metric_names import get_metric_title

_MAX_SCORED_POSTS = 5000  # bounds the inference time of earlier versions
_MAX_MISSING_FRACTION = 0.2
# In a rare class, one or two errors exceed any margin.
_MAX_TOLERATED_ERRORS = 2
# On fewer posts, the sign of a gain over the baseline is mostly sampling error.
_MIN_BASELINE_POSTS = 50
# Values of `Gain.on`.
_TEST_SUBSET = "test posts"
_OUT_OF_FOLD_SUBSET = "out-of-fold posts"
_NEW_SUBSET = "posts that the champion never saw"


class _PairedPredictions(NamedTuple):
    """Posts with both models' labels, on which neither model was trained.

    `new_posts` are the candidate's out-of-fold posts that the champion never saw.
    """

    evaluation_posts: pd.DataFrame
    subset_name: str
    new_posts: pd.DataFrame


def sample_posts(posts: pd.DataFrame, salt: str) -> pd.DataFrame:
    """Return a deterministic sample for an earlier version to score, with user data first."""
    priority = hash_to_unit_interval(posts["group"], salt) - posts["own"]
    return posts.loc[priority.nsmallest(_MAX_SCORED_POSTS).index]


@dataclass(frozen=True)
class PromotionChecks:
    candidate: Candidate
    config: PromotionConfig

    def compare_with_baseline(self, binding: bool) -> Check:
        name = "Beats the baseline"
        if self.candidate.is_baseline:
            return Check(name=name, passed=None, detail="it is itself a TF-IDF model")
        posts, subset_name = self._select_evaluation_set()
        calculator = GainCalculator("baseline", self._get_labels_by_target(), self._get_metrics())
        if "likeliest" in posts:
            # A distilled model's threshold trades accuracy for recall, and the baseline has none.
            uses_accuracy = posts["target"].map(calculator.get_metric_key) == ACCURACY
            posts = posts.assign(
                predicted=posts["predicted"].mask(uses_accuracy, posts["likeliest"])
            )
        gains = calculator.compute_gains(posts.dropna(subset="predicted"), subset_name)
        check = self._check_all_gains(name, gains, _passes_baseline_check)
        return check.model_copy(update={"binding": binding})

    def compare_with_champion(self, champion: ChampionRecord, decision: PromotionDecision) -> None:
        """Add the checks against `champion`, and the underlying gains, to `decision`."""
        decision.checks += [self._check_classes(champion), self._check_coverage(champion)]
        if not champion.classes.keys() & self.candidate.classes.keys():
            return
        posts, subset_name, new_posts = self._pair_predictions(champion)
        metrics = self._get_metrics()
        shared_metrics = {}
        for target, key in metrics.items():
            name, label = Metric.from_key(key)
            if label is not None and label not in champion.classes.get(target, []):
                continue
            shared_metrics[target] = key
            if label and name == AVERAGE_PRECISION:
                posts = champion.join_probabilities(posts, target, label)
                new_posts = champion.join_probabilities(new_posts, target, label)
        # Any model gains on a class that the champion lacks, which could hide a loss elsewhere.
        labels_by_target = self._get_labels_by_target()
        shared_labels_by_target = {
            target: [label for label in labels if label in champion.classes.get(target, [])]
            for target, labels in labels_by_target.items()
        }
        is_shared_class = posts["target"].isin(labels_by_target)
        for target, classes in champion.classes.items():
            is_shared_class |= (posts["target"] == target) & posts["label"].isin(classes)
        shared_class_posts = posts[is_shared_class]
        new_posts = new_posts.assign(event=new_posts["event"].fillna(new_posts["source"]))

        calculator = GainCalculator("champion", labels_by_target, metrics)
        shared_class_calculator = GainCalculator(
            "champion", shared_labels_by_target, shared_metrics
        )
        decision.overall = [
            *calculator.compute_gains(posts, subset_name),
            *calculator.compute_gains(new_posts, _NEW_SUBSET),
        ]
        decision.by_class = calculator.compute_class_gains(posts)
        decision.by_source = shared_class_calculator.compute_slice_gains(
            shared_class_posts, "source"
        )
        decision.by_new_event = calculator.compute_slice_gains(new_posts, "event")
        config = self.config
        targets = self.candidate.classes
        metric_name = _join_names(
            get_metric_title(shared_class_calculator.get_metric_key(target)) for target in targets
        )
        class_metric_name = _join_names(
            _name_class_metric(calculator, target) for target in targets
        )
        decision.checks += [
            self._check_all_gains(
                f"Loses at most {config.margin:g} of {metric_name}",
                shared_class_calculator.compute_gains(shared_class_posts, subset_name),
                lambda gain: gain.difference >= -config.margin,
            ),
            self._check_improvement(decision.overall, champion),
            self._check_slices(class_metric_name, decision.by_class, config.class_margin),
            self._check_slices(f"source's {metric_name}", decision.by_source, config.source_margin),
        ]

    def _get_labels_by_target(self) -> dict[str, list[str]]:
        """Return the labels of each multi-label target."""
        candidate = self.candidate
        return {target: candidate.classes[target] for target in candidate.multi_label_targets}

    def _get_metrics(self) -> dict[str, str]:
        """Return the key of each target's primary metric."""
        metrics_by_target = self.candidate.metrics_by_target.items()
        return {target: metrics.get("metric", ACCURACY) for target, metrics in metrics_by_target}

    def _select_evaluation_set(self) -> tuple[pd.DataFrame, str]:
        posts = select_evaluation_posts(self.candidate.predictions)
        is_out_of_fold = posts["part"].iloc[0] == OUT_OF_FOLD
        return posts, _OUT_OF_FOLD_SUBSET if is_out_of_fold else _TEST_SUBSET

    def _pair_predictions(self, champion: ChampionRecord) -> _PairedPredictions:
        candidate = self.candidate
        evaluation_posts, subset_name = self._select_evaluation_set()
        training_groups = champion.find_training_groups(candidate.posts)

        def select_unseen(posts: pd.DataFrame) -> pd.DataFrame:
            is_shared_target = posts["target"].isin(champion.classes)
            return posts[is_shared_target & ~posts["group"].isin(training_groups)]

        unseen_posts = select_unseen(candidate.predictions)
        is_out_of_fold = unseen_posts["part"] == OUT_OF_FOLD
        if len(candidate.adapter_predictions):
            adapter_posts = select_unseen(candidate.adapter_predictions)
            new_posts = champion.join_argmax_predictions(adapter_posts)
        else:
            sampled_posts = sample_posts(unseen_posts[is_out_of_fold], "new posts")
            new_posts = champion.join_predictions(sampled_posts)

        test_posts = unseen_posts[~is_out_of_fold]
        if len(test_posts):
            return _PairedPredictions(champion.join_predictions(test_posts), subset_name, new_posts)
        # The champion has no unseen test posts, so its out-of-fold predictions represent it.
        paired_posts = champion.join_out_of_fold_predictions(evaluation_posts)
        if len(paired_posts):
            return _PairedPredictions(paired_posts, subset_name, new_posts)
        return _PairedPredictions(new_posts, _NEW_SUBSET, new_posts[:0])

    def _check_classes(self, champion: ChampionRecord) -> Check:
        candidate_classes = _qualify_classes(self.candidate.classes)
        champion_classes = _qualify_classes(champion.classes)
        changes = {
            "it lacks": champion_classes - candidate_classes,
            "it adds": candidate_classes - champion_classes,
        }
        detail = "; ".join(
            f"{change} {', '.join(sorted(classes))}"
            for change, classes in changes.items()
            if classes
        )
        return Check(
            name="Supports every class of the champion",
            passed=champion_classes <= candidate_classes,
            detail=detail or "the classes are the same",
        )

    def _check_coverage(self, champion: ChampionRecord) -> Check:
        """Fail if evaluation posts were removed, since a regression on them would go undetected."""
        missing_fractions = champion.compute_missing_fractions(self.candidate.posts)
        missing = [
            f"{fraction:.0%} of {source}"
            for source, fraction in missing_fractions.items()
            if fraction > _MAX_MISSING_FRACTION
        ]
        return Check(
            name="Retains the champion's evaluation set",
            passed=not missing,
            detail=f"it lacks {', '.join(missing)}" if missing else "every source is covered",
        )

    def _check_improvement(self, gains: list[Gain], champion: ChampionRecord) -> Check:
        candidate = self.candidate
        significant_gains = [gain for gain in gains if gain.low > 0]
        if significant_gains:
            detail = self._format_gains(significant_gains)
            return Check(name=IMPROVEMENT_CHECK, passed=True, detail=detail)
        # A student has no folds. Its teachers' promotions show that new labels were a gain.
        newer_teachers = ", ".join(
            f"{teacher} {version}"
            for teacher, version in candidate.teacher_versions.items()
            if teacher in candidate.promoted_teachers
            and version > champion.teacher_versions.get(teacher, 0)
        )
        if newer_teachers:
            detail = f"its teachers were promoted after the champion was trained: {newer_teachers}"
            return Check(name=IMPROVEMENT_CHECK, passed=True, detail=detail)
        if not champion.filters_private_terms and is_private(candidate.training_posts).any():
            detail = "the champion may store words of private posts, and this version does not"
            return Check(name=IMPROVEMENT_CHECK, passed=True, detail=detail)
        return Check(name=IMPROVEMENT_CHECK, passed=False, detail=self._format_gains(gains))

    def _check_slices(self, metric_name: str, gains: list[Gain], margin: float) -> Check:
        regressions = [
            gain
            for gain in gains
            if gain.difference < -margin
            and round(gain.difference * (gain.support or gain.posts)) < -_MAX_TOLERATED_ERRORS
        ]
        worst_gains = regressions or sorted(gains, key=lambda gain: gain.difference)[:1]
        return Check(
            name=f"Loses at most {margin:g} of any {metric_name}",
            passed=not regressions,
            detail=self._format_gains(worst_gains),
        )

    def _check_all_gains(
        self, name: str, gains: list[Gain], predicate: Callable[[Gain], bool]
    ) -> Check:
        failed_gains = [gain for gain in gains if not predicate(gain)]
        return Check(
            name=name,
            passed=bool(gains) and not failed_gains,
            detail=self._format_gains(failed_gains or gains),
        )

    def _format_gains(self, gains: list[Gain]) -> str:
        if not gains:
            labels = (Metric.from_key(key).label for key in self._get_metrics().values())
            qualifier = "".join(f" of {label}" for label in labels if label)
            return f"no post{qualifier} is held out from both models"
        if len(self.candidate.classes) > 1:
            return "; ".join(f"{gain.target} {gain}" for gain in gains)
        return "; ".join(map(str, gains))


def _passes_baseline_check(gain: Gain) -> bool:
    """Require a positive gain or a perfect score. On few posts, only a significant loss fails."""
    if gain.posts < _MIN_BASELINE_POSTS:
        return gain.high >= 0
    return gain.difference > 0 or gain.ours == 1


def _name_class_metric(calculator: GainCalculator, target: str) -> str:
    if target in calculator.labels_by_target:
        return "label's F1"
    return "class's recall" if calculator.get_metric_key(target) == ACCURACY else "class's F1"


def _join_names(names: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(names))


def _qualify_classes(classes: dict[str, list[str]]) -> set[str]:
    return {f"{target} {label}" for target, labels in classes.items() for label in labels}
