"""`MlflowRegistry` and the champion alias on a workspace's SQLite registry."""

import sqlite3
from contextlib import closing

import pytest

from crisisflow.errors import CrisisflowError
from crisisflow.registry import aliases
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.resolution import resolve_model
from crisisflow.registry.sqlite import SqliteRegistryReader
from crisisflow.registry.tracking import close_interrupted_runs


def add_versions(registry, count):
    source = registry.download_model("relevance", "1").as_uri()
    for _ in range(count):
        registry.client.create_model_version("relevance", source)


def read_registry_state(registry):
    return (
        registry.list_model_names(),
        registry.list_version_numbers("relevance"),
        registry.get_aliases("relevance"),
        registry.download_model("relevance", "1"),
    )


def test_copied_workspace_loads_its_own_model_files(workspace_copy):
    assert resolve_model("relevance", workspace_copy).get_directory().is_relative_to(workspace_copy)


def test_sqlite_reader_matches_the_mlflow_client(workspace_copy):
    registry = MlflowRegistry(workspace_copy)
    add_versions(registry, 1)
    registry.client.set_registered_model_alias("relevance", "challenger", "2")
    reader = SqliteRegistryReader(workspace_copy)
    assert read_registry_state(reader) == read_registry_state(registry)
    registry.client.delete_model_version("relevance", "2")
    assert read_registry_state(reader) == read_registry_state(registry)


def test_more_than_1000_models_are_listed(workspace_copy):
    with closing(sqlite3.connect(workspace_copy / "mlflow.db")) as database, database:
        rows = [(f"model{index}",) for index in range(1001)]
        database.executemany("INSERT INTO registered_models (name) VALUES (?)", rows)
    names = MlflowRegistry(workspace_copy).list_model_names()
    assert len(set(names)) == 1002
    assert "relevance" in names


def test_versions_and_runs_are_paged(workspace_copy, monkeypatch):
    monkeypatch.setattr("crisisflow.registry.client._PAGE_SIZE", 2)
    registry = MlflowRegistry(workspace_copy)
    add_versions(registry, 4)
    assert registry.list_version_numbers("relevance") == [1, 2, 3, 4, 5]
    for _ in range(5):
        registry.client.create_run(registry.experiment_id)
    close_interrupted_runs(registry)
    assert len(registry.search_runs("status = 'KILLED'")) == 5


def test_rollbacks_do_not_cycle(workspace_copy):
    registry = MlflowRegistry(workspace_copy)
    add_versions(registry, 2)
    for version in "232":
        aliases.promote_version(registry, "relevance", version, "Ana", "Checked")
    for expected in "31":
        aliases.roll_back_champion(registry, "relevance", "Ana", "False alarms")
        assert registry.get_aliases("relevance") == {"champion": expected}
    with pytest.raises(CrisisflowError, match="no earlier champion"):
        aliases.roll_back_champion(registry, "relevance", "Ana", "False alarms")
