"""Checks that keep an automatic promotion from undoing a user's decision."""

import pandas as pd

from crisisflow.evaluation.candidate import Candidate, ChampionRecord
from crisisflow.evaluation.checks import sample_posts
from crisisflow.evaluation.decision import Check

_MAX_AGREEMENT = 0.97
_MIN_CHANGE_COUNT = 10  # with fewer, the agreement on all posts must also be low


def format_check_name(version: str | None) -> str:
    return f"Differs from version {version}, which was rolled back"


def check_rolled_back(
    candidate: Candidate, champion: ChampionRecord, rolled_back: ChampionRecord, version: str | None
) -> Check:
    """Fail if `candidate` repeats most changes of `rolled_back`, or is indistinguishable from it.

    The changes are the predictions in which `rolled_back` differs from `champion`.
    """
    name = format_check_name(version)
    shared_targets = rolled_back.classes.keys() & champion.classes.keys()
    posts = candidate.predictions[candidate.predictions["target"].isin(shared_targets)]
    if posts.empty:
        return Check(name=name, passed=None, detail="they have no target in common")
    posts = sample_posts(posts, "rollback").reset_index(drop=True)
    candidate_labels = _fill_missing_labels(posts["predicted"])
    rolled_back_labels = _fill_missing_labels(rolled_back.get_predictions(posts))
    champion_labels = _fill_missing_labels(champion.get_predictions(posts))

    is_repeated = candidate_labels == rolled_back_labels
    is_changed = rolled_back_labels != champion_labels
    agreement = is_repeated.mean()
    repeated_count = (is_repeated & is_changed).sum()
    changed_count = is_changed.sum()
    is_distinguishable = changed_count >= _MIN_CHANGE_COUNT or agreement < _MAX_AGREEMENT
    return Check(
        name=name,
        passed=bool(is_distinguishable and 2 * repeated_count <= changed_count),
        detail=(
            f"it agrees with that version on {agreement:.1%} of {len(posts):,} posts, and on "
            f"{repeated_count:,} of the {changed_count:,} labels that the version changed"
        ),
    )


def check_teachers(candidate: Candidate) -> Check:
    versions = [f"{name} {version}" for name, version in candidate.teacher_versions.items()]
    return Check(
        name="Its teachers are accepted",
        passed=not candidate.teacher_errors,
        detail="; ".join(candidate.teacher_errors) or ", ".join(versions),
    )


def _fill_missing_labels(labels: pd.Series) -> pd.Series:
    """Replace NaN, which equals nothing. A distilled model leaves negative posts unlabeled."""
    return labels.astype(object).fillna("")
