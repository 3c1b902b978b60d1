"""Create a workspace from the bundled templates."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from crisisflow.config.defaults import TEMPLATE_DIRECTORY
from crisisflow.config.loading import (
    RawConfig,
    apply_assignments,
    apply_recipe,
    read_raw_config,
    write_raw_config,
)
from crisisflow.config.teacher_dependencies import update_teacher_dependencies
from crisisflow.console import log
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.paths import GITIGNORE, MUST_CATCH_FILE, PARAMS_FILE, PIPELINE_FILE
from crisisflow.vcs import run_dvc, run_git
from crisisflow.workspace.gitignore import update_gitignore

_INITIAL_COMMIT_PATHS = (
    PARAMS_FILE,
    PIPELINE_FILE,
    MUST_CATCH_FILE,
    GITIGNORE,
    ".dvc",
    ".dvcignore",
)
_FALLBACK_IDENTITY = ("-c", "user.name=crisisflow", "-c", "user.email=crisisflow@localhost")


def create_workspace(
    root: Path, recipe: str | None = None, assignments: Sequence[str] = ()
) -> None:
    """Create a workspace in `root`, whose parameters are the template's, with the overrides."""
    validate_no_workspace(root)
    raw_config = read_raw_config(TEMPLATE_DIRECTORY / PARAMS_FILE)
    if recipe:
        raw_config = apply_recipe(raw_config, read_recipe(recipe))
    write_raw_config(root / PARAMS_FILE, apply_assignments(raw_config, assignments))
    initialize_repository(root)


def validate_no_workspace(root: Path) -> None:
    for name in (PARAMS_FILE, PIPELINE_FILE):
        if (root / name).exists():
            raise CrisisflowError(f"{root / name} already exists")


def initialize_repository(root: Path) -> None:
    """Set up git and DVC around the `params.yaml` in `root`. Commit only to a new repository."""
    shutil.copyfile(TEMPLATE_DIRECTORY / PIPELINE_FILE, root / PIPELINE_FILE)
    update_teacher_dependencies(root)
    if not (root / MUST_CATCH_FILE).exists():
        shutil.copyfile(TEMPLATE_DIRECTORY / MUST_CATCH_FILE, root / MUST_CATCH_FILE)
    update_gitignore(root)

    is_new_repository = not (root / ".git").exists()
    if is_new_repository:
        run_git(root, "init")
    else:
        log.info("To keep posts out of git, .gitignore is now an allow-list. Review it.")
    if not (root / ".dvc").exists():
        run_dvc(root, "init")
        shutil.copyfile(Path(__file__).with_name("dvc_config"), root / ".dvc/config")
    if is_new_repository:
        _create_initial_commit(root)


def read_recipe(name: str) -> RawConfig:
    """Read the bundled recipe `name` or, if there is none, the YAML file at that path."""
    bundled_paths = {path.stem: path for path in (TEMPLATE_DIRECTORY / "recipes").glob("*.yaml")}
    if name not in bundled_paths and not Path(name).is_file():
        suggestion = format_suggestion(name, bundled_paths)
        raise CrisisflowError(f"there is no recipe '{name}'. {suggestion}")
    return read_raw_config(bundled_paths.get(name, Path(name)))


def _create_initial_commit(root: Path) -> None:
    run_git(root, "add", *map(str, _INITIAL_COMMIT_PATHS))
    identity_keys = ("user.name", "user.email")
    has_identity = all(run_git(root, "config", key, check=False) for key in identity_keys)
    identity_options = () if has_identity else _FALLBACK_IDENTITY
    run_git(root, *identity_options, "commit", "--message", "Create a crisisflow workspace")
