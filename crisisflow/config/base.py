"""The base class and the constrained types of all config sections."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from crisisflow.errors import format_suggestion

Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveInt = Annotated[int, Field(gt=0)]
PositiveFloat = Annotated[float, Field(gt=0)]
# Names become parts of paths, DVC stage names and MLflow model names.
NAME_PATTERN = r"^[a-z][a-z0-9_-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
# Marks a negative class, such as `not_disaster`, whose posts are filtered out of a feed.
NEGATIVE_CLASS_PREFIX = "not_"


class BaseConfig(BaseModel):
    """An immutable config section that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, raw_config: Any) -> Any:
        if not isinstance(raw_config, dict):
            return raw_config
        for key, value in raw_config.items():
            if key not in cls.model_fields:
                suggestion = format_suggestion(str(key), cls.model_fields)
                raise ValueError(f"unknown key '{key}'. {suggestion}")
            # pydantic would coerce a boolean to 1 or 0.
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"'{key}' cannot be {str(value).lower()}: it is not a boolean")
        return raw_config
