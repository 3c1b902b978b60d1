"""Upgrade the schema of a workspace's `mlflow.db` to that of the installed MLflow."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow.store import db_migrations

from crisisflow.backups import create_backup_directory
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.paths import REGISTRY_LOCK
from crisisflow.registry.sqlite import BUSY_TIMEOUT_SECONDS, DATABASE_FILE


def upgrade_schema(root: Path) -> None:
    """Back up and migrate the database in `root` if its schema is older. Raise if it is newer."""
    database = root / DATABASE_FILE
    try:
        if not _is_outdated(database):
            return
        with ExitStack() as stack:
            # filelock raises RuntimeError if this thread holds the lock, as `register` does.
            with suppress(RuntimeError):
                stack.enter_context(FileLock(root / REGISTRY_LOCK))
            if _is_outdated(database):
                _migrate_database(database, create_backup_directory(root) / DATABASE_FILE)
    except sqlite3.Error as error:
        raise CrisisflowError(f"the registry {database} cannot be read: {error}") from error


def _is_outdated(database: Path) -> bool:
    revision = _read_revision(database)
    if revision is None:  # MLflow creates the tables
        return False
    known_revisions = _list_revisions()
    if revision not in known_revisions:
        raise CrisisflowError(
            f"{database} has schema revision {revision}, which is newer than the installed MLflow "
            f"{version('mlflow')} supports. Upgrade crisisflow and MLflow"
        )
    return revision != known_revisions[0]


@cache
def _list_revisions() -> list[str]:
    """Return the Alembic revisions of the installed MLflow, newest first."""
    scripts = ScriptDirectory(db_migrations.__path__[0])
    return [script.revision for script in scripts.walk_revisions()]


def _read_revision(database: Path) -> str | None:
    if not database.exists():
        return None
    with _open_database(database) as connection:
        if not connection.execute("PRAGMA table_info(alembic_version)").fetchall():
            return None
        row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    return row[0] if row else None


def _migrate_database(database: Path, backup: Path) -> None:
    """Migrate a copy and write it back in one transaction: MLflow's migrations are not atomic."""
    _copy_database(database, backup)
    with TemporaryDirectory(dir=backup.parent) as directory:
        working_copy = shutil.copyfile(backup, Path(directory, DATABASE_FILE))
        database_uri = f"sqlite:///{DATABASE_FILE}"
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", database_uri]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        if result.returncode:
            raise CrisisflowError(
                f"`mlflow db upgrade` failed on a copy of {database}, which is unchanged: "
                + "; ".join(result.stderr.strip().splitlines()[-3:])
            )
        _copy_database(working_copy, database)
    log.info(
        "Upgraded %s for MLflow %s. The backup is %s.", DATABASE_FILE, version("mlflow"), backup
    )


def _copy_database(source: Path, destination: Path) -> None:
    with _open_database(source) as reader, _open_database(destination) as writer:
        reader.backup(writer)


def _open_database(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS))
