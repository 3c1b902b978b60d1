"""Map each `kind` of `params.yaml` to its class."""

from pkgutil import resolve_name
from typing import Any

from crisisflow.config.architectures import ArchitectureConfig
from crisisflow.models.base import Architecture

# By name, so that torch is imported only for the kinds that need it.
_CLASS_BY_KIND = {
    "encoder": "crisisflow.models.text_encoder:TextEncoderArchitecture",
    "fusion": "crisisflow.models.fusion:FusionArchitecture",
    "keywords": "crisisflow.models.linear:KeywordsArchitecture",
    "photo": "crisisflow.models.image:ImageArchitecture",
    "tfidf": "crisisflow.models.linear:TfidfArchitecture",
    "words": "crisisflow.models.word_embedding:WordEmbeddingArchitecture",
}


def get_architecture(config: ArchitectureConfig) -> type[Architecture[Any]]:
    """Import and return the class that implements `config.kind`."""
    architecture: type[Architecture[Any]] = resolve_name(_CLASS_BY_KIND[config.kind])
    return architecture
