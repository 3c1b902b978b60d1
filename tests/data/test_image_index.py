"""Image selection, image labels and near-duplicate images in a model's split."""

import shutil

import pytest
from PIL import Image, ImageEnhance
from support import (
    SAMPLE_DIRECTORY,
    SMALL_BACKBONE,
    clean_posts,
    load_default_params,
    read_posts,
    split_model_posts,
    write_file,
)

from crisisflow.config.stages import SplitStage
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.selection import LABELS_DISAGREE, InsufficientDataError
from crisisflow.io.images import ImageStore


@pytest.fixture
def posts(sample_posts):
    return sample_posts[sample_posts["source"] == "crisismmd"].reset_index(drop=True)


def replace_images(posts, images_by_index):
    photos = [images_by_index.get(index, images) for index, images in enumerate(posts["photos"])]
    return posts.assign(photos=photos)


def test_each_image_is_a_row_with_its_label(posts):
    rows = split_model_posts(posts, "damage")
    labels = {
        image["path"]: image.get("label_damage") for images in posts["photos"] for image in images
    }
    assert {images[0]["path"]: label for images, label in rows[["photos", "label"]].to_numpy()} == {
        path: label for path, label in labels.items() if label
    }
    assert rows["id"].duplicated().any()
    assert rows.groupby("id")["fold"].nunique().max() == 1


def test_images_of_one_post_keep_their_different_labels(posts):
    mild_images = [posts["photos"][index][0] | {"label_damage": "mild"} for index in (1, 2)]
    rows = split_model_posts(
        replace_images(
            posts, {0: [*mild_images, posts["photos"][4][0] | {"label_damage": "severe"}]}
        ),
        "damage",
    )
    assert list(rows["train_label"][:3]) == ["mild", "mild", "severe"]


def test_official_damage_split_is_by_image_and_not_by_post(posts, tmp_path):
    damage_paths = [
        [
            image["path"].partition("CrisisMMD_v2.0/")[2]
            for image in images
            if "label_damage" in image
        ]
        for images in posts["photos"]
    ]
    paths_by_split = {
        "train": [path for paths in damage_paths for path in paths[:1]],
        "test": [path for paths in damage_paths for path in paths[1:]],
    }
    directory = shutil.copytree(SAMPLE_DIRECTORY / "crisismmd", tmp_path / "crisismmd")
    for split, paths in paths_by_split.items():
        lines = [f"{path}\tsevere_damage" for path in paths]
        content = "\n".join(["image\tlabel", *lines])
        write_file(directory / f"task_damage_text_img_{split}.tsv", content)
    posts = clean_posts(read_posts(tmp_path, "crisismmd"))
    rows = split_model_posts(posts, "damage", "models.damage.split={protocol: official, folds: 2}")
    paths = rows["photos"].map(lambda images: images[0]["path"].partition("CrisisMMD_v2.0/")[2])
    assert paths.groupby(rows["role"]).agg(list).to_dict() == paths_by_split


def test_agreed_labels_exclude_disagreement_and_keep_post_with_missing_image(posts):
    agreeing_image = posts["photos"][0][0]
    images_by_index = {
        0: [agreeing_image | {"label_informative": "not_informative"}],
        3: [agreeing_image | {"path": "x"}],
    }
    rows = split_model_posts(replace_images(posts, images_by_index), "informative")
    assert (rows["role"][0], rows["role"][3], rows["photos"][3]) == (LABELS_DISAGREE, "train", [])


def test_near_duplicate_images_share_group_and_fold(posts, tmp_path):
    original = Image.open(posts["photos"][0][0]["path"])
    ImageEnhance.Brightness(original.resize((400, 300))).enhance(0.9).save(tmp_path / "copy.webp")
    duplicate = posts["photos"][40][0] | {"path": (tmp_path / "copy.webp").as_posix()}
    before, after = (
        split_model_posts(table, "informative")
        for table in (posts, replace_images(posts, {40: [duplicate]}))
    )
    assert before["group"][0] != before["group"][40]
    assert after.loc[[0, 40], ["group", "fold"]].nunique().tolist() == [1, 1]


def test_crop_joins_group_of_its_original_but_not_its_image_group(posts, tmp_path):
    original = Image.open(posts["photos"][0][0]["path"])
    width, height = original.size
    original.crop((0.2 * width, 0.15 * height, width, 0.95 * height)).save(tmp_path / "crop.jpg")
    posts = replace_images(posts, {9: [{"path": (tmp_path / "crop.jpg").as_posix()}]})[:10]
    values = {"checkpoint": SMALL_BACKBONE, "size": 96, "runtime": "torch"}
    backbone = load_default_params().architectures["photo"].apply_hyperparameters(values).backbone
    by_hash, by_embedding = (
        ImageIndex(ImageStore(None), 256, config, tmp_path).attach_images(posts)
        for config in (None, backbone)
    )
    assert by_embedding["group"][0] == by_embedding["group"][9]
    assert by_embedding["group"].nunique() == by_hash["group"].nunique() - 1
    assert by_embedding["image_group"].equals(by_hash["image_group"])


def test_text_model_has_no_image_backbone():
    assert SplitStage.from_params(load_default_params(), "need").image_backbone is None


def test_post_without_text_trains_only_a_model_that_reads_images(posts):
    posts.loc[0, "clean"] = ""
    assert split_model_posts(posts, "informative")["role"][0] == "train"
    assert split_model_posts(posts, "need", "split.folds=2")["role"][0] == "no text"


def test_image_model_without_readable_images_raises_insufficient_data(posts):
    missing_images = {
        index: [images[0] | {"path": f"{index}.jpg"}]
        for index, images in enumerate(posts["photos"])
    }
    with pytest.raises(InsufficientDataError, match="no photo"):
        split_model_posts(replace_images(posts, missing_images), "damage")
