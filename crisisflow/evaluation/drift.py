"""Detect that a scored feed differs from every event that the model was trained on."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd
from pydantic import BaseModel
from scipy.stats import binom

from crisisflow.data.deduplication import group_duplicates
from crisisflow.evaluation.profile import (
    MIN_POST_COUNT,
    TargetProfile,
    TrainingProfile,
    compute_unknown_fraction,
    count_labels,
    count_words,
)
from crisisflow.inference.inputs import InputRow
from crisisflow.sampling import ReservoirSampler
from crisisflow.text.cleaning import clean_text

_SAMPLE_SIZE = 5000
_DUPLICATE_SIMILARITY = 0.7
_SIGNIFICANCE_LEVEL = 1e-5  # low, since every word and class is tested
_MIN_WORD_RATE = 0.05
_WORD_RATE_FACTOR = 3
_MIN_REFERENCE_WORD_RATE = 0.01
_UNKNOWN_FRACTION_FACTOR = 1.5
_CLASS_FRACTION_MARGIN = 0.15
_SCORE_MARGIN = 0.05
_MAX_LISTED_WORDS = 8


class DriftReport(BaseModel):
    """`posts` counts the distinct sampled posts. Fewer than `MIN_POST_COUNT` give no findings."""

    posts: int
    unknown_word_share: float
    new_words: dict[str, float]
    label_shares: dict[str, dict[str, float]]
    mean_scores: dict[str, float]
    findings: list[str]

    def __str__(self) -> str:
        if self.posts < MIN_POST_COUNT:
            return "too few distinct posts to test for drift"
        return f"DRIFT: {'; '.join(self.findings)}" if self.findings else "no drift"


class DriftDetector:
    """Compare a reservoir sample of scored posts with a `TrainingProfile`, in bounded memory."""

    def __init__(self, profile: TrainingProfile) -> None:
        self._profile = profile
        self._sampler = ReservoirSampler(_SAMPLE_SIZE)

    def add_chunk(self, rows: list[InputRow], predictions: pd.DataFrame) -> None:
        columns = {
            column: predictions[column].array
            for target in self._profile.targets
            for column in (target, f"{target}_score")
        }
        self._sampler.add_chunk(pd.DataFrame({**columns, "_text": [row.text for row in rows]}))

    def build_report(self) -> DriftReport:
        profile = self._profile
        posts = self._select_distinct_posts()
        word_counts = count_words(posts["_clean"])
        new_words = self._find_frequent_new_words(word_counts, len(posts))
        unknown_fraction = compute_unknown_fraction(word_counts, profile.word_rates)

        findings = []
        if new_words:
            word_rates = [f"{word} ({rate:.0%})" for word, rate in new_words.items()]
            word_list = ", ".join(word_rates[:_MAX_LISTED_WORDS])
            findings.append(f"words that no training event had so often: {word_list}")
        if unknown_fraction > _UNKNOWN_FRACTION_FACTOR * profile.unknown_share:
            findings.append(
                f"{unknown_fraction:.0%} of words are unknown, "
                f"against at most {profile.unknown_share:.0%}"
            )
        label_fractions = {}
        mean_scores = {}
        for target, target_profile in profile.targets.items():
            labeled_posts = posts.dropna(subset=target)
            if labeled_posts.empty:
                continue
            counts = count_labels(labeled_posts[target], list(target_profile.shares))
            scores = labeled_posts[f"{target}_score"]
            fractions = counts[counts > 0].sort_values(ascending=False) / len(labeled_posts)
            label_fractions[target] = fractions.round(3).to_dict()
            mean_scores[target] = round(scores.mean(), 3)
            findings += _find_target_drift(target, target_profile, counts, scores)
        return DriftReport(
            posts=len(posts),
            unknown_word_share=round(unknown_fraction, 3),
            new_words=new_words,
            label_shares=label_fractions,
            mean_scores=mean_scores,
            findings=findings if len(posts) >= MIN_POST_COUNT else [],
        )

    def _select_distinct_posts(self) -> pd.DataFrame:
        """Keep one post of each duplicate group, so that retweets do not count as drift."""
        first_target = next(iter(self._profile.targets))
        posts = self._sampler.get_sample().reset_index(drop=True).dropna(subset=first_target)
        texts = posts["_text"].map(lambda text: clean_text(text, self._profile.clean)).astype("str")
        posts = posts.assign(_clean=texts)
        nonempty_texts = texts[texts != ""]
        if nonempty_texts.empty:
            return posts
        groups = group_duplicates(
            pd.Series("", nonempty_texts.index), nonempty_texts, _DUPLICATE_SIMILARITY
        )["group"]
        return posts.drop(groups.index[groups.duplicated()])

    def _find_frequent_new_words(
        self, word_counts: Counter[str], post_count: int
    ) -> dict[str, float]:
        """Return the rates of the words that are far more frequent than in training."""
        rates = {}
        for word, count in sorted(word_counts.items(), key=lambda item: (-item[1], item[0])):
            if count < _MIN_WORD_RATE * post_count:
                break
            training_rate = self._profile.word_rates.get(word, 0)
            max_rate = max(_WORD_RATE_FACTOR * training_rate, _MIN_REFERENCE_WORD_RATE)
            if _exceeds_rate(count, post_count, max_rate):
                rates[word] = round(count / post_count, 3)
        return rates


def _find_target_drift(
    target: str, profile: TargetProfile, label_counts: pd.Series, scores: pd.Series
) -> Iterator[str]:
    post_count = len(scores)
    for label, (low, high) in profile.shares.items():
        count = int(label_counts[label])
        is_too_rare = _exceeds_rate(
            post_count - count, post_count, 1 - low + _CLASS_FRACTION_MARGIN
        )
        if is_too_rare or _exceeds_rate(count, post_count, high + _CLASS_FRACTION_MARGIN):
            yield (
                f"{count / post_count:.0%} are {label}, against {low:.0%} to {high:.0%} in training"
            )
    if post_count < MIN_POST_COUNT:
        return
    if scores.mean() + 3 * scores.sem() < profile.lowest_score - _SCORE_MARGIN:
        yield (
            f"the mean {target} score is {scores.mean():.2f}, "
            f"against at least {profile.lowest_score:.2f}"
        )


def _exceeds_rate(count: int, post_count: int, rate: float) -> bool:
    """Run a one-sided binomial test of `count` in `post_count` against `rate`."""
    return bool(binom.sf(count - 1, post_count, min(rate, 1)) < _SIGNIFICANCE_LEVEL)
