"""The type and range of every key in `params.yaml`. The defaults are in the bundled template.

`consistency` validates the constraints that span several sections.
"""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from crisisflow.config.architectures import AnyArchitectureConfig
from crisisflow.config.base import BaseConfig, Fraction, Name, PositiveFloat, PositiveInt
from crisisflow.config.class_names import ClassName
from crisisflow.config.distillation import DistillationConfig
from crisisflow.config.metric import Metric
from crisisflow.config.preprocessing import CleaningConfig, Languages, NormalizationConfig
from crisisflow.config.references import resolve_architecture_references
from crisisflow.errors import CrisisflowError, format_suggestion

VotingRule = Literal["mean", "majority", "majority_of_members", "learned", "rank", "borda", "or"]
# The entry of `architectures` that every model is compared with.
BASELINE = "tfidf"
# Up to this value, `class_weight` only improves the training, and does not shift the labels.
MAX_TRAINING_CLASS_WEIGHT = 0.5


class PromotionConfig(BaseConfig):
    mode: Literal["auto", "manual"]
    margin: Fraction
    class_margin: Fraction
    source_margin: Fraction
    must_catch: str | None


class CacheConfig(BaseConfig):
    max_gb: Annotated[float, Field(ge=0)]


class ValidationConfig(BaseConfig):
    max_bad_share: Fraction


class DeduplicationConfig(BaseConfig):
    similarity: Annotated[float, Field(ge=0.6, le=1)]


class SplitConfig(BaseConfig):
    protocol: Literal["unseen-events", "grouped", "official"]
    test_events: list[str]
    min_hazard_events: PositiveInt
    test_share: Annotated[float, Field(ge=0, lt=1)]
    test_sources: list[str] | Literal["auto"] = "auto"
    folds: Annotated[int, Field(ge=2)]
    trained_folds: PositiveInt | Literal["all"]
    max_posts_per_event: PositiveInt | None
    max_posts_per_source: dict[str, PositiveInt]
    repeats: dict[str, PositiveInt]


class MaskingConfig(BaseConfig):
    mode: Literal["none", "ner", "lexicon"]
    ner_model: str
    ner_posts: Annotated[int, Field(ge=0)]
    swap_share: Fraction
    synonym_share: Fraction
    min_event_posts: PositiveInt
    min_event_rate: Fraction
    min_event_share: Fraction


class SearchConfig(BaseConfig):
    trials: Annotated[int, Field(ge=0)]
    early_stopping: PositiveInt | None
    minutes: PositiveFloat
    posts: Annotated[int, Field(ge=50)]


class VotingConfig(BaseConfig):
    rule: Literal[VotingRule, "auto"]
    class_bias: bool
    balance: Fraction | None = None
    holdout_share: Annotated[float, Field(gt=0, le=0.5)]

    @property
    def reserved_share(self) -> float:
        """The fraction of training posts that is held out for selecting the rule."""
        return self.holdout_share if self.rule == "auto" else 0


@cache
def _load_language_codes() -> set[str]:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return set(LanguageIdentifier.from_model_file(MODEL_FILE).labels)


class SharedConfig(BaseConfig):
    """The top-level keys of `params.yaml` that each model may override."""

    seed: Annotated[int, Field(ge=0, lt=2**31)]
    sources: list[str] | Literal["all"]
    events: list[str] | Literal["all"]
    labels: Literal["post", "photo", "agreed"]
    languages: Languages
    metric: str
    split: SplitConfig
    mask: MaskingConfig
    normalise: NormalizationConfig
    members: Annotated[list[Name], Field(min_length=1)]
    architectures: dict[Name, AnyArchitectureConfig]
    search: SearchConfig
    vote: VotingConfig
    promotion: PromotionConfig

    @field_validator("languages")
    @classmethod
    def _validate_languages(cls, codes: Languages) -> Languages:
        # Loading the language identifier takes half a second, which the default value avoids.
        if codes in ("all", ["en"]):
            return codes
        known_codes = _load_language_codes()
        for code in codes:
            if code not in known_codes:
                suggestion = format_suggestion(code, known_codes)
                raise ValueError(f"unknown language '{code}'. {suggestion}")
        return codes

    @field_validator("metric")
    @classmethod
    def _validate_metric(cls, value: str) -> str:
        Metric.parse(value)
        return value

    @field_validator("architectures", mode="before")
    @classmethod
    def _resolve_references(cls, entries: Any) -> Any:
        return resolve_architecture_references(entries)

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        for name in [*self.members, BASELINE]:
            if name not in self.architectures:
                suggestion = format_suggestion(name, self.architectures)
                raise ValueError(f"'{name}' is not defined under `architectures`. {suggestion}")
        return self


class ModelConfig(SharedConfig):
    target: Name
    labels_from: list[Name] = Field(default_factory=list)
    relabel: dict[ClassName, ClassName | None] = Field(default_factory=dict)
    multi_task: bool = False

    @property
    def member_configs(self) -> dict[str, AnyArchitectureConfig]:
        return {name: self.architectures[name] for name in self.members}

    @property
    def class_balance(self) -> float:
        """`vote.balance`, or else the balance that the members' highest `class_weight` asks for.

        The calibration's class bias undoes `class_weight`, so the decision rule must restore it.
        """
        if self.vote.balance is not None:
            return self.vote.balance
        if not self.vote.class_bias:
            return 0
        class_weight = max(member.class_weight for member in self.member_configs.values())
        return max(0, class_weight - MAX_TRAINING_CLASS_WEIGHT) / (1 - MAX_TRAINING_CLASS_WEIGHT)


class CascadeConfig(BaseConfig):
    first: Name
    then: Name
    beside: Name

    @property
    def models(self) -> tuple[str, str, str]:
        return self.first, self.then, self.beside


class Params(SharedConfig):
    """All of `params.yaml`. Create it with `loading.parse_params`."""

    validation: ValidationConfig
    clean: CleaningConfig
    copies: DeduplicationConfig
    scratch: CacheConfig
    targets: dict[Name, Annotated[list[ClassName], Field(min_length=2)]]
    multi_label: list[Name] = Field(default_factory=list)
    multi_task: dict[str, Any] = Field(default_factory=dict)  # validated as part of each model
    models: Annotated[dict[Name, ModelConfig], Field(min_length=1)]
    distilled: dict[Name, DistillationConfig] = Field(default_factory=dict)
    cascades: dict[Name, CascadeConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_metric_classes(self) -> Self:
        for name, model in self.models.items():
            label = Metric.parse(model.metric).label
            classes = self.targets.get(model.target)  # `consistency` reports an unknown target
            if label is None or classes is None or label in classes:
                continue
            message = (
                f"models.{name}.metric: target '{model.target}' has no class '{label}'. "
                f"{format_suggestion(label, classes)}"
            )
            if model.metric == self.metric and len(self.models) > 1:
                message += " The top-level `metric` applies to every model: set models.NAME.metric"
            raise ValueError(message)
        return self

    def resolve_model_names(self, requested_names: list[str]) -> list[str]:
        """Return `requested_names`, preceded by their teachers, or all models if it is empty."""
        known_names = [*self.models, *self.distilled]
        teacher_names: list[str] = []
        for name in requested_names:
            if name not in known_names:
                raise CrisisflowError(
                    f"params.yaml has no model '{name}'. {format_suggestion(name, known_names)}"
                )
            if name in self.distilled:
                teacher_names.extend(self.distilled[name].teachers.values())
        return list(dict.fromkeys(teacher_names + (requested_names or known_names)))
