"""Fit a model's masker, then mask and normalize its posts."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import pandas as pd

from crisisflow.config.stages import MaskStage
from crisisflow.data.multi_task import find_shared_rows
from crisisflow.data.posts_table import MASK_COLUMNS
from crisisflow.data.protocols import ADAPT, TEST, TRAIN, VOTE
from crisisflow.errors import CorruptCacheError
from crisisflow.files import hash_files, hash_values, list_files, read_json, write_atomically
from crisisflow.inference.manifest import MASKER_DIRECTORY
from crisisflow.models.taggers import load_tagger
from crisisflow.paths import CACHE_DIRECTORY
from crisisflow.text.normalization import normalize_text
from crisisflow.training.masking import apply_masker, fit_masker
from tasks._context import Stage

_ROLES = [TRAIN, ADAPT, VOTE, TEST]
_SHARED_FILE = "shared.parquet"


def run(stage: Stage) -> None:
    config = stage.load_config(MaskStage)
    paths = stage.paths
    posts = pd.read_parquet(
        paths.get_build_path("split/posts.parquet"), filters=[("role", "in", _ROLES)]
    )
    masker_directory = paths.model_directory / MASKER_DIRECTORY
    shared = pd.read_parquet(paths.get_build_path(f"split/{_SHARED_FILE}"))
    if shared.empty:
        posts = _normalize(
            fit_masker(posts, config.mask, masker_directory, CACHE_DIRECTORY), config
        )
    else:
        shared = _mask_shared_table(stage, config, shared, masker_directory)
        posts = _mask_like_group(posts, config, shared, masker_directory)
    shared.to_parquet(paths.get_build_path(f"mask/{_SHARED_FILE}"), index=False)
    # One file per role, so that the training stages never load a test post.
    for role in _ROLES:
        output_path = paths.get_build_path(f"mask/{role}.parquet")
        posts[posts["role"] == role].to_parquet(output_path, index=False)


def _normalize(posts: pd.DataFrame, config: MaskStage) -> pd.DataFrame:
    if not any(dict(config.normalise).values()):
        return posts
    texts = posts.filter(MASK_COLUMNS).map(
        lambda text: normalize_text(text, config.normalise), na_action="ignore"
    )
    return posts.assign(**texts.astype("str"))


def _mask_shared_table(
    stage: Stage, config: MaskStage, shared: pd.DataFrame, masker_directory: Path
) -> pd.DataFrame:
    """Save the group's masker, and return the masked table. Its first model caches both."""
    input_path = stage.paths.get_build_path(f"split/{_SHARED_FILE}")
    key = hash_values(hash_files([input_path], input_path.parent), read_json(stage.config_file))
    archive_path = CACHE_DIRECTORY / "masks" / f"{key}.zip"
    if not archive_path.exists():
        with TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            masked = fit_masker(shared, config.mask, directory / MASKER_DIRECTORY, CACHE_DIRECTORY)
            _normalize(masked, config).to_parquet(directory / _SHARED_FILE)
            with write_atomically(archive_path) as path, ZipFile(path, "w") as archive:
                for file in list_files(directory):
                    archive.write(file, file.relative_to(directory))
    with TemporaryDirectory() as temporary_directory:
        try:
            with ZipFile(archive_path) as archive:
                archive.extractall(temporary_directory)
        except BadZipFile as error:
            raise CorruptCacheError(archive_path) from error
        directory = Path(temporary_directory)
        shutil.copytree(directory / MASKER_DIRECTORY, masker_directory, dirs_exist_ok=True)
        return pd.read_parquet(directory / _SHARED_FILE)


def _mask_like_group(
    posts: pd.DataFrame, config: MaskStage, shared: pd.DataFrame, masker_directory: Path
) -> pd.DataFrame:
    """Give the training posts their texts in `shared`, and apply the masker to the others."""
    train = posts[posts["role"] == TRAIN]
    texts = shared[list(MASK_COLUMNS)].iloc[find_shared_rows(train, shared)]
    held_out = apply_masker(posts.drop(train.index), load_tagger(masker_directory))
    return pd.concat([train.join(texts.set_axis(train.index)), _normalize(held_out, config)])
