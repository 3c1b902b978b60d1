"""List the source data that the registered versions were trained on."""

import re
from pathlib import Path

from crisisflow.registry.sqlite import has_registry

_SOURCE_TAG = re.compile(r"data\..+\.md5")


def list_registered_source_hashes(root: Path) -> set[str]:
    """Return DVC's hash of each source of each version in the registry that `root` uses."""
    if not has_registry(root):
        return set()

    from mlflow.exceptions import MlflowException

    from crisisflow.registry.client import MlflowRegistry

    registry = MlflowRegistry(root)
    run_ids = {
        version.run_id
        for name in registry.list_model_names()
        for version in registry.list_versions(name)
    }
    source_hashes: set[str] = set()
    for run_id in filter(None, run_ids):
        try:
            tags = registry.client.get_run(run_id).data.tags
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":  # `mlflow gc` removed the run
                continue
            raise
        source_hashes.update(value for key, value in tags.items() if _SOURCE_TAG.fullmatch(key))
    return source_hashes
