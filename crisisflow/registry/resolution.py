"""Resolve a reference such as `NAME@ALIAS`, or a directory, to a model version."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from crisisflow.errors import CrisisflowError, format_suggestion, translate_errors
from crisisflow.files import read_json
from crisisflow.inference.loading import ORIGIN_FILE, ModelReference
from crisisflow.inference.manifest import MANIFEST_FILE
from crisisflow.registry.sqlite import (
    SqliteRegistryReader,
    UnsupportedDatabaseError,
    find_registry_root,
    get_server_uri,
)

if TYPE_CHECKING:
    from crisisflow.registry.client import MlflowRegistry

CHAMPION = "champion"
CHALLENGER = "challenger"


@translate_errors()
def resolve_model(model: str | Path, workspace: str | Path | None = None) -> ModelReference:
    """Resolve `model` to a registered version or an exported directory.

    A bare name refers to a directory only if no model of that name is registered.
    """
    directory = Path(model)
    is_bare_name = isinstance(model, str) and model == directory.name and model != ".."
    if is_bare_name:
        try:
            return ModelReference(*resolve_version(str(model), workspace))
        except CrisisflowError:
            if not (directory / MANIFEST_FILE).is_file():
                raise
    if not (directory / MANIFEST_FILE).is_file():
        raise CrisisflowError(f"{directory} is not a model directory: it has no {MANIFEST_FILE}")
    origin = read_json(directory / ORIGIN_FILE) if (directory / ORIGIN_FILE).exists() else {}
    name = origin.get("name", directory.resolve().name)
    return ModelReference(name, origin.get("version"), lambda: directory, is_exported=True)


def resolve_models(models: Iterable[str]) -> dict[str, ModelReference]:
    """Resolve each distinct one of `models`, keyed by a name that does not change with an alias.

    The name is the reference as given, or a directory's last component if that is unambiguous.
    """
    references = {model: resolve_model(model) for model in dict.fromkeys(models)}
    short_names = [Path(model).name or model for model in references]
    return {
        short_name if short_names.count(short_name) == 1 else model: reference
        for short_name, (model, reference) in zip(short_names, references.items(), strict=True)
    }


def resolve_version(
    reference: str, workspace: str | Path | None
) -> tuple[str, str, Callable[[], Path]]:
    """Resolve `NAME` (the champion), `NAME@ALIAS`, `NAME@latest` or `NAME@VERSION`.

    Return the name, the version, and a function that returns the saved model's directory. A
    download from a server is deleted once that function and all its results are unreferenced.
    """
    registry = open_registry(workspace)
    name, _, selector = reference.partition("@")
    model_names = registry.list_model_names()
    if not model_names:
        raise CrisisflowError("no model is registered yet. Train with `crisisflow run`")
    if name not in model_names:
        raise CrisisflowError(
            f"no model '{name}' is registered. {format_suggestion(name, model_names)}"
        )
    version = _select_version(registry, name, selector or CHAMPION)

    @cache
    @translate_errors()
    def get_model_directory() -> Path:
        # MLflow keeps the name of the logged directory, which is the model's name.
        return registry.download_model(name, version) / "artifacts" / name

    return name, version, get_model_directory


def open_registry(workspace: str | Path | None) -> SqliteRegistryReader | MlflowRegistry:
    """Open the registry for reading, and import MLflow only if SQLite alone cannot read it."""
    root = Path()
    if not get_server_uri():
        try:
            return SqliteRegistryReader(workspace)
        except UnsupportedDatabaseError:
            root = find_registry_root(workspace)

    from crisisflow.registry.client import MlflowRegistry

    return MlflowRegistry(root, read_only=True)


def _select_version(
    registry: SqliteRegistryReader | MlflowRegistry, name: str, selector: str
) -> str:
    version_numbers = registry.list_version_numbers(name)
    versions = {version: version for version in map(str, version_numbers)}
    versions |= registry.get_aliases(name)
    if version_numbers:
        versions["latest"] = str(max(version_numbers))
    if selector in versions:
        return versions[selector]
    if selector == CHAMPION and CHALLENGER in versions:
        raise CrisisflowError(
            f"'{name}' has no champion yet. Use {name}@{CHALLENGER}, or `crisisflow promote`"
        )
    raise CrisisflowError(
        f"'{name}' has no version '{selector}'. {format_suggestion(selector, versions)}"
    )
