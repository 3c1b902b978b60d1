"""Reading and relocating the SQLite registry of a moved workspace."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import crisisflow
from crisisflow.files import hash_files, list_files
from crisisflow.registry import sqlite
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.resolution import open_registry, resolve_model

RELEASE_DIRECTORY = Path(__file__).parents[1] / "upgrades/releases/2468683"


@pytest.fixture
def root(tmp_path):
    """A workspace that was recorded at another path. Its new path needs escaping in a URI."""
    for name in ("workspace", "mlruns"):
        shutil.unpack_archive(RELEASE_DIRECTORY / f"{name}.tar.xz", tmp_path)
    return (tmp_path / "workspace").rename(tmp_path / "moved 50%?")


def connect_database(root):
    return closing(sqlite3.connect(root / "mlflow.db", autocommit=True))


def read_artifact_uris(root):
    query = "SELECT storage_location FROM model_versions UNION SELECT artifact_uri FROM runs"
    with connect_database(root) as connection:
        return [uri for (uri,) in connection.execute(query)]


def test_load_writes_nothing_to_read_only_moved_workspace(root):
    assert not any(uri.startswith(root.as_uri()) for uri in read_artifact_uris(root))
    original_digest = hash_files(list_files(root), root)
    with connect_database(root) as connection:
        # The superuser ignores file modes, but not this lock, which blocks all other writers.
        connection.execute("BEGIN IMMEDIATE")
        (root / "mlflow.db").chmod(0o444)
        root.chmod(0o555)
        try:
            predictions = crisisflow.load("need", root).predict(["We need water"])
        finally:
            root.chmod(0o755)
    assert predictions["need"].notna().all()
    assert hash_files(list_files(root), root) == original_digest


def test_unknown_schema_falls_back_to_mlflow_client_without_relocating(root, monkeypatch):
    expected_directory = resolve_model("need", root).get_directory()
    original_uris = read_artifact_uris(root)
    monkeypatch.setitem(sqlite._REQUIRED_COLUMNS, "model_versions", {"removed_column"})
    assert isinstance(open_registry(root), MlflowRegistry)
    assert resolve_model("need", root).get_directory() == expected_directory
    assert read_artifact_uris(root) == original_uris


def test_unknown_schema_of_newer_mlflow_raises_upgrade_error(root):
    with connect_database(root) as connection:
        connection.execute("ALTER TABLE registered_model_aliases RENAME TO aliases")
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    with pytest.raises(crisisflow.CrisisflowError, match="Upgrade crisisflow and MLflow"):
        crisisflow.load("need", root)


def test_resolve_model_recovers_from_hot_journal(root, tmp_path):
    crashed_root = tmp_path / "crashed"
    with connect_database(root) as connection:
        connection.execute("PRAGMA cache_size = 1")  # spills uncommitted pages to the file
        connection.execute("BEGIN")
        connection.execute("DELETE FROM registered_model_aliases")
        connection.execute("CREATE TABLE padding AS SELECT zeroblob(1000000)")
        shutil.copytree(root, crashed_root)
    assert (crashed_root / "mlflow.db-journal").exists()
    assert resolve_model("need", crashed_root).version == resolve_model("need", root).version


@pytest.mark.parametrize("open_writer", [MlflowRegistry, sqlite.prepare_idle_registry])
def test_writer_relocates_artifact_uris(root, open_writer):
    expected_directory = resolve_model("need", root).get_directory()
    open_writer(root)
    assert all(uri.startswith(f"{root.as_uri()}/mlruns/") for uri in read_artifact_uris(root))
    assert resolve_model("need", root).get_directory() == expected_directory
