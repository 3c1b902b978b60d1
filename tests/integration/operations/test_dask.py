"""Training and scoring on a local Dask cluster."""

import os

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import SAMPLE_DIRECTORY, SMALL_ENCODER, run_command, write_file
from workspaces import copy_workspace, set_params

OUT_OF_FOLD_PATH = "build/models/relevance/train/out_of_fold.safetensors"


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_dask_results_match_local_results(workspace_copy, tmp_path, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    root = workspace_copy
    set_params(
        root,
        f"architectures.encoder={{checkpoint: {SMALL_ENCODER}, epochs: 1}}",
        "members=[encoder, tfidf]",
        "search.trials=0",
    )
    run_command(root, "dvc", "repro", "tune@relevance")
    local_root = copy_workspace(root, tmp_path / "local")
    run_command(local_root, "dvc", "repro", "register@relevance")
    input_path = SAMPLE_DIRECTORY / "kaggle/train.csv"
    predict = "crisisflow", "predict", input_path, "--model", "relevance@latest"
    expected_output = run_command(local_root, *predict).stdout

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
    ) as cluster:
        dask_option = "--dask", cluster.scheduler_address
        log = run_command(root, "crisisflow", "run", *dask_option).stderr
        assert "folds go to 2 Dask workers" in log
        assert "fold 1 of" not in log
        assert run_command(root, *predict, *dask_option).stdout == expected_output

        inbox_directory = tmp_path / "inbox"
        feed_path = write_file(inbox_directory / "feed.csv", "text\nFlood")
        os.utime(feed_path, (0, 0))  # the inbox skips a file that was modified moments ago
        inbox = "crisisflow", "inbox", inbox_directory, "--model", "relevance"
        run_command(root, *inbox, *dask_option)
        assert len([*inbox_directory.glob("scored/feed.*.csv")]) == 1
    expected_scores = load_file(local_root / OUT_OF_FOLD_PATH)
    for name, scores in load_file(root / OUT_OF_FOLD_PATH).items():
        np.testing.assert_allclose(scores, expected_scores[name], atol=1e-4)
