"""Constants, sample data and process helpers that several test modules share."""

import hashlib
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from crisisflow.cli.training import SAMPLE_DIRECTORY
from crisisflow.config.loading import apply_assignments, parse_params, read_raw_config
from crisisflow.config.stages import SplitStage
from crisisflow.data.corpora import get_corpus
from crisisflow.data.deduplication import group_duplicates, join_translations
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.ingestion import build_posts_table
from crisisflow.data.raw_files import read_corpus
from crisisflow.data.splitting import split_posts
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.io.images import ImageStore
from crisisflow.text.cleaning import clean_text
from crisisflow.vcs import get_stage_environment

__all__ = ["SAMPLE_DIRECTORY"]

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared/data"
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_BACKBONE = "resnet18.a1_in1k"
SAMPLE_IMAGES = sorted(SAMPLE_DIRECTORY.rglob("*.jpg"))


class KeywordModel(Predictor):
    """A stub with known attributions: `flood` adds 0.6 to P(disaster), and `help` adds 0.1."""

    def __init__(self):
        super().__init__({"relevance": ["disaster", "not_disaster"]}, frozenset({"text"}))

    def predict_row_proba(self, rows):
        texts = [row.text.lower() for row in rows]
        positive = np.array(
            [0.2 + 0.6 * ("flood" in text) + 0.1 * ("help" in text) for text in texts]
        )
        return {"relevance": np.c_[positive, 1 - positive]}

    def _predict_batch(self, rows):
        for row, probabilities in zip(rows, self.predict_row_proba(rows)["relevance"], strict=True):
            label = self.classes["relevance"][probabilities.argmax()]
            if row.text:
                yield Prediction(
                    (label,), (probabilities.max(),), probabilities=probabilities.tobytes()
                )
            else:
                yield Prediction((None,), (None,), "no text")


def load_default_params(*assignments):
    return parse_params(apply_assignments(read_raw_config(ROOT / "params.yaml"), assignments))


def read_posts(raw_directory, *source_names, targets=None):
    """Build the posts table of the sources in `raw_directory`, without validation."""
    params = load_default_params()
    targets = targets or params.targets
    multi_label = [target for target in params.multi_label if target in targets]
    tables = []
    for corpus in map(get_corpus, source_names):
        source_directory = raw_directory / corpus.name
        files = read_corpus(corpus, source_directory, targets, multi_label)
        # `data add` would have moved CrisisMMD's images up by one directory.
        image_directory = source_directory / ("" if corpus.is_user_data else "CrisisMMD_v2.0")
        tables.append(build_posts_table(corpus, image_directory, files, targets))
    return pd.concat(tables, ignore_index=True)


def clean_posts(posts):
    """Add the columns of the `clean` stage, and drop the posts that cleaning leaves empty."""
    config = load_default_params().clean
    posts = posts.assign(clean=posts["text"].map(lambda text: clean_text(text, config)))
    posts = posts[posts["clean"] != ""]
    return join_translations(posts.join(group_duplicates(posts["id"], posts["clean"], 0.7)))


def split_model_posts(posts, model_name, *assignments):
    """Return the posts of `model_name`, with their roles and folds."""
    params = load_default_params(*assignments)
    config = SplitStage.from_params(params, model_name)
    return split_posts(posts, config, ImageIndex(ImageStore(None), config.photo_side))[
        model_name
    ].posts


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=180, poll_interval=0.2):
    """Return the first truthy result of `condition()`, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout} seconds"
        time.sleep(poll_interval)
    return result


def build_environment(variables=None):
    """Return the environment of an activated shell, with `variables` set. None unsets one."""
    environment = get_stage_environment() | (variables or {})
    return {name: value for name, value in environment.items() if value is not None}


@contextmanager
def start_process(directory, *command, variables=None, **popen_options):
    """Start `command` in a new process group, and kill it and its descendants on exit."""
    process = psutil.Popen(
        [*map(str, command)],
        cwd=directory,
        env=build_environment(variables),
        start_new_session=True,
        # A shell starts a background job with SIGINT ignored, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **popen_options,
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in process.children(recursive=True):
                child.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_command(directory, *command, exit_code=0, stdin=None, variables=None):
    """Run `command` in a subprocess, and assert `exit_code` and the absence of a traceback."""
    result = subprocess.run(
        [*map(str, command)],
        cwd=directory,
        env=build_environment(variables),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
    )
    assert_exit_code(result, exit_code)
    return result


def assert_exit_code(result, exit_code):
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr


def corrupt_cached_file(root, path):
    """Zero the tensors of the safetensors file `path` in DVC's cache, and check that copy out."""
    content = path.read_bytes()
    object_id = hashlib.md5(content).hexdigest()
    cached_path = root / ".dvc/cache/files/md5" / object_id[:2] / object_id[2:]
    header_size = 8 + int.from_bytes(content[:8], "little")
    cached_path.chmod(0o644)
    cached_path.write_bytes(content[:header_size].ljust(len(content), b"\0"))
    cached_path.chmod(0o444)  # DVC trusts a read-only object
    path.unlink()
    run_command(root, "dvc", "checkout", "--allow-missing")
