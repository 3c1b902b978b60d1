"""The directory layout of a saved model of any kind, and its `model.json`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from crisisflow.config.preprocessing import CleaningConfig, Languages
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json, write_json

FORMAT_VERSION = 3
MANIFEST_FILE = "model.json"
MASKER_DIRECTORY = "masker"
MEMBERS_DIRECTORY = "members"
METADATA_DIRECTORY = "ABOUT"  # uppercase, to differ from its sibling, named after the model


type RawManifest = dict[str, Any]


def _migrate_to_heads(manifest: RawManifest, _: Path) -> RawManifest:
    """Format 3 has an aggregator for each head of an ensemble, and format 2 has only one head."""
    if "voting" not in manifest:
        return manifest
    voting = manifest["voting"]
    aggregators = {modality: [aggregator] for modality, aggregator in voting["tallies"].items()}
    return manifest | {"voting": voting | {"tallies": aggregators}}


# `MIGRATIONS[n]` converts a manifest of format n, of any kind of model, to format n + 1. It also
# gets the model's directory, which it may read but not write: exports can be read-only.
MIGRATIONS: dict[int, Callable[[RawManifest, Path], RawManifest]] = {2: _migrate_to_heads}


def migrate_manifest(manifest: RawManifest, model_directory: Path) -> RawManifest:
    """Convert `manifest` to `FORMAT_VERSION` in memory, one format at a time."""
    version = manifest.get("format_version")
    while isinstance(version, int) and version in MIGRATIONS:
        manifest = MIGRATIONS[version](manifest, model_directory)
        version += 1
    if version != FORMAT_VERSION:
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        raise CrisisflowError(
            f"{model_directory} holds a model of format {version}, and this crisisflow reads "
            f"formats {min(MIGRATIONS, default=FORMAT_VERSION)} to {FORMAT_VERSION}. "
            f"{'Upgrade crisisflow' if is_newer else 'Train it again'}"
        )
    return manifest | {"format_version": version}


def is_distilled(model_directory: Path) -> bool:
    return bool(read_json(model_directory / MANIFEST_FILE).get("kind") == "triage")


class BaseManifest(BaseModel):
    format_version: int = FORMAT_VERSION
    clean: CleaningConfig
    languages: Languages

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        manifest = read_json(model_directory / MANIFEST_FILE)
        if reason := manifest.get("skipped"):
            raise CrisisflowError(f"{model_directory} holds no model, because {reason}")
        return cls.model_validate(migrate_manifest(manifest, model_directory))

    def save(self, model_directory: Path) -> None:
        write_json(model_directory / MANIFEST_FILE, self.model_dump(mode="json"))
