"""Models that a release registered or exported keep their predictions."""

import json

import pandas as pd
import pytest

import crisisflow
from crisisflow.files import hash_files, list_files
from crisisflow.inference import manifest as manifest_module
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from tasks.upgrade import upgrade_workspace

# Another CPU rounds differently, above all in bfloat16 and int8.
SCORE_TOLERANCE = 0.01


def test_predictions_are_unchanged_after_the_upgrade(release, root, monkeypatch):
    monkeypatch.chdir(root)
    upgrade_workspace(root)
    cases = [json.loads(line) for line in (release / "predictions.jsonl").read_text().splitlines()]
    assert len(cases) >= 12
    for case in cases:
        table = crisisflow.load(case["model"]).predict(pd.DataFrame(case["posts"]))
        rows = json.loads(table[[*case["expected"][0]]].to_json(orient="records"))
        expected = [pytest.approx(row, abs=SCORE_TOLERANCE) for row in case["expected"]]
        assert rows == expected, case["model"]


def test_migrations_run_in_order_and_write_nothing(root, monkeypatch):
    directory = root.parent / "exports/relevance-2"
    original_hash = hash_files(list_files(directory), directory)
    version = manifest_module.FORMAT_VERSION
    monkeypatch.setattr(manifest_module, "FORMAT_VERSION", version + 2)
    migrations = {
        version: lambda manifest, _: manifest | {"languages": ["es"]},
        version + 1: lambda manifest, _: manifest | {"languages": [*manifest["languages"], "fr"]},
    }
    monkeypatch.setattr(manifest_module, "MIGRATIONS", manifest_module.MIGRATIONS | migrations)
    manifest = EnsembleManifest.load(directory)
    assert (manifest.format_version, manifest.languages) == (version + 2, ["es", "fr"])
    assert hash_files(list_files(directory), directory) == original_hash
