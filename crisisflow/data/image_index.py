"""Find which images of a model's posts are readable, and which are near-duplicates."""

from pathlib import Path

import numpy as np
import pandas as pd
from imagehash import phash
from PIL import Image

from crisisflow.config.architectures import ImageBackboneConfig
from crisisflow.console import create_progress_bar, log
from crisisflow.data.deduplication import find_component_minimum, link_equal_keys
from crisisflow.io.images import MISSING_IMAGE_REASON, ImageError, ImageStore
from crisisflow.types import Array

_MAX_HAMMING_DISTANCE = 10  # between the 64-bit perceptual hashes of near-duplicates
_PAIR_BATCH_SIZE = 2**22


class ImageIndex:
    """Hashes images at `image_size` pixels. `errors` maps each unreadable path to the reason.

    With a `backbone`, it finds crops too. The model's members reuse the embeddings, from
    `cache_directory`.
    """

    def __init__(
        self,
        store: ImageStore,
        image_size: int,
        backbone: ImageBackboneConfig | None = None,
        cache_directory: Path | None = None,
    ) -> None:
        self.errors: dict[str, str] = {}
        self._store = store
        self._image_size = image_size
        self._backbone = backbone
        self._cache_directory = cache_directory
        self._digests: dict[str, str] = {}
        self._perceptual_hashes: dict[str, int] = {}

    def attach_images(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Drop the unreadable images of `posts`, and merge groups that have near-duplicate images.

        Adds the column `image_group`, which is equal where the first images are near-duplicates.
        A crop does not count there, as it can have another label than its original.
        """
        all_paths = posts["photos"].explode().dropna().map(lambda record: record["path"])
        self._hash_images(list(all_paths.unique()))
        paths = all_paths[all_paths.isin(self._digests)]
        perceptual_hashes = np.array([self._perceptual_hashes[path] for path in paths], np.uint64)
        image_groups = pd.Series(_group_perceptual_hashes(perceptual_hashes), paths.index)
        # Each image links its post's group to that of the first post with a near-duplicate of it.
        group_indices, groups = pd.factorize(posts["group"])
        nodes = pd.Series(group_indices, posts.index)[paths.index]
        edges = link_equal_keys(nodes, image_groups.to_numpy())
        crop_edges = nodes.to_numpy()[self._link_crops(paths, image_groups.to_numpy())]
        edges = np.hstack([edges, crop_edges])
        merged_groups = find_component_minimum(pd.Series(groups), edges).to_numpy()
        return posts.assign(
            photos=[self._select_readable_images(records) for records in posts["photos"]],
            group=merged_groups[group_indices],
            image_group=image_groups.groupby(level=0).first(),
        )

    def count_images(self) -> dict[str, int]:
        missing_count = sum(reason == MISSING_IMAGE_REASON for reason in self.errors.values())
        return {
            "read": len(self._digests),
            "absent": missing_count,
            "unreadable": len(self.errors) - missing_count,
        }

    def _link_crops(self, paths: pd.Series, image_groups: Array) -> Array:
        """Return the edges between the positional indices of `paths` that are crops."""
        if self._backbone is None or paths.empty:
            return np.zeros((2, 0), int)
        from crisisflow.data.crop_matching import link_crops
        from crisisflow.models.neural.image_backbone import ImageBackbone

        images = [self._store.get_image(Path(path), self._digests[path]) for path in paths]
        backbone = ImageBackbone.from_checkpoint(self._backbone)
        embeddings = backbone.compute_embeddings(images, self._cache_directory)
        return link_crops(images, embeddings, image_groups, self._image_size, self._cache_directory)

    def _select_readable_images(self, records: list[dict[str, str]]) -> list[dict[str, str]]:
        paths = (record["path"] for record in records)
        return [
            {"path": path, "digest": self._digests[path]} for path in paths if path in self._digests
        ]

    def _hash_images(self, paths: list[str]) -> None:
        with create_progress_bar("images", len(paths), "image") as progress_bar:
            for path, image in self._store.read_images(map(Path, paths), self._image_size):
                key = path.as_posix()
                if isinstance(image, ImageError):
                    self.errors[key] = image.reason
                else:
                    perceptual_hash = phash(Image.fromarray(image.load_pixels(self._image_size)))
                    self._perceptual_hashes[key] = int(str(perceptual_hash), 16)
                    self._digests[key] = image.content_hash
                progress_bar.update()
        if paths:
            counts = (f"{count:,} {status}" for status, count in self.count_images().items())
            log.info("images: %s", "; ".join(counts))


def _group_perceptual_hashes(hashes: Array) -> Array:
    """Return, for each of `hashes`, the id of its connected component of near-duplicates."""
    unique_hashes, inverse_indices = np.unique(hashes, return_inverse=True)
    batch_size = _PAIR_BATCH_SIZE // max(1, len(unique_hashes)) + 1
    pairs = [np.zeros((0, 2), int)]
    for start in range(0, len(unique_hashes), batch_size):
        batch = unique_hashes[start : start + batch_size]
        distances = np.bitwise_count(batch[:, None] ^ unique_hashes[start:])
        pairs.append(np.argwhere(distances <= _MAX_HAMMING_DISTANCE) + start)
    indices = pd.Series(range(len(unique_hashes)))
    component_ids = find_component_minimum(indices, np.concatenate(pairs).T)
    return np.asarray(component_ids)[inverse_indices]
