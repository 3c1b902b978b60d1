"""`crisisflow check-gpu`. Its steps run on whichever device the machine has."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import load_default_params
from typer.testing import CliRunner

from crisisflow import CrisisflowError
from crisisflow.cli import app
from crisisflow.training import gpu_check

CONFIGS = gpu_check.select_configs(load_default_params().architectures)
LSTM_CONFIG = CONFIGS["LSTM"].apply_hyperparameters({"batch_size": 16})


def test_command_fails_without_gpu(monkeypatch):
    monkeypatch.setattr(gpu_check, "is_gpu", lambda: False)
    with pytest.raises(CrisisflowError, match="no usable GPU"):
        CliRunner().invoke(app, ["check-gpu"], catch_exceptions=False)


def test_saved_networks_match_a_cpu_process(tmp_path):
    image_config = CONFIGS["ResNet-18"].apply_hyperparameters({"size": 32, "frozen_share": 1})
    configs = {"text": LSTM_CONFIG, "image": image_config}
    output = "\n".join(gpu_check.check_networks(configs, tmp_path, 1000))
    assert re.findall(r"(\w+): trained 5 folds .*\n\1: scored", output) == ["text", "image"]


def test_untrained_network_fails(tmp_path):
    config = LSTM_CONFIG.apply_hyperparameters({"learning_rate": 1e-9, "epochs": 1})
    with pytest.raises(CrisisflowError, match="LSTM: the out-of-fold balanced accuracy is"):
        list(gpu_check.check_networks({"LSTM": config}, tmp_path, 100))


def test_scores_that_differ_from_the_cpu_fail(tmp_path, monkeypatch):
    score_posts, offsets = gpu_check._score_posts, [0.1, 0]
    monkeypatch.setattr(gpu_check, "_MIN_ACCURACY", 0)
    monkeypatch.setattr(gpu_check, "create_worker_pool", lambda _: ThreadPoolExecutor())
    monkeypatch.setattr(
        gpu_check, "_score_posts", lambda *args: (score_posts(*args)[0] + offsets.pop(), 1)
    )
    with pytest.raises(CrisisflowError, match="LSTM: probabilities differ from the CPU's by"):
        list(gpu_check.check_networks({"LSTM": LSTM_CONFIG}, tmp_path, 100))
