"""Downloads, retries and the lifetime of each version's reference."""

import gc
import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import KeywordModel

from crisisflow.serving import reloader as reloader_module
from crisisflow.serving.reloader import ModelReloader


@pytest.fixture
def registry(monkeypatch):
    state = SimpleNamespace(version="1", time=0, downloads=[], references=weakref.WeakSet())

    class Reference:
        def __init__(self, *_):
            self.name, self.version = "keywords", state.version
            state.references.add(self)

        def get_directory(self):
            state.downloads.append((self.version, state.time))
            if self.version == "unreachable":
                raise ConnectionError
            return Path()

        def load(self):
            if self.version == "corrupt":
                raise ValueError("invalid weights")
            return KeywordModel()

    monkeypatch.setattr(reloader_module, "resolve_model", Reference)
    monkeypatch.setattr(reloader_module, "time", SimpleNamespace(monotonic=lambda: state.time))
    gc.disable()  # a reference must be freed at once, and not by a later collection
    yield state
    gc.enable()


@pytest.mark.parametrize(
    ("version", "expected_times"), [("corrupt", [0]), ("unreachable", [0, 30, 90, 210, 450])]
)
def test_failed_version_is_retried_only_after_download_error(version, expected_times, registry):
    reloader = ModelReloader("keywords")
    registry.version = version
    for registry.time in range(0, 600, 2):
        reloader.refresh()
    assert registry.downloads == [(version, time) for time in expected_times]
    assert [reference.version for reference in registry.references] == ["1"]
    registry.version = "3"
    reloader.refresh()
    assert reloader.current.version == "3"
    assert [reference.version for reference in registry.references] == ["3"]
