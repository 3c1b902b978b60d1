"""A distilled model's release: corrupt files, and teachers that are not champions."""

import pytest
from support import SMALL_ENCODER, corrupt_cached_file, run_command
from workspaces import init_workspace, run_cli, set_params

from crisisflow.registry.sqlite import SqliteRegistryReader

RECIPE = f"""
models:
  relevance: {{target: relevance}}
  hazard: {{target: hazard, members: [keywords]}}
  need: {{target: need}}
distilled:
  triage:
    margin: 1.0
    student: {{checkpoint: {SMALL_ENCODER}, layers: 1, train_embeddings: false, epochs: 1}}
members: [tfidf]
languages: all
mask: {{mode: none}}
search: {{trials: 0}}
split: {{test_events: [denholm_floods_2023, tavira_bay_earthquake_2022]}}
"""


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_release_requires_intact_files_and_champion_teachers(tmp_path):
    root = init_workspace(tmp_path, RECIPE, "crisislex", "humaid")
    run_command(root, "dvc", "repro", "ship@triage")

    corrupt_cached_file(root, root / "models/triage/terms/heads.safetensors")
    result = run_command(root, "dvc", "repro", "release@triage", exit_code=255)
    assert "models/triage/terms did not match the hash in dvc.lock" in result.stderr
    result = run_command(root, "dvc", "repro", "release@triage")
    assert "triage's teacher need is not registered" in result.stderr

    set_params(root, "models.need.promotion.mode=manual")
    result = run_command(root, "crisisflow", "run")
    assert "Its teachers are accepted: no, need@1 is not promoted" in result.stdout
    assert SqliteRegistryReader(root).get_aliases("triage") == {"challenger": "1"}

    run_cli(root, "promote", "need", "--reason", "Checked")
    run_command(root, "dvc", "repro", "release@triage")
    assert SqliteRegistryReader(root).get_aliases("triage") == {"champion": "1"}
