"""An `mlflow.db` whose schema is older or newer than that of the installed MLflow."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command
from filelock import FileLock
from mlflow.store.db.utils import _get_alembic_config
from workspaces import run_cli

from crisisflow import CrisisflowError
from crisisflow.paths import BACKUPS, REGISTRY_LOCK
from crisisflow.registry.client import MlflowRegistry


def execute_sql(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def read_revision(database):
    return execute_sql(database, "SELECT version_num FROM alembic_version")


@pytest.fixture
def old_database(root):
    command.downgrade(_get_alembic_config(f"sqlite:///{root / 'mlflow.db'}"), "-3")
    return root / "mlflow.db"


def test_command_backs_up_and_upgrades_an_older_schema(root, old_database):
    old_revision = read_revision(old_database)
    result = run_cli(root, "history", "relevance")
    assert "to version 1" in result.stdout
    (backup,) = (root / BACKUPS).glob("*/mlflow.db")
    assert read_revision(backup) == old_revision != read_revision(old_database)
    assert MlflowRegistry(root).list_version_numbers("relevance") == [1, 2]
    assert len([*(root / BACKUPS).glob("*/mlflow.db")]) == 1


def test_upgrade_works_while_the_caller_holds_the_registry_lock(root, old_database, monkeypatch):
    monkeypatch.chdir(root)
    with FileLock(REGISTRY_LOCK):
        assert MlflowRegistry(root).list_version_numbers("triage") == [1, 2]


def test_failed_migration_leaves_the_database_unchanged(root):
    database = root / "mlflow.db"
    execute_sql(database, "UPDATE alembic_version SET version_num = '451aebb31d03'")  # the first
    content = database.read_bytes()
    with pytest.raises(CrisisflowError, match=r"mlflow db upgrade.* failed"):
        MlflowRegistry(root)
    assert database.read_bytes() == content


def test_newer_schema_is_rejected(root):
    execute_sql(root / "mlflow.db", "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    with pytest.raises(CrisisflowError, match=r"ffffffffffff, which is newer .* Upgrade"):
        MlflowRegistry(root)
