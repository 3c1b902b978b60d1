"""Access the registry through MLflow's client: a workspace's SQLite file, or a tracking server."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Experiment, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from crisisflow.environment import MLFLOW_URI_VARIABLE
from crisisflow.errors import CrisisflowError, TransientError, to_user_error
from crisisflow.errors.redaction import redact_secrets
from crisisflow.paths import REGISTRY_LOCK, get_lock_owner_id
from crisisflow.registry.downloads import DownloadPath
from crisisflow.registry.migration import upgrade_schema
from crisisflow.registry.sqlite import (
    DATABASE_FILE,
    EXPERIMENT_NAME,
    find_registry_root,
    get_artifact_root_uri,
    get_server_uri,
    rebase_artifact_uri,
    relocate_artifacts,
)

# Without this tag, MLflow's UI opens on the views for language-model traces.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_PAGE_SIZE = 1000  # the maximum of `search_registered_models`
_URL_ESCAPES = str.maketrans({"%": "%25", "?": "%3F"})  # SQLAlchemy parses both as URL syntax


class MlflowRegistry:
    """The registry at MLFLOW_TRACKING_URI or, if that is not set, the one in `workspace`.

    Opening it creates the experiment and relocates a moved workspace, unless `read_only` is set.
    An outdated SQLite schema is migrated in either case, since MLflow refuses to open one.
    """

    def __init__(self, workspace: str | Path, *, read_only: bool = False) -> None:
        self._root = Path(workspace).resolve()
        self.server = get_server_uri()
        database_path = (self._root / DATABASE_FILE).as_posix()
        self.uri = self.server or f"sqlite:///{database_path.translate(_URL_ESCAPES)}"
        _validate_http_uri(self.uri)
        if not self.server:
            upgrade_schema(self._root)
        self.client = MlflowClient(self.uri, self.uri)
        try:
            experiment = self.client.get_experiment_by_name(EXPERIMENT_NAME)
        except MlflowException as error:
            raise self._translate_error(error) from None
        if not read_only:
            self.experiment_id = self._prepare_experiment(experiment)
            if not self.server:
                relocate_artifacts(self._root)

    @classmethod
    def open_existing(cls, *, read_only: bool = False) -> Self:
        """Open the current workspace's registry. Raise instead of creating a database."""
        return cls(Path() if get_server_uri() else find_registry_root(None), read_only=read_only)

    @property
    def owner_id(self) -> str:
        """The identifier that distinguishes this workspace's runs on a shared server."""
        return get_lock_owner_id(self._root / REGISTRY_LOCK)

    def add_version(
        self, name: str, run_id: str, model_id: str, tags: dict[str, str]
    ) -> ModelVersion:
        if name not in self.list_model_names():
            self.client.create_registered_model(name)
        source = f"models:/{model_id}"
        return self.client.create_model_version(name, source, run_id, tags, model_id=model_id)

    def list_model_names(self) -> list[str]:
        return [model.name for model in _fetch_all_pages(self.client.search_registered_models)]

    def list_versions(self, name: str) -> list[ModelVersion]:
        """Return the versions, oldest first. `name` goes into a filter, so it must be valid."""
        versions = _fetch_all_pages(partial(self.client.search_model_versions, f"name = '{name}'"))
        return sorted(versions, key=lambda model_version: int(model_version.version))

    def list_version_numbers(self, name: str) -> list[int]:
        return [int(model_version.version) for model_version in self.list_versions(name)]

    def get_aliases(self, name: str) -> dict[str, str]:
        aliases = self.client.get_registered_model(name).aliases
        return {alias: str(version) for alias, version in aliases.items()}

    def get_tags(self, name: str, version: str) -> dict[str, str]:
        """Return the tags of `version`, or an empty dict if it is not registered."""
        for model_version in self.list_versions(name):
            if str(model_version.version) == version:
                return dict(model_version.tags)
        return {}

    def search_runs(self, query: str) -> list[Run]:
        return _fetch_all_pages(partial(self.client.search_runs, [self.experiment_id], query))

    def download_model(self, name: str, version: str) -> Path:
        """Return the directory of the MLflow model.

        From a server, the result is a `DownloadPath`, which determines the files' lifetime.
        """
        uri = self.client.get_model_version_download_uri(name, version)
        download = partial(download_artifacts, tracking_uri=self.uri, registry_uri=self.uri)
        if not self.server:
            experiment = self.client.get_experiment_by_name(EXPERIMENT_NAME)
            stored_root_uri = experiment.artifact_location if experiment else None
            return Path(download(rebase_artifact_uri(uri, stored_root_uri, self._root)))
        directory = DownloadPath.create_directory()
        try:
            return directory.with_segments(download(uri, dst_path=str(directory)))
        except BaseException:
            shutil.rmtree(directory)  # the traceback would keep `directory` referenced
            raise

    def _prepare_experiment(self, experiment: Experiment | None) -> str:
        """Create or restore the experiment if necessary, and return its id."""
        if not experiment:
            artifact_uri = None if self.server else get_artifact_root_uri(self._root)
            return self.client.create_experiment(EXPERIMENT_NAME, artifact_uri, _EXPERIMENT_TAGS)
        if experiment.lifecycle_stage == "deleted":  # its name cannot be reused
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _translate_error(self, error: MlflowException) -> CrisisflowError:
        redacted_uri = redact_secrets(self.uri)
        user_error = to_user_error(error)
        if isinstance(user_error, TransientError):
            return TransientError(f"MLflow at {redacted_uri} does not answer")
        return CrisisflowError(
            f"MLflow at {redacted_uri} rejected the request: {user_error or error.error_code}"
        )


def _validate_http_uri(uri: str) -> None:
    """Reject a password with an unescaped delimiter, part of which would be parsed as the host."""
    if uri.startswith(("http://", "https://")) and re.match(r"\w+://[^/?#]*[/?#].*@", uri):
        raise CrisisflowError(
            f"{MLFLOW_URI_VARIABLE} has `/`, `?` or `#` before `@`. "
            "Percent-encode them in the password, as %2F, %3F and %23"
        )


def _fetch_all_pages[T](search: Callable[..., PagedList[T]]) -> list[T]:
    page = search(max_results=_PAGE_SIZE)
    results = list(page)
    while page.token:
        page = search(max_results=_PAGE_SIZE, page_token=page.token)
        results += page
    return results
