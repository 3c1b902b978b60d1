"""The text preprocessing config, which is saved with a model."""

from typing import Annotated, Literal

from pydantic import Field

from crisisflow.config.base import BaseConfig

Languages = Annotated[list[str], Field(min_length=1)] | Literal["all"]


class CleaningConfig(BaseConfig):
    html: Literal["drop", "keep"]
    links: Literal["drop", "keep"]
    emails: Literal["drop", "keep"]
    mentions: Literal["drop", "keep"]
    hashtags: Literal["split", "keep", "drop"]
    emoji: Literal["drop", "words", "keep"]


class NormalizationConfig(BaseConfig):
    expand_contractions: bool
    expand_abbreviations: bool
    lower_case: bool
    drop_stop_words: bool
    drop_punctuation: bool
    lemmatise: bool
    stem: bool
