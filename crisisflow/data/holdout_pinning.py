"""List the user's test posts in `params.yaml` before a public corpus is added.

User posts are test posts by default only while a model has no public ones.
"""

from pathlib import Path

import pandas as pd

from crisisflow.config.defaults import list_default_targets
from crisisflow.config.loading import parse_params, read_raw_config, write_raw_config
from crisisflow.console import log
from crisisflow.data.catalog import normalize_event_name
from crisisflow.data.protocols import TEST
from crisisflow.files import read_json
from crisisflow.paths import PARAMS_FILE, ModelPaths


def pin_user_holdout(root: Path) -> None:
    """List the sources and the events of the user test posts of the last run under `split`."""
    if not any(root.glob(str(ModelPaths("*").get_build_path("split/counts.json")))):
        return
    raw_config = read_raw_config(root / PARAMS_FILE)
    params = parse_params(raw_config)
    test_posts = {name: _read_user_test_posts(root, name) for name in params.models}
    public_targets = set(list_default_targets())
    if not any(
        len(test_posts[name]) and public_targets.intersection(model.labels_from or [model.target])
        for name, model in params.models.items()
    ):
        return

    pinned_sources = set()
    for name, model in params.models.items():
        posts = test_posts[name]
        for key, values in (
            ("test_sources", posts["source"]),
            ("test_events", posts.loc[posts["unseen"], "event"]),
        ):
            # The value is written where this model reads it from.
            model_split = raw_config["models"][name].get("split") or {}
            section = model_split if key in model_split else raw_config.setdefault("split", {})
            old_values = section.get(key, getattr(model.split, key))
            old_values = [] if old_values == "auto" else list(old_values)
            if new_values := set(values) - {*old_values, *map(normalize_event_name, old_values)}:
                section[key] = [*old_values, *sorted(new_values)]
                pinned_sources.update(posts["source"])
    if pinned_sources:
        write_raw_config(root / PARAMS_FILE, raw_config)
        log.info(
            "So that the test posts of %s stay test posts, params.yaml now lists them in "
            "split.test_sources and split.test_events.",
            ", ".join(sorted(pinned_sources)),
        )


def _read_user_test_posts(root: Path, model_name: str) -> pd.DataFrame:
    directory = root / ModelPaths(model_name).get_build_path("split")
    columns = ["source", "event", "unseen"]
    counts_path = directory / "counts.json"
    is_complete = counts_path.exists() and (directory / "posts.parquet").exists()
    if not is_complete or "skipped" in read_json(counts_path):
        return pd.DataFrame(columns=columns).astype({"unseen": bool})
    filters = [("own", "==", True), ("role", "==", TEST)]
    return pd.read_parquet(directory / "posts.parquet", columns=columns, filters=filters)
