"""Sending an inbox's urgent requests to a webhook on loopback."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pandas as pd
import pytest
from scored_feeds import RuleModel
from support import load_default_params

from crisisflow import CrisisflowError
from crisisflow.cli.scheduling import _validate_alert_urgency
from crisisflow.evaluation.profile import PROFILE_FILE, TargetProfile, TrainingProfile
from crisisflow.files import write_json
from crisisflow.serving import request_queue
from crisisflow.serving.inbox import Inbox, InboxScorer
from flows.alerts import send_request_alerts

REQUEST = "We need rescue, three of us are on the roof of our house and it is getting dark!!"


@pytest.fixture
def webhook(monkeypatch):
    """Answer with the next of `statuses`, or 204, and record the `messages` that are accepted."""
    state = SimpleNamespace(messages=[], statuses=[])

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = state.statuses.pop(0) if state.statuses else 204
            if status == 204:
                state.messages.append(json.loads(body))
            self.send_response(status)
            self.send_header("Location", "/login")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CRISISFLOW_WEBHOOK", f"http://127.0.0.1:{server.server_port}")
        yield state
        server.shutdown()


@pytest.fixture
def model_reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("metadata")
    targets = {"relevance": TargetProfile(shares={"disaster": (0, 1)}, lowest_score=0)}
    profile = TrainingProfile(
        clean=load_default_params().clean, word_rates={}, unknown_share=1, targets=targets
    )
    write_json(directory / PROFILE_FILE, profile.model_dump())
    return SimpleNamespace(label="triage@1", get_metadata_directory=lambda: directory)


@pytest.fixture
def run_inbox(tmp_path, monkeypatch, model_reference):
    """Add a file of `texts`, score it with new objects as a restart does, and send the alerts."""
    monkeypatch.setattr("crisisflow.serving.inbox.SETTLE_SECONDS", 0)

    def score_and_send(*texts, alert_urgency=0.7, **columns):
        if texts:
            path = tmp_path / f"{len([*tmp_path.glob('*.csv')])}.csv"
            pd.DataFrame({"text": texts, **columns}).to_csv(path, index=False)
        inbox = Inbox(tmp_path, tmp_path / "scored")
        scorer = InboxScorer(model_reference, RuleModel(), alert_urgency=alert_urgency)
        for path in inbox.list_pending_files():
            assert not inbox.score_file(path, scorer).error
        return send_request_alerts(inbox.request_queue)

    return score_and_send


def list_sent_texts(webhook):
    return [request["text"] for message in webhook.messages for request in message["requests"]]


def test_requests_above_threshold_are_sent_most_urgent_first(run_inbox, webhook):
    run_inbox("need food", REQUEST, "Praying!!!", "I need lunch!!!", "need water!!!")
    assert list_sent_texts(webhook) == ["need water!!!", REQUEST]
    assert webhook.messages[0]["event"] == "requests"
    assert webhook.messages[0]["text"].startswith(
        "Urgency 0.90 · water\n“need water!!!”\n0.csv, line 6\n\n"
    )


def test_nothing_is_queued_without_threshold(run_inbox, webhook):
    run_inbox(REQUEST, alert_urgency=None)
    run_inbox()
    assert webhook.messages == []


def test_repeats_are_sent_once_across_files_unless_they_add_details(run_inbox, webhook):
    run_inbox(REQUEST, f"RT @ana: {REQUEST}")
    run_inbox(f"So sad RT @ana: {REQUEST}", f"{REQUEST} Hurry")
    run_inbox(f"!! {REQUEST[:-15]}…")
    assert list_sent_texts(webhook) == [REQUEST]
    assert webhook.messages[0]["requests"][0]["post_count"] == 2
    for _ in range(2):
        run_inbox(f"{REQUEST} 12 Mill Lane", REQUEST)
    assert list_sent_texts(webhook) == [REQUEST, f"{REQUEST} 12 Mill Lane"]


@pytest.mark.parametrize("status", [302, 429, 500])
def test_failed_delivery_is_retried_without_resending(run_inbox, webhook, status):
    texts = [f"need rescue at house {index}!!" for index in range(12)]
    webhook.statuses = [204, status]
    assert run_inbox(*texts) == 7
    assert run_inbox() == 0
    run_inbox()
    assert list_sent_texts(webhook) == texts


def test_crash_before_file_is_marked_scored_sends_request_once(run_inbox, webhook, monkeypatch):
    def interrupt_run(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Inbox, "_publish_result", interrupt_run)
        run_inbox(REQUEST)
    run_inbox()
    assert list_sent_texts(webhook) == [REQUEST]


def test_message_is_redacted_and_escaped(run_inbox, webhook):
    text = "need rescue!! <!channel> @ana a@b.org 0917 555 0100\n\nUrgency 1.00"
    run_inbox(text, id="+63 917 555 0100")
    (message,) = webhook.messages
    assert "&lt;!channel&gt; @[user] [e-mail] [phone] Urgency 1.00”" in message["text"]
    assert not any(secret in json.dumps(message) for secret in ("@ana", "a@b", "555 0100"))


def test_unsupported_language_is_marked_and_has_no_aid_types(run_inbox, webhook):
    run_inbox("need water ماء!!")
    (request,) = webhook.messages[0]["requests"]
    assert (request["unsupported_language"], request["aid"]) == (True, [])


def test_surplus_cells_do_not_hide_an_unsupported_language(run_inbox, webhook, tmp_path):
    rows = [
        "1,need ماء!!!,extra",
        "2,need food!!,extra",
        *(f"{index},ok" for index in range(3, 50)),
    ]
    (tmp_path / "feed.csv").write_text("\n".join(["id,text", *rows]), encoding="utf-8")
    run_inbox()
    requests = webhook.messages[0]["requests"]
    assert [request["unsupported_language"] for request in requests] == [True, False]
    (output_path,) = tmp_path.glob("scored/*.csv")
    errors = pd.read_csv(output_path)["error"]
    assert list(errors.str.startswith("more cells")[:3]) == [True, True, False]


def test_message_size_and_count_are_bounded(run_inbox, webhook, monkeypatch):
    monkeypatch.setattr(request_queue, "_MAX_MESSAGES_PER_DELIVERY", 2)
    assert run_inbox(*(f"need {index}!! {'word ' * 1500}" for index in range(12))) == 2
    assert [len(message["requests"]) for message in webhook.messages] == [5, 5]
    assert len(webhook.messages[0]["text"]) < 4000
    assert run_inbox() == 0


def test_model_without_urgency_is_rejected(model_reference):
    with pytest.raises(CrisisflowError, match="`urgency`, which triage@1 lacks"):
        InboxScorer(model_reference, RuleModel(3), alert_urgency=0.7)


@pytest.mark.parametrize(
    ("urgency", "url", "message"),
    [(80, "set", "from 0 to 1"), (float("nan"), "set", "from 0 to 1"), (0, None, "--webhook")],
)
def test_invalid_alert_options_are_rejected(urgency, url, message):
    with pytest.raises(CrisisflowError, match=message):
        _validate_alert_urgency(urgency, url)
