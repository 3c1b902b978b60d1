"""Upgrade a workspace that an earlier crisisflow created. Every run starts with this."""

import shutil
from pathlib import Path

from filelock import FileLock

from crisisflow.backups import create_backup_directory
from crisisflow.config.defaults import fill_defaults
from crisisflow.config.loading import dump_raw_config, read_raw_config
from crisisflow.config.pipeline import (
    get_supported_version,
    merge_pipeline,
    validate_workspace_version,
)
from crisisflow.config.teacher_dependencies import update_teacher_dependencies
from crisisflow.console import log
from crisisflow.paths import GITIGNORE, PARAMS_FILE, PIPELINE_FILE, UPGRADE_LOCK
from crisisflow.registry.sources import list_registered_source_hashes
from crisisflow.workspace.gitignore import untrack_post_files, update_gitignore
from crisisflow.workspace.snapshots import save_snapshots


def upgrade_workspace(root: Path) -> bool:
    """Bring `dvc.yaml` in `root` up to date with this release and with the configured teachers.

    Return whether it changed. Raise if a newer release wrote it.
    """
    with FileLock(root / UPGRADE_LOCK):
        is_upgraded = _upgrade_version(root)
        has_new_teachers = update_teacher_dependencies(root)
    if has_new_teachers and not is_upgraded:
        log.info("Updated %s for the teachers in %s.", PIPELINE_FILE, PARAMS_FILE)
    return is_upgraded or has_new_teachers


def _upgrade_version(root: Path) -> bool:
    """Upgrade the workspace in `root` if it is older, and return whether it was.

    Each step is idempotent and the version is written last, so an interrupted upgrade reruns.
    """
    old_version = validate_workspace_version(root)
    old_params = read_raw_config(root / PARAMS_FILE)
    if old_version == get_supported_version():
        if "distilled" not in old_params:  # DVC reads this key, and has no default for it
            old_params["distilled"] = {}
            dump_raw_config(root / PARAMS_FILE, old_params)
        return False
    pipeline = merge_pipeline(root / PIPELINE_FILE)
    new_params = fill_defaults(old_params)
    # Opening the registry also upgrades mlflow.db.
    save_snapshots(root, list_registered_source_hashes(root))

    backup_directory = create_backup_directory(root)
    for name in (PIPELINE_FILE, PARAMS_FILE, GITIGNORE):
        if (root / name).exists():
            shutil.copy2(root / name, backup_directory)
    update_gitignore(root)
    untrack_post_files(root)
    if new_params != old_params:
        dump_raw_config(root / PARAMS_FILE, new_params)
    dump_raw_config(root / PIPELINE_FILE, pipeline)
    log.info(
        "Upgraded the workspace from version %d to %d. The previous files are in %s.",
        old_version,
        get_supported_version(),
        backup_directory,
    )
    return True
