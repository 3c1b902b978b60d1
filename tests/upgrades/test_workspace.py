"""Upgrading a workspace that a release created."""

import pytest
from support import ROOT, run_command, write_file
from workspaces import run_cli

from crisisflow import CrisisflowError
from crisisflow.config.loading import dump_raw_config, read_raw_config
from crisisflow.config.pipeline import get_supported_version, validate_workspace_version
from crisisflow.data.sources import add_source
from crisisflow.files import list_files
from crisisflow.paths import BACKUPS, RAW_DIRECTORY, SNAPSHOTS
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.sources import list_registered_source_hashes
from crisisflow.vcs import run_dvc, run_git
from crisisflow.workspace.provenance import read_source_pointers
from crisisflow.workspace.restore import restore_workspace
from crisisflow.workspace.snapshots import prune_snapshots
from tasks.upgrade import upgrade_workspace

CONFIG_FILES = ("dvc.yaml", "params.yaml", ".gitignore")
USER_STAGE = """
  # Our own stage.
  notify:
    cmd: echo done  # for the duty officer
    deps: [watchlist.csv]
"""


def read_config_files(directory):
    return {name: (directory / name).read_text() for name in CONFIG_FILES}


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def append_text(path, text):
    path.write_text(path.read_text() + text)


def remove_output_and_param(root):
    """Make the workspace lack an output and a param, as it will when later ones are added."""
    replace_text(
        root / "dvc.yaml",
        "        - build/models/${key}/vote\n        - models/${key}/model.json\n",
        "        - models/${key}/model.json\n",
    )
    params = read_raw_config(root / "params.yaml")
    del params["vote"]["holdout_share"]
    dump_raw_config(root / "params.yaml", params)


def test_upgrade_keeps_user_edits_and_makes_a_backup(root):
    remove_output_and_param(root)
    append_text(root / "dvc.yaml", USER_STAGE + "  retired:\n    cmd: python -P -m tasks retired\n")
    append_text(root / ".gitignore", "secret.py\n")
    old_files = read_config_files(root)

    assert upgrade_workspace(root)

    new_files = read_config_files(root)
    (backup,) = (root / BACKUPS).glob("*/dvc.yaml")
    assert read_config_files(backup.parent) == old_files
    stages = read_raw_config(root / "dvc.yaml")["stages"]
    assert stages.pop("notify") == {"cmd": "echo done", "deps": ["watchlist.csv"]}
    expected_stages = read_raw_config(ROOT / "dvc.yaml")["stages"]
    for name in ("teach", "ship"):  # they depend on the workspace's own three teachers
        expected_definition = expected_stages[name]["do"]
        expected_definition["deps"] = [
            path
            for path in expected_definition["deps"]
            if not {"priority", "request", "aid"}.intersection(path.split("/"))
        ]
    assert stages == expected_stages
    assert "# for the duty officer" in new_files["dvc.yaml"]
    assert "  # Our own stage.\n  notify:" in new_files["dvc.yaml"]
    assert set(old_files["params.yaml"].splitlines()) < set(new_files["params.yaml"].splitlines())
    assert "# Agreed with the duty officer.\nseed: 7  # do not change" in new_files["params.yaml"]
    assert read_raw_config(root / "params.yaml")["vote"]["holdout_share"] == 0.1
    assert new_files[".gitignore"].endswith("secret.py\n")
    assert not upgrade_workspace(root)
    assert read_config_files(root) == new_files


def test_upgrade_keeps_user_additions_to_a_built_in_stage(root):
    pipeline = read_raw_config(root / "dvc.yaml")
    pipeline["stages"]["ingest"]["deps"].append("download.log")
    pipeline["stages"]["tune"]["do"]["frozen"] = True
    dump_raw_config(root / "dvc.yaml", pipeline)
    upgrade_workspace(root)
    stages = read_raw_config(root / "dvc.yaml")["stages"]
    assert "download.log" in stages["ingest"]["deps"]
    assert stages["tune"]["do"]["frozen"]


def test_stage_name_conflict_changes_nothing(root):
    replace_text(root / "dvc.yaml", "exec python -P -m tasks record", "./record.sh")
    old_files = read_config_files(root)
    with pytest.raises(CrisisflowError, match="your stage 'record' has the name of a built-in"):
        upgrade_workspace(root)
    assert read_config_files(root) == old_files


def test_git_tracks_no_posts_after_the_upgrade(root):
    append_text(root / "dvc.yaml", USER_STAGE)
    post = "Mirela Okonjo says to call"
    write_file(root / "scored.csv", f"text,relevance\n{post},disaster\n")
    write_file(root / "watchlist.csv", "text\nA dependency of the user's stage\n")
    write_file(root / "budget.csv", "item,cost\nBoat,1\n")
    run_git(root, "add", "--all")
    run_cli(root, "upgrade")
    write_file(root / "situation.html", post)
    run_git(root, "add", "--all")

    tracked = run_git(root, "ls-files").splitlines()
    assert {"watchlist.csv", "budget.csv", "reports/need/metrics.json"} <= set(tracked)
    assert post in (root / RAW_DIRECTORY / "team/labels.csv").read_text()
    assert not [name for name in tracked if b"okonjo" in (root / name).read_bytes().lower()]
    assert (root / "scored.csv").exists()


@pytest.mark.parametrize("command", ["run --set seed=1", "data add team must_catch.csv"])
def test_newer_workspace_is_rejected(root, command):
    pipeline = read_raw_config(root / "dvc.yaml")
    pipeline["stages"]["configure"]["meta"] = {"workspace_version": get_supported_version() + 1}
    dump_raw_config(root / "dvc.yaml", pipeline)
    append_text(root / "params.yaml", "future_setting: 1\n")
    old_files = read_config_files(root)
    (line,) = run_cli(root, *command.split(), exit_code=1).stderr.splitlines()
    assert line.endswith("Upgrade crisisflow")
    assert read_config_files(root) == old_files


def test_dvc_repro_upgrades_and_then_asks_for_a_rerun(root):
    remove_output_and_param(root)
    result = run_command(root, "dvc", "repro", exit_code=255)
    assert "Run `dvc repro` again" in result.stderr
    assert validate_workspace_version(root) == get_supported_version()
    run_command(root, "dvc", "repro", "configure")


def test_registered_data_survives_dvc_gc_until_it_is_pruned(root, tmp_path):
    pointers = read_source_pointers(root)
    old_labels = (root / RAW_DIRECTORY / "team/labels.csv").read_bytes()
    upgrade_workspace(root)
    new_table = write_file(tmp_path / "labels.csv", "text,relevance\nBoats,disaster\n")
    add_source(root, "team", [new_table], replace=True)
    run_dvc(root, "gc", "--workspace", "--force")
    assert prune_snapshots(root, list_registered_source_hashes(root)) == 0

    restore_workspace(tmp_path / "restored", root, root / "params.yaml", pointers)
    assert (tmp_path / "restored" / RAW_DIRECTORY / "team/labels.csv").read_bytes() == old_labels

    registry = MlflowRegistry(root)
    for name in registry.list_model_names():
        for version in set(registry.list_version_numbers(name)) - {1}:
            registry.client.delete_model_version(name, str(version))
    run_cli(root, "data", "prune")
    contents = [path.read_bytes() for path in list_files(root / SNAPSHOTS)]
    assert old_labels not in contents
    assert all(
        path.read_bytes() in contents for path in list_files(root / RAW_DIRECTORY / "crisislex")
    )


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_run_upgrades_trains_and_snapshots_its_data(root, tmp_path):
    remove_output_and_param(root)
    new_table = write_file(
        tmp_path / "more.csv", "text,need\nSend blankets,donations_and_volunteering"
    )
    add_source(root, "team", [new_table])
    result = run_command(root, "crisisflow", "run", "need")
    assert "Upgraded the workspace" in result.stderr
    assert MlflowRegistry(root).list_version_numbers("need") == [1, 2, 3]
    assert new_table.read_bytes() in [path.read_bytes() for path in list_files(root / SNAPSHOTS)]


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_reproduce_trains_an_old_version_after_dvc_gc(root):
    run_cli(root, "upgrade")
    run_dvc(root, "remove", str(RAW_DIRECTORY / "team.dvc"))
    run_dvc(root, "gc", "--workspace", "--force")
    result = run_command(root, "crisisflow", "reproduce", "need@2", "../reproduced")
    assert "Sources: crisislex, team" in result.stderr
    assert "version 2, whose accuracy was" in result.stdout
