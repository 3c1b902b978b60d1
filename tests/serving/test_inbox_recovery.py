"""Change detection and failure isolation in the inbox."""

import errno
import gzip
import json
import os
import time
from types import SimpleNamespace

import pytest
from support import KeywordModel, load_default_params, write_file

from crisisflow.config.columns import FieldPaths
from crisisflow.errors import TransientError
from crisisflow.evaluation.profile import TargetProfile, TrainingProfile
from crisisflow.serving import inbox as inbox_module
from crisisflow.serving.inbox import Inbox


class FailingModel(KeywordModel):
    """Raises `error` for the text `fail`."""

    def __init__(self, error):
        super().__init__()
        self.error = error

    def _predict_batch(self, rows):
        if any(row.text == "fail" for row in rows):
            raise self.error
        return super()._predict_batch(rows)


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox_module, "SETTLE_SECONDS", 0)
    return Inbox(tmp_path, tmp_path / "scored")


def score_pending_files(inbox, predictor):
    targets = {"relevance": TargetProfile(shares={"disaster": (0, 1)}, lowest_score=0)}
    scorer = SimpleNamespace(
        model_reference=SimpleNamespace(label="keywords"),
        predictor=predictor,
        profile=TrainingProfile(
            clean=load_default_params().clean, word_rates={}, unknown_share=1, targets=targets
        ),
        paths=FieldPaths(),
        encoding="utf-8",
        locate=False,
        alert_urgency=None,
        probabilities=False,
    )
    records = [inbox.score_file(path, scorer) for path in inbox.list_pending_files()]
    return {record.file: record for record in records if record}


def write_failing_and_valid_files(directory):
    os.utime(write_file(directory / "failing.csv", "text\nfail\n"), (1, 1))
    write_file(directory / "valid.csv", "text\nFlood\n")


def test_new_content_with_same_size_and_mtime_is_scored(inbox, tmp_path):
    output_names = set()
    for text in ("Flood", "Lunch"):
        os.utime(write_file(tmp_path / "feed.csv", f"text\n{text}\n"), (1, 1))
        output_names.add(score_pending_files(inbox, KeywordModel())["feed.csv"].output)
        time.sleep(0.02)  # longer than the resolution of ctime
    assert len(output_names) == 2
    (tmp_path / "feed.csv").chmod(0o600)
    assert score_pending_files(inbox, KeywordModel()) == {}


def test_unexpected_exception_is_recorded_once(inbox, tmp_path):
    write_failing_and_valid_files(tmp_path)
    records = score_pending_files(inbox, FailingModel(TypeError("unhashable")))
    assert records["failing.csv"].error == "unexpected TypeError: unhashable"
    assert records["valid.csv"].rows == 1
    assert inbox.list_pending_files() == []


@pytest.mark.parametrize(
    "error", [TransientError("down"), OSError(errno.ENOSPC, "full"), SystemExit()], ids=repr
)
def test_aborted_file_is_retried_after_other_files(error, inbox, tmp_path):
    write_failing_and_valid_files(tmp_path)
    with pytest.raises(type(error)):
        score_pending_files(inbox, FailingModel(error))
    records = score_pending_files(inbox, KeywordModel())
    assert [(name, record.rows) for name, record in records.items()] == [
        ("valid.csv", 1),
        ("failing.csv", 1),
    ]


def test_compressed_file_is_scored_into_its_own_format(inbox, tmp_path):
    write_file(tmp_path / "feed.jsonl.gz", gzip.compress(b'{"text": "Flood"}\n'))
    record = score_pending_files(inbox, KeywordModel())["feed.jsonl.gz"]
    assert json.loads((inbox.outbox / record.output).read_text())["relevance"] == "disaster"
