"""Search each member's hyperparameters."""

from dataclasses import asdict

from crisisflow.config.architectures import ArchitectureConfig, NeuralConfig
from crisisflow.config.metric import Metric
from crisisflow.config.stages import TuneStage
from crisisflow.console import log
from crisisflow.data.datasets import count_folds, is_trainable, select_search_posts
from crisisflow.errors import CrisisflowError
from crisisflow.files import write_json
from crisisflow.paths import CACHE_DIRECTORY
from crisisflow.training.search import (
    Trial,
    get_best_params,
    run_search,
    sample_search_data,
    summarize_search,
)
from crisisflow.training.search_loss import Objectives
from tasks._context import Stage
from tasks._training_data import TrainingData, load_training_data


def run(stage: Stage) -> None:
    config = stage.load_config(TuneStage)
    best_configs = {}
    trials_by_member = {}
    summaries = {}
    for name, member in config.members.items():
        data = load_training_data(stage, member)
        objectives = _list_objectives(stage, config, data)
        if not is_trainable(data.posts, data.targets, member.input_fields):
            fields = ", ".join(sorted(member.input_fields))
            log.info("member %s is skipped: too few posts have its inputs (%s)", name, fields)
            continue
        if isinstance(member, NeuralConfig):
            member = member.extend_epochs(len(data.posts))
        trials = _search_member(stage, config, member, data, objectives)
        best_member = member.apply_hyperparameters(get_best_params(trials))
        best_configs[name] = best_member.model_dump(mode="json")
        trials_by_member[name] = [asdict(trial) for trial in trials]
        if trials:
            summaries[name] = summarize_search(trials)
            log.info("%s: the search lowered the loss by %.4f", name, summaries[name]["gain"])
    if not best_configs:
        raise CrisisflowError(
            f"cannot train '{stage.model_name}': for every member, at least one of "
            f"{count_folds(data.posts)} folds has no validation posts or fewer than 2 training "
            "classes. Add labeled posts or reduce split.folds"
        )
    write_json(stage.paths.members_file, best_configs)
    write_json(stage.paths.get_build_path("tune/trials.json"), trials_by_member)
    write_json(stage.paths.get_build_path("tune/search.json"), summaries)


def _list_objectives(stage: Stage, config: TuneStage, data: TrainingData) -> Objectives:
    """Pair each target of `data` with its model's metric, whose class must have training posts."""
    objectives = []
    for target in data.targets:
        model_name = target.model_name or stage.model_name
        metric = Metric.parse(config.metrics[model_name])
        if metric.label and metric.label not in target.classes:
            raise CrisisflowError(
                f"cannot train '{model_name}' for the metric {config.metrics[model_name]}: too few "
                f"training posts have the class '{metric.label}'. Add labeled posts, or change "
                f"models.{model_name}.metric"
            )
        objectives.append((target, metric))
    return objectives


def _search_member(
    stage: Stage,
    config: TuneStage,
    member: ArchitectureConfig,
    data: TrainingData,
    objectives: Objectives,
) -> list[Trial]:
    fields = member.input_fields
    posts = select_search_posts(data.posts, data.targets, fields)
    sample = sample_search_data(posts, data.targets, config.search.posts, fields, CACHE_DIRECTORY)
    directory = data.get_state_directory("studies", stage)
    with data.acquire_lock():
        return run_search(
            member, sample, config.search, config.seed, directory, CACHE_DIRECTORY, objectives
        )
