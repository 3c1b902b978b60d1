"""Load a saved model, from a directory or from a reference to a registered version."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crisisflow.inference.manifest import METADATA_DIRECTORY, is_distilled
from crisisflow.text.language import preload_language_identifier

if TYPE_CHECKING:
    from crisisflow.inference.base import Predictor

ORIGIN_FILE = "origin.json"  # the registered name and version of an exported model


@dataclass(frozen=True)
class ModelReference:
    """A resolved model version. `get_directory` downloads it, if it is on a server."""

    name: str
    version: str | None
    get_directory: Callable[[], Path]
    is_exported: bool = False

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name

    @property
    def pinned_name(self) -> str:
        """A string that resolves to this version, even after an alias has moved."""
        return str(self.get_directory().resolve()) if self.is_exported else self.label

    def get_metadata_directory(self) -> Path:
        """Return the directory of the model card, drift profile and evaluation record."""
        model_directory = self.get_directory()
        parent_directory = model_directory if self.is_exported else model_directory.parent
        return parent_directory / METADATA_DIRECTORY

    def load(self) -> Predictor:
        return load_predictor(self.get_directory())


def load_predictor(model_directory: Path) -> Predictor:
    preload_language_identifier()
    # Import only the predictor that is needed: an ensemble's libraries are slow to import.
    if is_distilled(model_directory):
        from crisisflow.inference.triage import TriagePredictor

        return TriagePredictor(model_directory)
    from crisisflow.inference.ensemble import EnsemblePredictor

    return EnsemblePredictor(model_directory)
