"""Read the notices that the `split` stage wrote, without importing pandas."""

from pathlib import Path

from crisisflow.files import read_json
from crisisflow.paths import ModelPaths

SPLIT_NOTICES_FILE = "split_notices.json"


def read_split_notices(root: Path, model_name: str) -> list[str]:
    """Return a line for each `split` setting that had no effect on a trained model."""
    path = root / ModelPaths(model_name).get_build_path(SPLIT_NOTICES_FILE)
    return list(read_json(path)) if path.exists() else []
