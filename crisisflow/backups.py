"""Create the directories that hold copies of files from before an upgrade."""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

from crisisflow.files import create_ignored_directory
from crisisflow.paths import BACKUPS


def create_backup_directory(root: Path) -> Path:
    """Return a new, empty directory under `BACKUPS`, whose name starts with the UTC time."""
    # Also stops DVC from collecting the stages of a dvc.yaml that was backed up.
    create_ignored_directory(root / BACKUPS)
    prefix = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
    return Path(mkdtemp(prefix=prefix, dir=root / BACKUPS))
