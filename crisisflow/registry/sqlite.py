"""Access a workspace's `mlflow.db` without MLflow, which takes 2 s to import.

MLflow's tables are not a public API, so tests compare the results with those of MLflow's client.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from crisisflow.environment import MLFLOW_URI_VARIABLE
from crisisflow.errors import CrisisflowError
from crisisflow.paths import find_workspace

EXPERIMENT_NAME = "crisisflow"
DATABASE_FILE = "mlflow.db"
BUSY_TIMEOUT_SECONDS = 30
_ARTIFACT_DIRECTORY = "mlruns"
_IS_ACTIVE = "lifecycle_stage = 'active'"
# By table, the columns that `SqliteRegistryReader` queries.
_REQUIRED_COLUMNS = {
    "experiments": {"name", "artifact_location"},
    "registered_models": {"name"},
    "registered_model_aliases": {"name", "alias", "version"},
    "model_versions": {"name", "version", "current_stage", "storage_location"},
    "model_version_tags": {"name", "version", "key", "value"},
    "runs": {"run_uuid", "lifecycle_stage", "status"},
    "tags": {"run_uuid", "key", "value"},
}
# By table, the column in which MLflow stores absolute artifact URIs.
_ARTIFACT_URI_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


class UnsupportedDatabaseError(CrisisflowError):
    """`SqliteRegistryReader` cannot read the database, but MLflow's client may be able to."""


def get_server_uri() -> str | None:
    return os.environ.get(MLFLOW_URI_VARIABLE) or None


def has_registry(root: Path) -> bool:
    return bool(get_server_uri()) or (root / DATABASE_FILE).exists()


def find_registry_root(workspace: str | Path | None) -> Path:
    """Return the root of `workspace`, or of the current workspace. Raise if it has no database."""
    root = Path(workspace or find_workspace()).resolve()
    if not (root / DATABASE_FILE).exists():
        raise CrisisflowError(f"no model is registered in {root}. Train with `crisisflow run`")
    return root


def get_artifact_root_uri(root: Path) -> str:
    return (root.resolve() / _ARTIFACT_DIRECTORY).as_uri()


def rebase_artifact_uri(uri: str, stored_root_uri: str | None, root: Path) -> str:
    """Map `uri` from `stored_root_uri`, the workspace's former location, to the same in `root`."""
    if stored_root_uri and uri.startswith(stored_root_uri):
        return get_artifact_root_uri(root) + uri.removeprefix(stored_root_uri)
    return uri


def relocate_artifacts(root: Path) -> None:
    """Rewrite the stored artifact URIs if the workspace was moved or copied to `root`.

    Only writers call this. Otherwise MLflow would log new artifacts to the former location.
    """
    new_uri = get_artifact_root_uri(root)
    with _connect_database(root, mode="rw") as connection:
        old_uri = _read_artifact_root_uri(connection)
        if old_uri in (None, new_uri):
            return
        for table, column in _ARTIFACT_URI_COLUMNS.items():
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old_uri, "new": new_uri},
            )


def prepare_idle_registry(root: Path) -> SqliteRegistryReader | None:
    """Relocate the registry of `root` and return a reader, or None if MLflow's client is needed.

    It is needed for a server, a missing or incomplete database, and a run that was left RUNNING.
    The caller holds the registry lock.
    """
    if get_server_uri():
        return None
    try:
        reader = SqliteRegistryReader(root)
        relocate_artifacts(root)
        return None if reader.has_running_run() else reader
    except CrisisflowError:
        return None


class SqliteRegistryReader:
    """A read-only view of the registry. The paths of a moved workspace are rebased in memory."""

    def __init__(self, workspace: str | Path | None) -> None:
        self.root = find_registry_root(workspace)
        self._validate_schema()

    def list_model_names(self) -> list[str]:
        return [name for (name,) in self._fetch_rows("SELECT name FROM registered_models")]

    def list_version_numbers(self, name: str) -> list[int]:
        # MLflow keeps the row of a deleted version.
        query = (
            "SELECT version FROM model_versions "
            "WHERE name = ? AND current_stage != 'Deleted_Internal'"
        )
        return [int(version) for (version,) in self._fetch_rows(query, name)]

    def get_aliases(self, name: str) -> dict[str, str]:
        query = "SELECT alias, version FROM registered_model_aliases WHERE name = ?"
        return {alias: str(version) for alias, version in self._fetch_rows(query, name)}

    def get_tags(self, name: str, version: str) -> dict[str, str]:
        """Return the tags of `version`, or an empty dict if it is not registered."""
        if int(version) not in self.list_version_numbers(name):
            return {}
        query = "SELECT key, value FROM model_version_tags WHERE name = ? AND version = ?"
        return dict(self._fetch_rows(query, name, version))

    def has_running_run(self) -> bool:
        return bool(
            self._fetch_rows(f"SELECT 1 FROM runs WHERE {_IS_ACTIVE} AND status = 'RUNNING'")
        )

    def has_finished_run(self, tag: str, value: str) -> bool:
        query = (
            "SELECT 1 FROM runs JOIN tags USING (run_uuid) "
            f"WHERE {_IS_ACTIVE} AND status = 'FINISHED' AND key = ? AND value = ?"
        )
        return bool(self._fetch_rows(query, tag, value))

    def download_model(self, name: str, version: str) -> Path:
        """Return the directory of the MLflow model. It is local, so nothing is copied."""
        query = "SELECT storage_location FROM model_versions WHERE name = ? AND version = ?"
        with _connect_database(self.root, mode="ro") as connection:
            # One snapshot for both queries, since a writer may relocate between them.
            connection.execute("BEGIN")
            (stored_uri,) = connection.execute(query, (name, version)).fetchone()
            uri = rebase_artifact_uri(stored_uri, _read_artifact_root_uri(connection), self.root)
        return Path(url2pathname(urlparse(uri).path))

    def _validate_schema(self) -> None:
        for table, required_columns in _REQUIRED_COLUMNS.items():
            rows = self._fetch_rows("SELECT name FROM pragma_table_info(?)", table)
            missing_columns = required_columns - {column for (column,) in rows}
            if missing_columns:
                raise UnsupportedDatabaseError(
                    f"the registry {self.root / DATABASE_FILE} has an unknown schema: "
                    f"table {table} lacks {', '.join(sorted(missing_columns))}"
                )

    def _fetch_rows(self, query: str, *parameters: str) -> list[Any]:
        with _connect_database(self.root, mode="ro") as connection:
            return connection.execute(query, parameters).fetchall()


def _read_artifact_root_uri(connection: sqlite3.Connection) -> str | None:
    query = "SELECT artifact_location FROM experiments WHERE name = ?"
    row = connection.execute(query, [EXPERIMENT_NAME]).fetchone()
    return row[0] if row else None


@contextmanager
def _connect_database(root: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Open the database in SQLite's `mode`, "ro" or "rw", and commit on success."""
    path = root.resolve() / DATABASE_FILE
    uri = f"{path.as_uri()}?mode={mode}"
    try:
        connection = sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, uri=True)
        with closing(connection), connection:
            yield connection
    except sqlite3.Error as error:
        message = f"the registry {path} cannot be {'read' if mode == 'ro' else 'updated'}: {error}"
        # A killed writer leaves a hot journal, which a read-only connection cannot roll back.
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY_ROLLBACK:
            raise UnsupportedDatabaseError(message) from error
        raise CrisisflowError(message) from error
