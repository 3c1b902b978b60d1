"""Create a workspace with the parameters and data that a registered version was trained on."""

from contextlib import suppress
from pathlib import Path

from dvc.config import Config
from ruamel.yaml import YAML

from crisisflow.config.defaults import fill_defaults
from crisisflow.config.loading import merge_configs, read_raw_config, write_raw_config
from crisisflow.errors import CrisisflowError
from crisisflow.paths import PARAMS_FILE, RAW_DIRECTORY, SNAPSHOTS
from crisisflow.vcs import run_dvc
from crisisflow.workspace.create import create_workspace
from crisisflow.workspace.provenance import SourcePointers
from crisisflow.workspace.snapshots import list_snapshot_stores


def restore_workspace(
    root: Path, original_root: Path, params_path: Path, sources: SourcePointers
) -> None:
    """Create the workspace `root` from `params_path` and `sources`.

    The data comes from the snapshots or DVC cache of `original_root`, or else from its remote.
    """
    create_workspace(root)
    raw_config = fill_defaults(read_raw_config(params_path))
    # The must-catch list affects only promotion, and the new workspace does not have its file.
    for section in (raw_config, *raw_config["models"].values()):
        section["promotion"] = merge_configs(section.get("promotion", {}), {"must_catch": None})
    write_raw_config(root / PARAMS_FILE, raw_config)
    (root / RAW_DIRECTORY).mkdir(parents=True)
    for name, pointer in sources.items():
        YAML().dump({"outs": [pointer]}, root / RAW_DIRECTORY / f"{name}.dvc")
    _copy_remotes(original_root, root)
    pointer_files = [str(RAW_DIRECTORY / f"{name}.dvc") for name in sources]
    for store in [*list_snapshot_stores(original_root), run_dvc(original_root, "cache", "dir")]:
        run_dvc(root, "remote", "add", "--local", "--force", "restored-from", str(store))
        with suppress(CrisisflowError):
            run_dvc(root, "pull", "--remote", "restored-from", *pointer_files)
            return
    try:
        run_dvc(root, "pull", *pointer_files)
    except CrisisflowError as error:
        raise CrisisflowError(
            f"this version's data is not in {SNAPSHOTS}, in DVC's cache or in its remote: {error}"
        ) from None


def _copy_remotes(original_root: Path, root: Path) -> None:
    """Copy the remotes through DVC's API, which rebases their config-relative paths."""
    original_config = Config(str(original_root / ".dvc"), validate=False)
    with Config(str(root / ".dvc")).edit("local") as local_config:
        local_config["remote"] = original_config.get("remote", {})
        local_config["core"] = original_config.get("core", {})
