"""The subset of the config that each stage of a distilled model depends on: see `stages`."""

from pydantic import BaseModel

from crisisflow.config.distillation import (
    DistillationConfig,
    MultilingualDataConfig,
    MultilingualStudentConfig,
    StudentConfig,
    TransferSetConfig,
    VariantSelectionConfig,
)
from crisisflow.config.preprocessing import CleaningConfig, Languages
from crisisflow.config.schema import MaskingConfig, Params, PromotionConfig


class TeachStage(BaseModel):
    teachers: dict[str, str]
    lessons: TransferSetConfig
    multilingual: MultilingualDataConfig
    mask: MaskingConfig
    languages: Languages


class DistilStage(BaseModel):
    student: StudentConfig
    multilingual: MultilingualStudentConfig
    multi_label: list[str]
    seed: int


class ShipStage(BaseModel):
    teachers: dict[str, str]
    shipping: VariantSelectionConfig
    multilingual: MultilingualDataConfig
    clean: CleaningConfig
    languages: Languages
    seed: int


class ReleaseStage(DistillationConfig):
    promotion: PromotionConfig


def build_distillation_stage_configs(
    params: Params, model: DistillationConfig
) -> dict[str, BaseModel]:
    """Return the stage configs of the distilled `model`.

    It inherits `mask` and `languages` from its relevance teacher, with the lexicon in place of NER.
    """
    teacher = params.models[model.teachers["relevance"]]
    mask_mode = "lexicon" if teacher.mask.mode == "ner" else teacher.mask.mode
    mask = teacher.mask.model_copy(update={"mode": mask_mode})
    multi_label = [target for target in model.teachers if target in params.multi_label]
    selection_values = model.model_dump(include=set(VariantSelectionConfig.model_fields))
    return {
        "teach": TeachStage(
            teachers=model.teachers,
            lessons=model.lessons,
            multilingual=model.multilingual.lessons,
            mask=mask,
            languages=teacher.languages,
        ),
        "distil": DistilStage(
            student=model.student,
            multilingual=model.multilingual.student,
            multi_label=multi_label,
            seed=params.seed,
        ),
        "ship": ShipStage(
            teachers=model.teachers,
            shipping=VariantSelectionConfig(**selection_values),
            multilingual=model.multilingual.lessons,
            clean=params.clean,
            languages=teacher.languages,
            seed=params.seed,
        ),
        "release": ReleaseStage(**dict(model), promotion=params.promotion),
    }
