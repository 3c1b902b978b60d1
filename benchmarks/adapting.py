"""Simulate active learning on held-out CrisisLex events, with their true labels as the annotator.

Run it in a trained workspace: python benchmarks/adapting.py MODEL [REPEAT_COUNT]

Half of each event is the unlabeled pool, and the other half is the test set. The adapter is the
one that `run` fits, and the acquisition function is that of `suggest`.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.data.protocols import hash_to_unit_interval
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.inputs import InputRow
from crisisflow.models.calibration import compute_logits
from crisisflow.models.constraints import build_excluded_class_mask, select_allowed_class
from crisisflow.paths import ModelPaths
from crisisflow.training.acquisition import select_informative_posts
from crisisflow.training.adaptation import REPLAY_EXAMPLE_COUNT, compute_replay_keys, fit_adapter
from crisisflow.types import Array
from tasks._artifacts import load_out_of_fold_scores

LABEL_BUDGETS = (100, 200)


class ActiveLearningSimulation:
    def __init__(self, model_name: str) -> None:
        paths = ModelPaths(model_name)
        predictor = EnsemblePredictor(paths.model_directory)
        manifest = predictor.manifest
        self.classes = manifest.classes

        posts = pd.read_parquet(paths.get_build_path("mask/test.parquet"))
        posts = posts[posts["unseen"] & posts["source"].str.startswith("crisislex")]
        self.posts = posts.reset_index(drop=True).assign(local=True)
        rows = list(map(InputRow.from_text, posts["text"]))
        self.probabilities = predictor.predict_row_proba(rows)[manifest.target]
        self.excluded_class_mask = build_excluded_class_mask(
            manifest.find_unsupported_languages(posts["clean"]), self.classes
        )
        self.is_correct_before, confidences = self._evaluate_offsets(0)
        self.confidences = pd.Series(confidences)

        out_of_fold = load_out_of_fold_scores(paths)
        is_replayed = compute_replay_keys(out_of_fold.posts).rank() <= REPLAY_EXAMPLE_COUNT
        replay = out_of_fold.select_posts(is_replayed.to_numpy())
        self.replay_posts = replay.posts
        self.replay_probabilities = manifest.voting.predict_proba(replay.members[0][:, None])

    def run_trials(self, event: str, repeat: int) -> Iterator[dict[str, Any]]:
        """Yield the accuracies for each sampling method and label budget."""
        posts = self.posts[self.posts["event"] == event]
        is_in_pool = hash_to_unit_interval(posts["group"], f"half {repeat}") < 1 / 2
        pool = posts[is_in_pool].drop_duplicates("group")
        test_index = posts.index[~posts["group"].isin(pool["group"])]
        other_index = self.posts.index[self.posts["event"] != event]
        other_accuracy_before = self._average_over_events(self.is_correct_before, other_index)
        rankings = {
            "suggested": select_informative_posts(
                pool["clean"], self.confidences[pool.index], max(LABEL_BUDGETS)
            ),
            "random": pool.sample(frac=1, random_state=repeat).index,
        }
        for method, ranking in rankings.items():
            for budget in LABEL_BUDGETS:
                is_correct = self._evaluate_adapter(ranking[:budget])
                other_accuracy = self._average_over_events(is_correct, other_index)
                yield {
                    "method": method,
                    "labels": budget,
                    "event": event,
                    "before": self.is_correct_before[test_index].mean(),
                    "after": is_correct[test_index].mean(),
                    "other_events": other_accuracy - other_accuracy_before,
                }

    def _evaluate_adapter(self, labeled_index: pd.Index) -> Array:
        """Fit an adapter to the posts at `labeled_index`. Return which predictions are correct."""
        posts = pd.concat([self.posts.loc[labeled_index], self.replay_posts], ignore_index=True)
        probabilities = np.vstack([self.probabilities[labeled_index], self.replay_probabilities])
        adapter = fit_adapter(posts, probabilities, self.classes)
        logit_offsets = adapter.compute_logit_offsets(list(self.posts["clean"]), len(self.classes))
        is_correct, _ = self._evaluate_offsets(logit_offsets)
        return is_correct

    def _evaluate_offsets(self, logit_offsets: Array | float) -> tuple[Array, Array]:
        """Return which predictions are correct, and their confidences."""
        logits = compute_logits(self.probabilities) + logit_offsets
        labels, confidences = select_allowed_class(
            logits, self.probabilities, self.excluded_class_mask
        )
        return np.array(self.classes)[labels] == self.posts["label"].to_numpy(), confidences

    def _average_over_events(self, is_correct: Array, index: pd.Index) -> float:
        return float(pd.Series(is_correct)[index].groupby(self.posts["event"]).mean().mean())


def print_means(trials: pd.DataFrame, keys: list[str]) -> None:
    means = trials.groupby(keys).mean(numeric_only=True)
    means["errors_removed"] = (means["after"] - means["before"]) / (1 - means["before"])
    print(means.round(4).to_string())


def main(model_name: str, repeat_count: int = 1) -> None:
    simulation = ActiveLearningSimulation(model_name)
    trials = pd.DataFrame(
        trial
        for event in simulation.posts["event"].unique()
        for repeat in range(repeat_count)
        for trial in simulation.run_trials(event, repeat)
    )
    print_means(trials, ["method", "labels"])
    is_largest_budget = trials["labels"] == max(LABEL_BUDGETS)
    print_means(trials[is_largest_budget & (trials["method"] == "suggested")], ["event"])


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
