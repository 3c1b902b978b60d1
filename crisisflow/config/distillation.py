"""The keys of an entry of `distilled` in `params.yaml`."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from crisisflow.config.architectures import OptimizationConfig
from crisisflow.config.base import BaseConfig, Fraction, Name, PositiveInt


class TransferSetConfig(BaseConfig):
    posts: Annotated[int, Field(ge=50)]
    written_share: Fraction
    holdout_share: Annotated[float, Field(gt=0, le=0.5)]


class MultilingualDataConfig(BaseConfig):
    posts: Annotated[int, Field(ge=0)]
    english_posts: Annotated[int, Field(ge=0)]
    min_posts: Annotated[int, Field(ge=5)]
    min_test_posts: PositiveInt
    test_events: list[str]
    test_share: Annotated[float, Field(ge=0, le=0.5)]


class MultilingualStudentConfig(OptimizationConfig):
    checkpoint: str
    layers: PositiveInt
    max_tokens: Annotated[int, Field(ge=8)]


class StudentConfig(MultilingualStudentConfig):
    train_embeddings: bool
    label_share: dict[Name, Fraction]


class MultilingualConfig(BaseConfig):
    lessons: MultilingualDataConfig
    student: MultilingualStudentConfig


class VariantSelectionConfig(BaseConfig):
    recall: Annotated[float, Field(gt=0, le=1)]
    request_recall: Annotated[float, Field(gt=0, le=1)]
    margin: Fraction
    macro_f1: list[Name]
    gate_loss: Annotated[float, Field(ge=0, lt=1)]
    gate_pleas: Fraction


class DistillationConfig(VariantSelectionConfig):
    teachers: dict[Name, Name]  # model names by target, starting with `relevance`
    lessons: TransferSetConfig
    student: StudentConfig
    multilingual: MultilingualConfig

    @field_validator("teachers", mode="before")
    @classmethod
    def _normalize_teachers(cls, teachers: Any) -> Any:
        """Move `relevance` to the front. Drop null entries, since `--set` cannot delete a key."""
        if not isinstance(teachers, dict):
            return teachers
        teachers = {target: name for target, name in teachers.items() if name is not None}
        if "relevance" not in teachers:
            raise ValueError("a teacher for the target `relevance` is required")
        return {"relevance": teachers["relevance"]} | teachers
