"""The changes between two versions that a release registered."""

from crisisflow.evaluation.decision import PromotionDecision
from crisisflow.registry.changes import find_changes
from crisisflow.registry.client import MlflowRegistry


def test_changes_are_read_from_the_runs_and_omitted_without_them(root, monkeypatch):
    monkeypatch.chdir(root)
    registry = MlflowRegistry(root)
    need, triage = (
        PromotionDecision(model=name, version="2", champion="1", manual=False, checks=[])
        for name in ("need", "triage")
    )
    changes = find_changes(registry, need)
    (source,) = changes.sources
    assert (source.key, source.old, changes.settings) == ("team", None, [])
    assert 0 < changes.posts["training"].added <= source.new["posts"]
    assert ("margin", "0") in [
        (key, new) for key, _, new in find_changes(registry, triage).settings
    ]

    for path in root.glob("mlruns/*/artifacts/params.yaml"):
        path.unlink()
    assert find_changes(registry, need) is None
