import hashlib
import shutil
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from support import REAL_DATA, SAMPLE_DIRECTORY

from crisisflow import CrisisflowError
from crisisflow.data.corpora import PUBLIC_CORPORA
from crisisflow.data.download import fetch_sources
from crisisflow.files import list_files
from crisisflow.paths import RAW_DIRECTORY, STATE_DIRECTORY, list_sources


class CannedResponseHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        status, length, body = self.server.responses[self.path]
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), CannedResponseHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.request_count = 0
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(server, tmp_path, monkeypatch):
    """Point HumAID's download at the local server, and return the archive's bytes."""
    body = Path(
        shutil.make_archive(tmp_path / "set", "gztar", SAMPLE_DIRECTORY / "humaid")
    ).read_bytes()
    downloads = {f"{server.url}/set.tar.gz": hashlib.sha256(body).hexdigest()}
    monkeypatch.setitem(
        PUBLIC_CORPORA, "humaid", replace(PUBLIC_CORPORA["humaid"], downloads=downloads)
    )
    return body


def test_fetch_adds_the_source_and_downloads_only_once(root, server, archive):
    server.responses = {"/set.tar.gz": (200, len(archive), archive)}
    fetch_sources(root, ["humaid"])
    fetch_sources(root, ["humaid"])
    assert (list_sources(root), server.request_count) == (["humaid"], 1)


def test_failed_download_leaves_no_file(root, server, archive):
    responses = {
        "HTTP 503": (503, 0, b""),
        "checksum": (200, 5, b"other"),
        "cannot download": (200, len(archive), archive[:100]),
    }
    for message, response in responses.items():
        server.responses = {"/set.tar.gz": response}
        with pytest.raises(CrisisflowError, match=message):
            fetch_sources(root, ["humaid"])
        assert not list_files(root / STATE_DIRECTORY) + list_files(root / RAW_DIRECTORY)


def test_corrupt_download_without_checksum_is_discarded(root, server, archive, monkeypatch):
    corpus_without_checksum = replace(
        PUBLIC_CORPORA["humaid"], downloads=dict.fromkeys(PUBLIC_CORPORA["humaid"].downloads)
    )
    monkeypatch.setitem(PUBLIC_CORPORA, "humaid", corpus_without_checksum)
    server.responses = {"/set.tar.gz": (200, 4, b"down")}
    with pytest.raises(CrisisflowError, match="corrupt"):
        fetch_sources(root, ["humaid"])
    server.responses = {"/set.tar.gz": (200, len(archive), archive)}
    fetch_sources(root, ["humaid"])
    assert list_sources(root) == ["humaid"]


def test_fetch_logs_instructions_for_corpus_that_needs_login(root, caplog):
    with caplog.at_level("INFO", "crisisflow"):
        fetch_sources(root, ["kaggle"])
    assert "crisisflow data add kaggle" in caplog.text


@pytest.mark.skipif(not REAL_DATA.exists(), reason="the real corpora are not available")
def test_pinned_checksums_match_crisislex(root, server):
    files = {path.name: path.read_bytes() for path in (REAL_DATA / "crisislex").rglob("*.csv")}
    server.responses = {f"/{name}": (200, len(body), body) for name, body in files.items()}
    fetch_sources(root, ["crisislex"], mirror=server.url)
    assert len(list_files(root / RAW_DIRECTORY / "crisislex")) == 32
