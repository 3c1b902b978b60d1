"""Decide which stages may run at the same time, and how many."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from crisisflow.config.architectures import NeuralConfig, find_pretrained_backbone
from crisisflow.config.multi_task import find_task_group
from crisisflow.config.schema import Params
from flows.scheduler import Job
from tasks._context import Stage

# A neural network uses every core or the GPU, and caches results that other models reuse.
NETWORK = "network"
# Two processes that create this SQLite file concurrently can fail.
IMAGE_CACHE = "image cache"
_REGISTRATION_STAGES = ("register", "release")
_GROUP_STAGES = ("mask", "tune", "train")
_STAGE_MEMORY_BYTES = 5 * 10**9  # the peak of the largest stage, on a million posts
_CGROUP_MEMORY_LIMIT_FILES = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def count_workers() -> int:
    """Return the number of stages that fit in this process's CPUs and the available memory."""
    available_bytes: int = psutil.virtual_memory().available
    for path in _CGROUP_MEMORY_LIMIT_FILES:  # in a container, psutil reports the host's memory
        with suppress(OSError, ValueError):  # without a limit, the content is "max"
            available_bytes = min(available_bytes, int(path.read_bytes()))
    return max(1, min(os.process_cpu_count() or 1, available_bytes // _STAGE_MEMORY_BYTES))


def create_jobs(plan: Mapping[str, Sequence[str]], params: Params, has_registry: bool) -> list[Job]:
    """Add to `plan`, which maps stages to their upstream stages, the order that DVC cannot see.

    A stage that all models share runs alone: `compare` reads files that are not its dependencies.
    Models are registered in order, because `release` reads the versions of its teachers.
    """
    jobs: list[Job] = []
    shared_names: list[str] = []
    registration_names: list[str] = []
    for name, upstream_names in plan.items():
        stage = Stage.parse(name)
        if not stage.model_name:
            jobs.append(Job(name, {job.name for job in jobs}))
            shared_names.append(name)
            continue
        upstream = {*upstream_names, *shared_names}
        if stage.name in _REGISTRATION_STAGES:
            upstream.update(registration_names)
            registration_names.append(name)
        resources = {IMAGE_CACHE} if stage.name == "split" else set()
        if source_name := _find_reused_stage(stage, params, [job.name for job in jobs]):
            upstream.add(source_name)
        elif _may_run_network(stage, params, has_registry):
            resources.add(NETWORK)
        jobs.append(Job(name, upstream, frozenset(resources)))
    return jobs


def _find_reused_stage(stage: Stage, params: Params, earlier_names: list[str]) -> str | None:
    """Return the earlier stage of the same multi-task group whose network `stage` only loads."""
    model = params.models.get(stage.model_name)
    if model is None or stage.name not in _GROUP_STAGES:
        return None
    if stage.name == "mask" and model.mask.mode == "ner":  # it tags its own test posts
        return None
    group_names = {f"{stage.name}@{name}" for name in find_task_group(params, stage.model_name)}
    return next((name for name in earlier_names if name in group_names), None)


def _may_run_network(stage: Stage, params: Params, has_registry: bool) -> bool:
    if stage.name in _REGISTRATION_STAGES:
        return has_registry  # the promotion checks run the champion, of any architecture
    model = params.models.get(stage.model_name)
    if model is None:  # a distilled model
        return True
    is_neural = any(isinstance(member, NeuralConfig) for member in model.member_configs.values())
    match stage.name:
        case "split":  # it embeds the images, to group their duplicates
            return find_pretrained_backbone(model.member_configs.values()) is not None
        case "mask":
            return model.mask.mode != "none"  # a lexicon is built with NER too
        case "vote":
            return is_neural and model.vote.rule == "auto"
        case _:
            return is_neural or model.multi_task or model.mask.mode == "ner"
