"""Scoring the files that arrive in an inbox directory."""

import os

import pandas as pd
import pytest
from support import run_command, write_file

from crisisflow.registry.resolution import resolve_model
from crisisflow.serving.inbox import Inbox, InboxScorer


@pytest.fixture
def score_inbox(workspace, tmp_path, monkeypatch):
    """Score the pending files in `tmp_path`, and return their scoring records by file name."""
    monkeypatch.setattr("crisisflow.serving.inbox.SETTLE_SECONDS", 0)
    reference = resolve_model("relevance", workspace)
    scorer = InboxScorer(reference, reference.load())
    inbox = Inbox(tmp_path, tmp_path / "scored")

    def score_pending_files():
        records = (inbox.score_file(path, scorer) for path in inbox.list_pending_files())
        return {record.file: record for record in records if record}

    return score_pending_files


def read_test_texts(root, is_unseen_event):
    posts = pd.read_parquet(root / "build/models/relevance/mask/test.parquet")
    return posts.loc[posts["unseen"] == is_unseen_event, ["text"]]


def test_each_file_is_scored_once(score_inbox, tmp_path):
    feed_path = write_file(tmp_path / "feed.csv", "text\nFlood on Mill Lane\n")
    for ignored_name in (".hidden.csv", "more.csv.part", "photo.JPG"):
        write_file(tmp_path / ignored_name, "text\nFlood\n")
    write_file(tmp_path / "bad.csv", "a,b\n1,2\n")
    write_file(tmp_path / "empty.csv", "text\n")
    write_file(tmp_path / "notes.doc", "text\nFlood\n")
    records = score_inbox()
    assert set(records) == {"feed.csv", "empty.csv", "bad.csv", "notes.doc"}
    assert {name for name, record in records.items() if record.error} == {"bad.csv", "notes.doc"}
    assert "too few distinct posts" in str(records["feed.csv"])

    (tmp_path / "scored" / records["feed.csv"].output).unlink()  # a consumer may delete it
    write_file(feed_path, feed_path.read_bytes())
    assert score_inbox() == {}
    write_file(feed_path, "text\nFlood on Mill Lane\nNice lunch\n")
    assert score_inbox()["feed.csv"].rows == 2


def test_undecodable_and_long_file_names_are_scored(score_inbox, tmp_path):
    for name in ("caf\udce9.csv", "n" * 244 + ".csv"):
        write_file(tmp_path / name, "text\nFlood\n")
    assert [record.rows for record in score_inbox().values()] == [1, 1]


def test_drift_is_detected_only_for_an_unseen_event(score_inbox, workspace, tmp_path):
    seen = read_test_texts(workspace, is_unseen_event=False)
    unseen = read_test_texts(workspace, is_unseen_event=True)
    seen.to_csv(tmp_path / "seen.csv")
    pd.concat([seen, *[unseen[:1]] * 200]).to_csv(tmp_path / "retweeted.csv")
    unseen.to_parquet(tmp_path / "unseen.parquet")
    records = score_inbox()
    assert str(records["seen.csv"].drift) == str(records["retweeted.csv"].drift) == "no drift"
    assert "denholm" in records["unseen.parquet"].drift.new_words


@pytest.mark.usefixtures("shared_prefect_server")
def test_flow_sends_drift_and_failure_alerts(workspace_copy, tmp_path, webhook_messages):
    inbox_directory = tmp_path / "inbox"
    write_file(inbox_directory / "<bad>.csv", "a,b\n1,2\n")
    read_test_texts(workspace_copy, is_unseen_event=True).to_csv(inbox_directory / "unseen.csv")
    for path in inbox_directory.iterdir():
        os.utime(path, (0, 0))  # the inbox skips a file that was modified moments ago
    command = "crisisflow", "inbox", inbox_directory, "--model", "relevance"
    result = run_command(workspace_copy, *command, exit_code=1)
    assert "<bad>.csv was not scored" in result.stderr
    assert [message["event"] for message in webhook_messages] == ["drift", "failure"]
    assert "&lt;bad&gt;.csv" in webhook_messages[1]["text"]
    assert len([*inbox_directory.glob("scored/unseen.*.csv")]) == 1
