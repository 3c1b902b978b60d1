"""Select a model's posts, and give each a role and a fold."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from filelock import FileLock

from crisisflow.cache import SqliteCache
from crisisflow.config.stages import SplitStage
from crisisflow.console import log
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.multi_task import build_shared_table
from crisisflow.data.splitting import describe_split, split_group
from crisisflow.files import hash_files, hash_values, write_json
from crisisflow.io.images import ImageStore
from crisisflow.paths import CACHE_DIRECTORY, CLEAN_POSTS_FILE, LOCKS
from tasks._context import Stage
from tasks._split_notices import SPLIT_NOTICES_FILE

_SHARED_TABLE = "shared.parquet"


def run(stage: Stage) -> None:
    config = stage.load_config(SplitStage)
    outputs = _load_group_outputs(stage, config) if config.group else dict(_compute_outputs(config))
    record = json.loads(outputs[f"{config.name}/record.json"])
    for message in record["messages"]:
        log.info("%s", message)
    if "skipped" in record:
        log.info("%s is skipped: %s", stage.model_name, record["skipped"])
        stage.skip(record["skipped"])
        return
    get_path = stage.paths.get_build_path
    get_path("split/posts.parquet").write_bytes(outputs[f"{config.name}/posts.parquet"])
    get_path("split/shared.parquet").write_bytes(outputs[_SHARED_TABLE])
    for path, value in record["files"].items():
        write_json(get_path(path), value)

    counts = record["files"]["split/counts.json"]
    if multi_task := counts.get("multi_task"):
        model_names = ", ".join(multi_task["models"])
        log.info("%s share an encoder, on %s posts", model_names, f"{multi_task['posts']:,}")
    log.info("sources: %s", ", ".join(counts["sources"]))
    log.info("posts: %s", "; ".join(f"{count:,} {role}" for role, count in counts["roles"].items()))


def _load_group_outputs(stage: Stage, config: SplitStage) -> SqliteCache:
    """Return the outputs of the model's group, which the first of its stages computes."""
    key = hash_values(
        stage.get_code_hash(),
        [model.model_dump(mode="json") for model in config.group],
        hash_files([CLEAN_POSTS_FILE], Path()),
    )
    with FileLock(LOCKS / "split.lock"):
        cache = SqliteCache(CACHE_DIRECTORY / "splits" / f"{key}.sqlite")
        if cache.find_missing([f"{config.name}/record.json"]):
            outputs = dict(_compute_outputs(config))
            cache.put(list(outputs), outputs.values())
    return cache


def _compute_outputs(config: SplitStage) -> Iterator[tuple[str, bytes]]:
    """Yield the shared table, and each model's posts and its record of messages and JSON files."""
    image_index = ImageIndex(
        ImageStore(CACHE_DIRECTORY), config.photo_side, config.image_backbone, CACHE_DIRECTORY
    )
    group = split_group(pd.read_parquet(CLEAN_POSTS_FILE), config.group or [config], image_index)
    for name, reason in group.skip_reasons.items():
        record: dict[str, object] = {"messages": group.messages[name], "skipped": reason}
        yield f"{name}/record.json", json.dumps(record).encode()
    if not group.splits:
        return

    splits = list(group.splits.values())
    shared = splits[0].posts.head(0)
    shared_counts = {}
    if len(splits) > 1:
        shared = build_shared_table([(split.target, split.posts) for split in splits])
        shared_counts["multi_task"] = {"models": list(group.splits), "posts": len(shared)}
    if "photos" in config.reads:
        shared_counts["photos"] = dict(image_index.count_images())
    yield _SHARED_TABLE, shared.to_parquet()
    for name, split in group.splits.items():
        files = {
            "split/unread_photos.json": image_index.errors,
            "split/classes.json": split.classes,
            "split/targets.json": [asdict(other.target) for other in splits],
            "split/counts.json": describe_split(split.posts) | shared_counts,
            SPLIT_NOTICES_FILE: split.notices,
        }
        yield f"{name}/posts.parquet", split.posts.to_parquet()
        record = {"messages": group.messages[name], "files": files}
        yield f"{name}/record.json", json.dumps(record).encode()
