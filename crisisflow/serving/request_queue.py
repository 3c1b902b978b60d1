"""A persistent queue of urgent requests for the webhook, which admits each request once."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import hash_values
from crisisflow.inference.base import Predictor
from crisisflow.inference.inputs import InputRow
from crisisflow.serving.repeats import Fingerprint, FingerprintIndex, PostGroup, PostGroups
from crisisflow.serving.scored_posts import ScoredPostReader, create_excerpt, format_timestamp

type Request = dict[str, Any]  # an item of a message's `requests`, already redacted
# Receives the text and the requests of a message, and returns whether it was delivered.
type MessageSender = Callable[[str, list[Request]], bool]

_MAX_REQUESTS_PER_FILE = 10_000
_MAX_COMPARED_REQUESTS = 20_000  # for near-duplicates; an exact repeat is always recognized
_REQUESTS_PER_MESSAGE = 5
_MAX_MESSAGES_PER_DELIVERY = 40
_MAX_TEXT_LENGTH = 500
_MAX_FIELD_LENGTH = 100
_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (
    key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, urgency REAL NOT NULL, unsent_json TEXT
);
CREATE INDEX IF NOT EXISTS unsent ON requests (urgency) WHERE unsent_json IS NOT NULL;
"""


class RequestCollector:
    """Collects one file's distinct requests and urgent reports that reach `min_urgency`."""

    def __init__(self, model: Predictor, min_urgency: float) -> None:
        self._requests = PostGroups(_MAX_REQUESTS_PER_FILE)
        self._reader = ScoredPostReader(model)
        self._min_urgency = min_urgency

    def add_chunk(self, rows: list[InputRow], results: pd.DataFrame) -> None:
        for post in self._reader.read_posts(rows, results):
            if (post.is_request or post.is_urgent_report) and post.score >= self._min_urgency:
                self._requests.add_post(post)

    def list_requests(self) -> list[PostGroup]:
        groups = self._requests.list_groups()
        if omitted_count := self._requests.count_omitted_posts():
            log.warning(
                "Only the %d most urgent requests of a file are sent, which omits %d posts.",
                len(groups),
                omitted_count,
            )
        return groups


@dataclass(frozen=True)
class RequestQueue:
    """Stores unsent requests, and the fingerprints of sent ones, in the SQLite file `path`."""

    path: Path

    def add_requests(self, groups: Sequence[PostGroup], file_name: str) -> None:
        """Enqueue those `groups` that do not repeat an earlier request, or that add details."""
        if not groups:
            return
        with self._connect() as connection, connection:
            index = _load_index(connection)
            for group in groups:
                fingerprint = group.fingerprint
                similar_entries = index.find_similar(fingerprint)
                if not all(fingerprint.adds_details(other) for other, _ in similar_entries):
                    continue
                key = hash_values(sorted(fingerprint.words))
                request = _build_request(group, key, file_name)
                fingerprint_json = json.dumps(list(map(sorted, fingerprint)))
                connection.execute(
                    "INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?)",
                    (key, fingerprint_json, group.score, json.dumps(request)),
                )

    def send_requests(self, send_message: MessageSender) -> int:
        """Send the most urgent requests first, stop at a failure, and return the unsent count."""
        if not self.path.exists():
            return 0
        condition = "FROM requests WHERE unsent_json IS NOT NULL"
        with self._connect() as connection:
            unsent_count: int = connection.execute(f"SELECT count(*) {condition}").fetchone()[0]
            for _ in range(_MAX_MESSAGES_PER_DELIVERY):
                rows = connection.execute(
                    f"SELECT unsent_json {condition} ORDER BY urgency DESC, rowid LIMIT ?",
                    (_REQUESTS_PER_MESSAGE,),
                )
                requests = [json.loads(request_json) for (request_json,) in rows]
                if not requests or not send_message(_format_message(requests), requests):
                    break
                with connection:
                    connection.executemany(
                        "UPDATE requests SET unsent_json = NULL WHERE key = :key", requests
                    )
                unsent_count -= len(requests)
        return unsent_count

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path)) as connection:
                connection.executescript(_SCHEMA)
                yield connection
        except sqlite3.DatabaseError as error:
            raise CrisisflowError(
                f"cannot use the request queue {self.path}: {error}. If it is corrupt, delete it. "
                "Its unsent requests are then only in the scored files"
            ) from error


def _load_index(connection: sqlite3.Connection) -> FingerprintIndex[None]:
    query = "SELECT fingerprint FROM requests ORDER BY rowid DESC LIMIT ?"
    rows = connection.execute(query, (_MAX_COMPARED_REQUESTS,)).fetchall()
    index = FingerprintIndex[None]()
    for (fingerprint_json,) in reversed(rows):
        index.add(Fingerprint(*map(frozenset, json.loads(fingerprint_json))), None)
    return index


def _build_request(group: PostGroup, key: str, file_name: str) -> Request:
    post = group.post
    place = post.place
    time = group.first_time
    return {
        "key": key,
        "text": create_excerpt(post.text, _MAX_TEXT_LENGTH),
        "urgency": round(group.score, 4),
        "aid": [] if post.is_unsupported_language else list(post.aid),
        "locations": create_excerpt(";".join(post.locations), _MAX_FIELD_LENGTH),
        "place": place and create_excerpt(place.name, _MAX_FIELD_LENGTH),
        "latitude": place and place.latitude,
        "longitude": place and place.longitude,
        "created_at": None if time is None else datetime.fromtimestamp(int(time), UTC).isoformat(),
        "post_count": group.post_count,
        "unsupported_language": post.is_unsupported_language,
        "file": create_excerpt(file_name, _MAX_FIELD_LENGTH),
        "line": post.line,
        "id": post.displayable_id or None,
    }


def _format_message(requests: Iterable[Request]) -> str:
    return "\n\n".join(map(_format_request, requests))


def _format_request(request: Request) -> str:
    """Return a heading, the text and the source, each on one line, so a post cannot forge one."""
    heading = [
        f"Urgency {request['urgency']:.2f}",
        ", ".join(request["aid"]).replace("_", " "),
        request["place"] or request["locations"],
        request["unsupported_language"] and "in a language that the model cannot read",
    ]
    source = [f"{request['file']}, line {request['line']}"]
    if request["created_at"]:
        seconds = datetime.fromisoformat(request["created_at"]).timestamp()
        source.append(f"{format_timestamp(seconds)} UTC")
    if request["post_count"] > 1:
        source.append(f"posted {request['post_count']:,} times")
    lines = [" · ".join(filter(None, heading)), f"“{request['text']}”", " · ".join(source)]
    return "\n".join(" ".join(line.split()) for line in lines)
