"""Hyperparameter search and cross-validation, including resumption after an interruption."""

from multiprocessing import get_context
from unittest.mock import Mock

import numpy as np
import pytest
from gpu_jobs import get_visible_gpus
from support import SMALL_ENCODER, load_default_params

from crisisflow.data.multi_task import Target
from crisisflow.errors import CorruptCacheError
from crisisflow.training import cross_validation, search
from crisisflow.training.cross_validation import CrossValidation, FoldJob
from crisisflow.training.fold import train_fold
from crisisflow.training.workers import plan_workers, run_jobs

TARGETS = [Target(["disaster", "not_disaster"])]
PARAMS = load_default_params(
    "architectures.tfidf.space={c: {low: 0.01, high: 100, log: true}, max_ngram: [1, 2]}",
    "search.early_stopping=null",
)
TFIDF_CONFIG = PARAMS.architectures["tfidf"]


@pytest.fixture(scope="module")
def training_posts(sample_posts):
    posts = sample_posts.dropna(subset="label_relevance")
    return posts.assign(
        label=posts["label_relevance"],
        train_label=posts["label_relevance"],
        masked=posts["clean"],
        masked_as_new=posts["clean"],
        storable_text=posts["clean"],
        fold=posts["group"] % 5,
        repeats=1,
    )


@pytest.fixture
def fold_jobs(training_posts, tmp_path):
    return CrossValidation(training_posts, TARGETS, 1, tmp_path, tmp_path).create_jobs(TFIDF_CONFIG)


def spy_on_train_fold(monkeypatch, module, interrupted_call):
    """Record the calls of `module.train_fold`, and interrupt the 1-based `interrupted_call`."""
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        if len(calls) == interrupted_call:
            raise KeyboardInterrupt
        return train_fold(*arguments)

    monkeypatch.setattr(module, "train_fold", record_call)
    return calls


def run_search(posts, directory, config=TFIDF_CONFIG, **budget_overrides):
    data = search.sample_search_data(posts, TARGETS, 150, config.input_fields, directory)
    budget = PARAMS.search.model_copy(update=budget_overrides)
    return search.run_search(config, data, budget, 1, directory, directory)


def test_search_sample_is_capped_and_disjoint(training_posts):
    data = search.sample_search_data(training_posts, TARGETS, 90, TFIDF_CONFIG.input_fields, None)
    assert len(data.train.posts) == 60
    assert len(data.valid.posts) == 30
    assert set(data.train.posts).isdisjoint(data.valid.posts)


def test_search_starts_from_config_and_selects_lowest_loss(training_posts, tmp_path):
    trials = run_search(training_posts, tmp_path, trials=8)
    assert trials[0].params == {"c": 5.0, "max_ngram": 2}
    assert len({trial.params["c"] for trial in trials}) == 8
    assert search.get_best_params(trials) == min(trials, key=lambda trial: trial.losses).params


def test_search_tries_each_categorical_value_once(training_posts, tmp_path):
    config = TFIDF_CONFIG.model_copy(update={"space": {"c": [0.1, 1.0, 5.0, 50.0]}})
    trials = run_search(training_posts, tmp_path, config, trials=6)
    assert sorted(trial.params["c"] for trial in trials) == config.space["c"]


def test_search_prunes_trial_before_last_epoch(training_posts, tmp_path):
    params = load_default_params(
        f"architectures.encoder={{checkpoint: {SMALL_ENCODER}, frozen_share: 1, epochs: 3}}",
        "architectures.encoder.space={}",
        "architectures.encoder.space={learning_rate: {low: 1e-6, high: 1e-1, log: true}}",
    )
    trials = run_search(training_posts, tmp_path, params.architectures["encoder"], trials=10)
    assert any(trial.pruned and len(trial.losses) < 3 for trial in trials)


def test_search_stops_early_and_reports_no_gain(training_posts, tmp_path):
    config = TFIDF_CONFIG.model_copy(update={"space": {"c": [5.0, 5.001, 5.002, 5.003, 5.004]}})
    trials = run_search(training_posts, tmp_path, config, early_stopping=2)
    summary = search.summarize_search(trials)
    assert summary["trials"] == 3
    assert 0 <= summary["gain"] < 0.001 < summary["default_loss"]


def test_search_stops_at_time_limit(training_posts, tmp_path):
    assert len(run_search(training_posts, tmp_path, minutes=1e-9)) == 1


@pytest.mark.parametrize("interrupted_call", [1, 5])
def test_resumed_search_equals_uninterrupted_search(
    interrupted_call, training_posts, tmp_path, monkeypatch
):
    expected_trials = run_search(training_posts, tmp_path / "uninterrupted")
    calls = spy_on_train_fold(monkeypatch, search, interrupted_call)
    with pytest.raises(KeyboardInterrupt):
        run_search(training_posts, tmp_path)

    assert run_search(training_posts, tmp_path) == expected_trials
    assert len(calls) == len(expected_trials) + 1


def test_resumed_cross_validation_skips_finished_folds(training_posts, tmp_path, monkeypatch):
    def cross_validate(run_name):
        runner = CrossValidation(training_posts, TARGETS, 1, tmp_path / run_name, tmp_path)
        folds = runner.run(TFIDF_CONFIG)
        return runner.collect_scores(folds), [fold.history for fold in folds]

    expected_scores, expected_histories = cross_validate("uninterrupted")
    calls = spy_on_train_fold(monkeypatch, cross_validation, interrupted_call=3)
    with pytest.raises(KeyboardInterrupt):
        cross_validate("interrupted")

    scores, histories = cross_validate("interrupted")

    np.testing.assert_array_equal(scores, expected_scores)
    assert histories == expected_histories
    assert len(calls) == 6


def test_load_checkpoint_rejects_corrupt_file(fold_jobs, tmp_path):
    job = fold_jobs[0]
    job.save_checkpoint(job.train(tmp_path))
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(CorruptCacheError):
        job.load_checkpoint()


def test_worker_processes_match_in_process_training(fold_jobs, tmp_path):
    results = list(run_jobs(FoldJob.train, fold_jobs, tmp_path, [{}, {}]))
    assert sorted(job.index for job, _ in results) == list(range(5))
    for job, result in results:
        np.testing.assert_array_equal(result.valid_scores, job.train(tmp_path).valid_scores)


@pytest.mark.parametrize(
    ("core_count", "available_gb", "expected"),
    [(2, 1000, ["1"] * 2), (16, 1000, ["3"] * 5), (16, 0, [])],
)
def test_workers_share_the_cores_within_available_memory(
    core_count, available_gb, expected, monkeypatch
):
    monkeypatch.setattr("torch.get_num_threads", lambda: core_count)
    monkeypatch.setattr("crisisflow.training.workers._list_usable_gpus", list)
    monkeypatch.setattr("psutil.virtual_memory", lambda: Mock(available=available_gb * 10**9))
    assert [worker["OMP_NUM_THREADS"] for worker in plan_workers(5)] == expected


def test_each_worker_process_gets_a_different_gpu():
    with get_context("spawn").Manager() as manager:
        barriers = [manager.Barrier(2)] * 2
        workers = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in ("3", "5")]
        results = list(run_jobs(get_visible_gpus, barriers, None, workers))
    assert sorted(gpus for _, gpus in results) == ["3", "5"]
