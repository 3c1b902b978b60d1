"""Search a member's hyperparameters with Optuna, on a sample of the training posts."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from crisisflow.cache import detect_corruption
from crisisflow.config.architectures import ArchitectureConfig
from crisisflow.config.metric import ACCURACY
from crisisflow.config.schema import SearchConfig
from crisisflow.console import log
from crisisflow.data.datasets import count_folds, select_readable_posts
from crisisflow.data.multi_task import Target
from crisisflow.data.protocols import hash_to_unit_interval
from crisisflow.files import hash_values
from crisisflow.training.fold import FoldData, History, train_fold
from crisisflow.training.search_loss import Objectives, compute_search_loss

_SAMPLER_STARTUP_TRIALS = 3
_PRUNER_STARTUP_TRIALS = 2
_MIN_IMPROVEMENT = 0.002  # of the validation loss; a smaller one does not delay early stopping


class _DuplicateTrialError(Exception):
    """The sampler proposed the parameters of a finished trial, as TPE does in a small space."""


@dataclass(frozen=True)
class Trial:
    params: dict[str, Any]
    losses: list[float]  # the validation loss of each epoch, or only the best epoch's search loss
    pruned: bool

    @classmethod
    def from_optuna(cls, trial: FrozenTrial) -> Self:
        losses = [loss for _, loss in sorted(trial.intermediate_values.items())]
        return cls(dict(sorted(trial.params.items())), losses, trial.state == TrialState.PRUNED)

    def __str__(self) -> str:
        assignments = (
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.params.items()
        )
        outcome = "pruned" if self.pruned else f"loss {min(self.losses):.4f}"
        return f"{outcome} ({', '.join(assignments)})"


def sample_search_data(
    posts: pd.DataFrame,
    targets: Sequence[Target],
    max_post_count: int,
    input_fields: Collection[str],
    cache_directory: Path | None,
) -> FoldData:
    """Sample up to `max_post_count` posts. A third form the validation set, from separate folds."""
    posts = select_readable_posts(posts, input_fields)
    sort_keys = hash_to_unit_interval(posts["wording"], "search")
    shuffled_posts = posts.loc[sort_keys.sort_values(kind="stable").index]
    # Two of five folds, because a single fold of whole events is not representative.
    validation_fold_count = max(1, round(count_folds(posts) / 3))
    is_validation = shuffled_posts["fold"].isin(range(validation_fold_count))
    validation_size = max_post_count // 3
    return FoldData.from_tables(
        shuffled_posts[~is_validation].head(max_post_count - validation_size),
        shuffled_posts[is_validation].head(validation_size),
        targets,
        input_fields,
        cache_directory,
    )


def run_search(
    config: ArchitectureConfig,
    data: FoldData,
    budget: SearchConfig,
    seed: int,
    study_directory: Path,
    cache_directory: Path,
    objectives: Objectives = (),
) -> list[Trial]:
    """Search `config.space`, and return the trials in order. The first uses the values of `config`.

    The study is stored in `study_directory`, so an interrupted search repeats no finished trial.
    `objectives` has each target of `data` with its primary metric, which defaults to accuracy.
    """
    if not config.space or not budget.trials:
        return []
    metrics = [metric for _, metric in objectives]
    study_hash = hash_values(config.model_dump(), data.compute_hash(), seed, metrics)
    study_path = study_directory / f"{study_hash}.sqlite"
    with detect_corruption(study_path):
        study = _open_study(study_path)
        return _optimize_study(study, config, data, budget, seed, cache_directory, objectives)


def get_best_params(trials: list[Trial]) -> dict[str, Any]:
    """Return the parameters of the unpruned trial with the lowest loss, or {} if there is none."""
    complete_trials = [trial for trial in trials if not trial.pruned]
    if not complete_trials:
        return {}
    return min(complete_trials, key=lambda trial: min(trial.losses)).params


def summarize_search(trials: list[Trial]) -> dict[str, float]:
    """Compare the best of `trials` with the first, which has the configured values."""
    default_loss = min(trials[0].losses)
    best_loss = min(min(trial.losses) for trial in trials if not trial.pruned)
    losses = {
        "default_loss": default_loss,
        "best_loss": best_loss,
        "gain": default_loss - best_loss,
    }
    return {"trials": len(trials)} | {name: round(loss, 4) for name, loss in losses.items()}


def _has_plateaued(trials: list[FrozenTrial], trial_count: int | None) -> bool:
    """Return whether the last `trial_count` trials failed to improve on those before them."""
    if not trial_count or len(trials) <= trial_count:
        return False
    losses = [min(trial.intermediate_values.values()) for trial in trials]
    return min(losses[-trial_count:]) > min(losses[:-trial_count]) - _MIN_IMPROVEMENT


def _optimize_study(
    study: optuna.Study,
    config: ArchitectureConfig,
    data: FoldData,
    budget: SearchConfig,
    seed: int,
    cache_directory: Path,
    objectives: Objectives,
) -> list[Trial]:
    def objective(trial: optuna.Trial) -> float:
        def report_epoch(history: History) -> None:
            trial.report(history[-1]["loss"], len(history))
            if trial.should_prune():
                raise optuna.TrialPruned

        params = {name: _suggest_value(trial, config, name) for name in config.space}
        if any(finished.params == params for finished in _get_finished_trials(study)):
            raise _DuplicateTrialError
        trial_config = config.apply_hyperparameters(params)
        if all(metric.name == ACCURACY for _, metric in objectives):
            result = train_fold(trial_config, data, seed, cache_directory, report_epoch)
            return min(epoch["loss"] for epoch in result.history)
        # Only the best epoch's scores are kept, so these trials are not pruned.
        scores = train_fold(trial_config, data, seed, cache_directory).valid_scores[0]
        is_scorable = [bool(post.modality) for post in data.valid.posts]
        loss = compute_search_loss(scores[is_scorable], data.valid.labels[is_scorable], objectives)
        trial.report(loss, 1)
        return loss

    while len(trials := _get_finished_trials(study)) < budget.trials:
        elapsed_seconds = sum(trial.duration.total_seconds() for trial in trials if trial.duration)
        if elapsed_seconds > budget.minutes * 60:
            log.info("the search reached its time limit (search.minutes=%g)", budget.minutes)
            break
        if _has_plateaued(trials, budget.early_stopping):
            log.info("the search stopped after %d trials without a gain", budget.early_stopping)
            break
        if not trials and not study.get_trials(states=[TrialState.WAITING]):
            study.enqueue_trial(_get_initial_params(config))
        # Seeding by the trial count makes a resumed search equal to an uninterrupted one.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_SAMPLER_STARTUP_TRIALS, seed=seed + len(trials)
        )
        study.optimize(objective, n_trials=1, catch=_DuplicateTrialError)
        last_trial = study.trials[-1]
        if last_trial.state != TrialState.FAIL:
            summary = Trial.from_optuna(last_trial)
            log.info("trial %d of %d: %s", len(trials) + 1, budget.trials, summary)
            continue
        untried_params = _find_untried_params(config, trials)
        if not untried_params:
            log.info("the search space is exhausted")
            break
        study.enqueue_trial(untried_params)
    return [Trial.from_optuna(trial) for trial in trials[: budget.trials]]


def _open_study(path: Path) -> optuna.Study:
    """Create or load the study at `path`, and mark interrupted trials as failed."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path.parent.mkdir(parents=True, exist_ok=True)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=_PRUNER_STARTUP_TRIALS)
    study = optuna.create_study(
        storage=f"sqlite:///{path}", study_name="search", pruner=pruner, load_if_exists=True
    )
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(trial.number, state=TrialState.FAIL)
    return study


def _get_finished_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])


def _suggest_value(trial: optuna.Trial, config: ArchitectureConfig, name: str) -> Any:
    domain = config.space[name]
    if isinstance(domain, list):
        return trial.suggest_categorical(name, domain)
    if isinstance(getattr(config, name), int):
        return trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)


def _list_grid_values(config: ArchitectureConfig, name: str) -> Iterable[Any]:
    """List all values of a discrete parameter, or the bounds of a continuous one."""
    domain = config.space[name]
    if isinstance(domain, list):
        return domain
    if isinstance(getattr(config, name), int):
        return range(int(domain.low), int(domain.high) + 1)
    return (domain.low, domain.high)


def _find_untried_params(
    config: ArchitectureConfig, trials: list[FrozenTrial]
) -> dict[str, Any] | None:
    for values in product(*(_list_grid_values(config, name) for name in config.space)):
        params = dict(zip(config.space, values, strict=True))
        if all(params != trial.params for trial in trials):
            return params
    return None


def _get_initial_params(config: ArchitectureConfig) -> dict[str, Any]:
    """Return the values of `config` that lie within its search space."""
    params = {}
    for name, domain in config.space.items():
        value = getattr(config, name)
        is_in_space = (
            value in domain if isinstance(domain, list) else domain.low <= value <= domain.high
        )
        if is_in_space:
            params[name] = value
        else:
            log.info("%s=%s is outside its search space, so no trial uses it", name, value)
    return params
