"""Run every promotion check on a candidate, and return the decision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from crisisflow.config.schema import PromotionConfig
from crisisflow.errors import CrisisflowError, TransientError
from crisisflow.evaluation.candidate import Candidate, ChampionRecord
from crisisflow.evaluation.checks import PromotionChecks
from crisisflow.evaluation.decision import Check, PromotionDecision
from crisisflow.evaluation.must_catch import MustCatchPosts
from crisisflow.evaluation.rollbacks import check_rolled_back, check_teachers, format_check_name
from crisisflow.heads import split_label_set
from crisisflow.inference.loading import ModelReference, load_predictor

_MUST_CATCH_CHECK = "Catches the must-catch posts"
_MAX_LISTED_LINES = 10


def evaluate_promotion(
    candidate: Candidate,
    version: str,
    champion: ModelReference | None,
    config: PromotionConfig,
    must_catch_posts: MustCatchPosts,
    rolled_back_versions: Sequence[ModelReference],
) -> PromotionDecision:
    """Decide whether `candidate`, which is registered as `version`, replaces `champion`."""
    checks = PromotionChecks(candidate, config)
    decision = PromotionDecision(
        model=candidate.name,
        version=version,
        champion=champion.version if champion else None,
        manual=config.mode == "manual",
        checks=[],
    )
    if champion:
        with _record_load_failure(decision, "The champion loads"):
            champion_record = _load_record(champion)
            checks.compare_with_champion(champion_record, decision)
            for reference in rolled_back_versions:
                with _record_load_failure(decision, format_check_name(reference.version)):
                    record = _load_record(reference)
                    check = check_rolled_back(candidate, champion_record, record, reference.version)
                    decision.checks.append(check)
    if candidate.teacher_versions or candidate.teacher_errors:
        decision.checks.append(check_teachers(candidate))
    # A first version need not beat the baseline, since the alternative is no model.
    decision.checks.append(checks.compare_with_baseline(binding=bool(champion)))
    must_catch_path = Path(config.must_catch or "")
    decision.checks.append(_check_must_catch(candidate, must_catch_posts, must_catch_path))
    return decision


def _load_record(reference: ModelReference) -> ChampionRecord:
    return ChampionRecord(reference.get_directory(), reference.get_metadata_directory())


@contextmanager
def _record_load_failure(decision: PromotionDecision, check_name: str) -> Iterator[None]:
    """Turn a permanent error in the block into a failed check of `decision`."""
    try:
        yield
    except TransientError:
        raise
    except (CrisisflowError, FileNotFoundError) as error:
        decision.checks.append(Check(name=check_name, passed=False, detail=str(error)))


def _check_must_catch(candidate: Candidate, posts: MustCatchPosts, path: Path) -> Check:
    """Fail if `candidate` mislabels any of `posts`, which were read from `path`."""
    posts = [post for post in posts if post["labels"].keys() & candidate.classes.keys()]
    if not posts:
        return Check(name=_MUST_CATCH_CHECK, passed=None, detail="none is listed for this model")
    predictor = load_predictor(candidate.model_directory)
    predictions = predictor.predict(posts, image_folder=path.parent)
    missed_lines = []
    for post, (_, prediction) in zip(posts, predictions.iterrows(), strict=True):
        labeled_targets = post["labels"].keys() & set(predictor.targets)
        if not all(_is_caught(post["labels"][name], prediction[name]) for name in labeled_targets):
            missed_lines.append(str(post["line"]))
    if not missed_lines:
        return Check(name=_MUST_CATCH_CHECK, passed=True, detail=f"all {len(posts)} in {path}")
    line_list = ", ".join(missed_lines[:_MAX_LISTED_LINES])
    if len(missed_lines) > _MAX_LISTED_LINES:
        line_list += " and more"
    detail = f"it misses {len(missed_lines)} of {len(posts)} in {path}: line {line_list}"
    return Check(name=_MUST_CATCH_CHECK, passed=False, detail=detail)


def _is_caught(expected: str, predicted: object) -> bool:
    """Return whether `predicted` has every label of `expected`, or none if that has none."""
    if not expected or not isinstance(predicted, str):
        return predicted == expected
    return set(split_label_set(expected)) <= set(split_label_set(predicted))
