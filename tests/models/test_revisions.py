import pytest
from support import SMALL_BACKBONE, SMALL_ENCODER, load_default_params, write_file
from transformers import AutoModel

from crisisflow import CrisisflowError
from crisisflow.config.pinning import list_checkpoints, replace_checkpoints
from crisisflow.files import read_json, write_json
from crisisflow.models.neural.checkpoints import load_checkpoint
from crisisflow.models.neural.image_backbone import ImageBackbone
from crisisflow.revisions import CheckpointLock, split_revision


def test_hub_checkpoint_keeps_its_recorded_commit(tmp_path):
    path = tmp_path / "checkpoints.lock"
    reference = CheckpointLock(path).pin_checkpoint(SMALL_ENCODER)
    assert split_revision(reference) == (SMALL_ENCODER, read_json(path)[SMALL_ENCODER])
    assert load_checkpoint(reference, AutoModel)[0].config.num_hidden_layers == 6

    write_json(path, {SMALL_ENCODER: "a" * 40})
    assert CheckpointLock(path).pin_checkpoint(SMALL_ENCODER) == f"{SMALL_ENCODER}@{'a' * 40}"


def test_timm_backbone_loads_its_pinned_commit(tmp_path):
    lock = CheckpointLock(tmp_path / "checkpoints.lock")
    values = {"checkpoint": lock.pin_checkpoint(SMALL_BACKBONE, True), "size": 32}
    config = load_default_params().architectures["photo"].apply_hyperparameters(values)
    backbone = ImageBackbone.from_checkpoint(config.backbone)
    expected = f"timm/{SMALL_BACKBONE}@{lock.pins[SMALL_BACKBONE]}"
    assert backbone.network.pretrained_cfg["hf_hub_id"] == expected


def test_directory_reference_changes_with_its_weights(tmp_path):
    weights_path = write_file(tmp_path / "my@encoder/model.safetensors", "before")
    lock = CheckpointLock(tmp_path / "checkpoints.lock")
    name = str(weights_path.parent)
    reference = lock.pin_checkpoint(name)
    assert split_revision(reference) == (name, None)

    write_file(weights_path, "after!")
    assert lock.pin_checkpoint(name) != reference
    assert not lock.pins
    with pytest.raises(CrisisflowError, match="changed during this run"):
        split_revision(reference)


def test_every_loaded_checkpoint_is_replaced():
    params = load_default_params(
        "architectures.encoder.space={checkpoint: [one, two]}", "models.need.members=[tfidf]"
    )
    checkpoints = dict(list_checkpoints(params))
    assert sum(checkpoints.values()) == 2
    pinned = {name: f"{name}@pin" for name in checkpoints}
    pinned_params = replace_checkpoints(params.model_dump(mode="json"), pinned)
    encoder = pinned_params["models"]["relevance"]["architectures"]["encoder"]
    assert encoder["space"]["checkpoint"] == ["one@pin", "two@pin"]
    for reference in (
        encoder["checkpoint"],
        pinned_params["models"]["damage"]["architectures"]["photo"]["checkpoint"],
        pinned_params["models"]["need"]["mask"]["ner_model"],
        pinned_params["distilled"]["triage"]["student"]["checkpoint"],
    ):
        assert reference.endswith("@pin")
