"""The layout of a workspace. Every constant is relative to the workspace root."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from crisisflow.errors import CrisisflowError
from crisisflow.files import hash_values, write_json

PARAMS_FILE = Path("params.yaml")
PIPELINE_FILE = Path("dvc.yaml")
MUST_CATCH_FILE = Path("must_catch.csv")
GITIGNORE = Path(".gitignore")
CHECKPOINT_LOCK = Path("checkpoints.lock")
RAW_DIRECTORY = Path("data/raw")
SNAPSHOTS = Path("data/snapshots")
BACKUPS = Path(".backups")

# Caches, Optuna studies, checkpoints and locks. Everything in it can be recomputed.
STATE_DIRECTORY = Path(".crisisflow")
CACHE_DIRECTORY = STATE_DIRECTORY / "cache"
LOCKS = STATE_DIRECTORY / "locks"
RUN_LOCK = LOCKS / "run.lock"
STAGE_LOCK = LOCKS / "stage.lock"
UPGRADE_LOCK = LOCKS / "upgrade.lock"
# Two processes that create MLflow's SQLite store concurrently both fail.
REGISTRY_LOCK = LOCKS / "registry.lock"

# The outputs of the stages that all models share.
STAGE_CONFIG_DIRECTORY = Path("build/settings")
POSTS_FILE = Path("build/posts.parquet")
CLEAN_POSTS_FILE = Path("build/clean.parquet")
VALIDATION_DIRECTORY = Path("reports/validation")
CLEANING_DIRECTORY = Path("reports/cleaning")
COMPARISON_DIRECTORY = Path("reports/comparison")

# Copies of a run's inputs, because the originals may be edited before the run is logged.
PARAMS_SNAPSHOT = STAGE_CONFIG_DIRECTORY / "params.yaml"
MUST_CATCH_SNAPSHOT = STAGE_CONFIG_DIRECTORY / "must_catch.json"
CHECKPOINT_LOCK_SNAPSHOT = STAGE_CONFIG_DIRECTORY / CHECKPOINT_LOCK
SOURCES_SNAPSHOT = VALIDATION_DIRECTORY / "sources.json"

# File names in the directory of an ONNX network.
NETWORK_FILE = "network.onnx"
TOKENIZER_FILE = "tokenizer.json"


@dataclass(frozen=True)
class ModelPaths:
    """The paths of the model `name`, relative to the workspace root."""

    name: str

    def get_build_path(self, path: str) -> Path:
        """Return the path of an intermediate file. `path` starts with the stage that writes it."""
        return Path("build/models", self.name, path)

    @property
    def members_file(self) -> Path:
        """The members' configs, with the hyperparameters that the search selected."""
        return self.get_build_path("tune/members.json")

    @property
    def model_directory(self) -> Path:
        return Path("models", self.name)

    @property
    def scores_file(self) -> Path:
        """The model's comparison rows. All models share the directory, which `compare` reads."""
        return Path("build/scores", f"{self.name}.json")

    @property
    def report_directory(self) -> Path:
        return Path("reports", self.name)

    @property
    def metrics_file(self) -> Path:
        return self.report_directory / "metrics.json"

    @property
    def predictions_file(self) -> Path:
        return self.report_directory / "predictions.parquet"


def find_workspace() -> Path:
    """Return the root of the workspace that contains the current directory."""
    current_directory = Path.cwd()
    for directory in (current_directory, *current_directory.parents):
        if all((directory / name).exists() for name in (PARAMS_FILE, PIPELINE_FILE, ".dvc")):
            return directory
    raise CrisisflowError(
        f"{current_directory} is not in a workspace. Create one with `crisisflow init DIR`"
    )


def validate_source_present(root: Path, name: str) -> None:
    """Raise if DVC tracks the source `name` but its directory is absent."""
    source_directory = RAW_DIRECTORY / name
    pointer_file = RAW_DIRECTORY / f"{name}.dvc"
    if (root / pointer_file).exists() and not (root / source_directory).is_dir():
        raise CrisisflowError(
            f"{source_directory} was added but is missing. Restore it with `dvc pull` or "
            f"`dvc checkout`, or untrack it with `dvc remove {pointer_file}`"
        )


def list_sources(root: Path) -> list[str]:
    """List the sources that DVC tracks. Raise if there is none, or one is missing or untracked."""
    names = sorted(path.stem for path in (root / RAW_DIRECTORY).glob("*.dvc"))
    for name in names:
        validate_source_present(root, name)
    for path in (root / RAW_DIRECTORY).glob("[!.]*"):
        if path.name.removesuffix(".dvc") not in names:
            raise CrisisflowError(
                f"{RAW_DIRECTORY / path.name} is not under DVC. "
                f"Add it with `crisisflow data add`, or move it out of {RAW_DIRECTORY}"
            )
    if not names:
        raise CrisisflowError(
            "there is no data yet. Add some with `crisisflow data add` or `crisisflow data fetch`"
        )
    return names


def get_lock_owner_id(lock_path: Path) -> str:
    """Return a stable id for the holders of `lock_path`. A copied workspace gets another id."""
    token_path = lock_path.with_suffix(".token")
    if not token_path.exists():
        write_json(token_path, secrets.token_hex(8))
    return hash_values(token_path.read_text(encoding="utf-8"), str(lock_path.resolve()))[:12]
