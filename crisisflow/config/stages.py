"""The subset of the config that each stage depends on. A stage reruns when its subset changes.

These models are dumped to build/settings, so their field names are part of DVC's cache keys.
"""

from typing import Literal, Self

from pydantic import BaseModel

from crisisflow.config.architectures import (
    AnyArchitectureConfig,
    ImageBackboneConfig,
    find_pretrained_backbone,
    get_input_fields,
    get_max_decode_size,
)
from crisisflow.config.multi_task import find_task_group
from crisisflow.config.preprocessing import CleaningConfig, Languages, NormalizationConfig
from crisisflow.config.schema import (
    BASELINE,
    CascadeConfig,
    DeduplicationConfig,
    MaskingConfig,
    Params,
    SearchConfig,
    SplitConfig,
    ValidationConfig,
    VotingRule,
)


class IngestStage(BaseModel):
    validation: ValidationConfig
    targets: dict[str, list[str]]
    multi_label: list[str]


class CleanStage(BaseModel):
    clean: CleaningConfig
    copies: DeduplicationConfig


class SplitStage(BaseModel):
    name: str
    target: str
    classes: list[str]
    is_multi_label: bool
    labels_from: list[str]
    relabel: dict[str, str | None]
    sources: list[str] | Literal["all"]
    events: list[str] | Literal["all"]
    languages: Languages
    labels: str
    reads: list[str]
    photo_side: int
    image_backbone: ImageBackboneConfig | None  # its embeddings find cropped images
    split: SplitConfig
    vote_share: float
    seed: int
    group: list[SplitStage] = []  # the models that share an encoder, including this one

    @classmethod
    def from_params(cls, params: Params, name: str) -> Self:
        config = cls._from_model(params, name)
        config.group = [cls._from_model(params, other) for other in find_task_group(params, name)]
        return config

    @classmethod
    def _from_model(cls, params: Params, name: str) -> Self:
        model = params.models[name]
        members = model.member_configs.values()
        return cls(
            name=name,
            target=model.target,
            classes=params.targets[model.target],
            is_multi_label=model.target in params.multi_label,
            labels_from=model.labels_from or [model.target],
            relabel=model.relabel,
            sources=model.sources,
            events=model.events,
            languages=model.languages,
            labels=model.labels,
            reads=sorted(get_input_fields(members) & {"text", "photos"}),
            photo_side=get_max_decode_size(members),
            image_backbone=find_pretrained_backbone(members),
            split=model.split,
            vote_share=model.vote.reserved_share,
            seed=model.seed,
        )


class MaskStage(BaseModel):
    mask: MaskingConfig
    normalise: NormalizationConfig


class TuneStage(BaseModel):
    members: dict[str, AnyArchitectureConfig]
    search: SearchConfig
    metrics: dict[str, str]  # by model: this one, and those that share its encoder
    seed: int


class TrainStage(BaseModel):
    baseline: AnyArchitectureConfig
    seed: int


class VoteStage(BaseModel):
    target: str
    is_multi_label: bool
    rule: Literal[VotingRule, "auto"]
    class_bias: bool
    metric: str
    class_balance: float
    baseline: AnyArchitectureConfig
    clean: CleaningConfig
    normalise: NormalizationConfig
    languages: Languages


class EvaluateStage(BaseModel):
    protocol: str
    baseline: AnyArchitectureConfig
    seed: int


class CompareStage(BaseModel):
    models: list[str]
    cascades: dict[str, CascadeConfig]
    seed: int


def build_shared_stage_configs(params: Params) -> dict[str, BaseModel]:
    return {
        "ingest": IngestStage(
            validation=params.validation, targets=params.targets, multi_label=params.multi_label
        ),
        "clean": CleanStage(clean=params.clean, copies=params.copies),
        "scratch": params.scratch,  # every stage reads it, but it is no DVC dependency
        "compare": CompareStage(
            models=list(params.models), cascades=params.cascades, seed=params.seed
        ),
    }


def build_model_stage_configs(params: Params, name: str) -> dict[str, BaseModel]:
    model = params.models[name]
    baseline = model.architectures[BASELINE].apply_hyperparameters({})
    group = find_task_group(params, name) or [name]
    return {
        "split": SplitStage.from_params(params, name),
        "mask": MaskStage(mask=model.mask, normalise=model.normalise),
        "tune": TuneStage(
            members=model.member_configs,
            search=model.search,
            metrics={other: params.models[other].metric for other in group},
            seed=model.seed,
        ),
        "train": TrainStage(baseline=baseline, seed=model.seed),
        "vote": VoteStage(
            target=model.target,
            is_multi_label=model.target in params.multi_label,
            rule=model.vote.rule,
            class_bias=model.vote.class_bias,
            metric=model.metric,
            class_balance=model.class_balance,
            baseline=baseline,
            clean=params.clean,
            normalise=model.normalise,
            languages=model.languages,
        ),
        "evaluate": EvaluateStage(
            protocol=model.split.protocol, baseline=baseline, seed=model.seed
        ),
        "register": model,
    }
