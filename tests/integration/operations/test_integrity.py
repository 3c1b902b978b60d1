"""A corrupt object in DVC's cache under plain `dvc repro`."""

from support import corrupt_cached_file, run_command

from crisisflow.files import read_json
from crisisflow.registry.sqlite import SqliteRegistryReader


def test_corrupt_weights_are_not_registered_and_a_rerun_rebuilds_them(workspace_copy):
    root = workspace_copy
    weights_path = root / "models/relevance/members/tfidf/fold-0.safetensors"
    metrics_path = root / "reports/relevance/metrics.json"
    expected = weights_path.read_bytes(), read_json(metrics_path)
    corrupt_cached_file(root, weights_path)
    (root / "mlflow.db").unlink()  # as in a new clone, where any first version is promoted

    result = run_command(root, "dvc", "repro", exit_code=255)
    assert "models/relevance/members did not match the hash in dvc.lock" in result.stderr
    assert not (root / "mlflow.db").exists()

    run_command(root, "dvc", "repro")
    assert (weights_path.read_bytes(), read_json(metrics_path)) == expected
    assert SqliteRegistryReader(root).get_aliases("relevance") == {"champion": "1"}
