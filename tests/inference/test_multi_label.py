"""A real TF-IDF ensemble of a multi-label target, from its out-of-fold scores to its report."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from planted_posts import FILLER_WORDS
from sklearn.metrics import average_precision_score, f1_score
from support import load_default_params

from crisisflow.evaluation.candidate import Candidate, ChampionRecord
from crisisflow.evaluation.changes import Change, Changes, PostCounts
from crisisflow.evaluation.comparison import build_comparison_rows
from crisisflow.evaluation.ensemble import EnsembleEvaluator
from crisisflow.evaluation.metric_names import get_metric_title
from crisisflow.evaluation.plots import save_comparison_plot, save_plots
from crisisflow.evaluation.promotion import evaluate_promotion
from crisisflow.evaluation.report import Provenance, render_model_card, render_report
from crisisflow.files import write_json
from crisisflow.heads import create_heads, encode_head_labels
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.models.base import Dataset
from crisisflow.models.member import save_member
from crisisflow.models.multi_label import decode_label_sets, encode_label_sets
from crisisflow.models.voting import Voting
from crisisflow.training.adaptation import fit_adapter
from crisisflow.training.ensemble import fit_decision_rule
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.training.out_of_fold import OutOfFoldScores
from crisisflow.training.predictions import PredictionBuilder
from crisisflow.types import TEXT, Post
from flows.summary import format_model_summary

PARAMS = load_default_params()
LABELS = ["water", "food", "shelter"]
KEYWORDS = np.array(["thirsty", "hungry", "tents"])
HEADS = create_heads(LABELS, is_multi_label=True)
FILLER = " ".join(FILLER_WORDS[:5])
TAGS = ["crisisflow.version", "mlflow.source.git.commit", "git.uncommitted_inputs"]
PROVENANCE = Provenance(dict.fromkeys(TAGS, ""), {}, {}, pd.DataFrame(), {}, {})


def generate_posts(post_count, seed):
    """A post has a label's keyword if it has the label, except for 2% of noise."""
    rng = np.random.default_rng(seed)
    label_mask = rng.random((post_count, 3)) < [0.3, 0.2, 0.15]
    keyword_mask = label_mask ^ (rng.random((post_count, 3)) < 0.02)
    texts = [" ".join([*rng.choice(FILLER_WORDS, 5), *KEYWORDS[mask]]) for mask in keyword_mask]
    ids = np.arange(post_count) + seed * 10_000
    return pd.DataFrame(
        {
            **dict.fromkeys(["text", "clean", "masked", "masked_as_new"], texts),
            **dict.fromkeys(["id", "group", "wording"], ids),
            "label": decode_label_sets(label_mask, LABELS),
            "fold": ids % 2,
            "photos": [()] * post_count,
        }
    ).assign(source="kaggle", event="flood", own=False, unseen=True, time=np.nan)


def build_dataset(posts):
    return Dataset(list(map(Post, posts["text"])), encode_head_labels(posts["label"], LABELS, True))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("aid")
    config = PARAMS.architectures["tfidf"]
    posts = generate_posts(600, seed=0)
    scores = np.zeros((len(posts), 6))
    fold_weights = []
    for index in range(2):
        is_held_out = posts["fold"] == index
        data = FoldData(
            build_dataset(posts[~is_held_out]), build_dataset(posts[is_held_out]), HEADS
        )
        fold = train_fold(config, data, 0, directory)
        scores[is_held_out] = fold.valid_scores[0]
        fold_weights.append(fold.weights)
    save_member(directory / "members/tfidf", config, HEADS, fold_weights, directory)
    write_json(directory / "masker/lexicon.json", {})
    manifest = EnsembleManifest(
        target="aid",
        classes=LABELS,
        is_multi_label=True,
        clean=PARAMS.clean,
        normalise=PARAMS.normalise,
        languages="all",
        members={"tfidf": config},
        folds=2,
        voting=Voting(rule="learned", tallies={}),
    )
    scores = OutOfFoldScores.from_text_scores(posts, *[scores[None, None]] * 2).members
    modalities = np.full(len(posts), TEXT)
    manifest = fit_decision_rule(manifest, "learned", scores, modalities, posts["label"])
    manifest.save(directory)

    model = EnsemblePredictor(directory)
    builder = PredictionBuilder(manifest, posts, scores, scores)
    test_posts = generate_posts(200, seed=1)
    baseline = manifest.load_scorer(directory / "members/tfidf", config)
    tables = [
        builder.predict_test_posts(test_posts, model, baseline),
        builder.predict_out_of_fold(),
    ]
    predictions = pd.concat(tables, ignore_index=True)
    evaluator = EnsembleEvaluator(LABELS, 0, True, manifest.thresholds)
    metrics = {"target": "aid", "data": {}, **evaluator.compute_metrics(predictions)}
    return SimpleNamespace(
        model=model,
        builder=builder,
        test_posts=test_posts,
        predictions=predictions,
        metrics=metrics,
    )


def test_output_joins_labels_and_distinguishes_no_label_from_no_score(trained):
    texts = [f"hungry thirsty {FILLER}", FILLER, ""]
    results = trained.model.predict(texts, by_member=True, explain=True)
    results = results.drop(columns="aid_score").fillna("null")
    assert list(results["aid"]) == list(results["aid_by_tfidf"]) == ["water;food", "", "null"]
    assert set(results["aid_words"][0].split(", ")) == {"hungry", "thirsty"}
    assert results["aid_words"][1] == "null"
    assert trained.model.multi_label_targets == {"aid"}


def test_probabilities_are_independent_and_define_the_score(trained):
    text = f"hungry thirsty {FILLER}"
    probabilities = trained.model.predict_row_proba([InputRow.from_text(text)])["aid"]
    np.testing.assert_allclose(probabilities, trained.model.predict_text_proba([text]))
    water, food, shelter = probabilities[0]
    assert water + food > 1.5
    expected = pytest.approx(water * food * (1 - shelter), abs=1e-4)
    assert trained.model.predict(text)["aid_score"][0] == expected


def test_metrics_match_scikit_learn_on_the_outputs_of_the_saved_model(trained):
    texts = list(trained.test_posts["text"])
    true_mask = encode_label_sets(trained.test_posts["label"], LABELS)
    predicted_mask = encode_label_sets(trained.model.predict(texts)["aid"], LABELS)
    metrics = trained.metrics
    for average in ("micro", "macro"):
        expected = f1_score(true_mask, predicted_mask, average=average)
        assert metrics[f"f1_{average}"] == pytest.approx(expected, abs=1e-4)
        assert expected > 0.85
    assert metrics["accuracy"] == (true_mask == predicted_mask).all(axis=1).mean()
    expected = average_precision_score(
        true_mask[:, 1], trained.model.predict_text_proba(texts)[:, 1]
    )
    assert metrics["per_class"]["food"]["average_precision"] == pytest.approx(expected, abs=1e-3)
    assert metrics["per_class"]["food"]["threshold"] == trained.model.manifest.thresholds["food"]


def test_out_of_fold_prediction_ignores_the_labels_of_its_own_fold(trained):
    posts = trained.builder.training_posts
    is_relabeled = posts["fold"] == 0
    relabeled_posts = posts.assign(label=posts["label"].mask(is_relabeled, "shelter"))
    builder = replace(trained.builder, training_posts=relabeled_posts)
    original = trained.builder.predict_out_of_fold()["predicted"]
    is_unchanged = builder.predict_out_of_fold()["predicted"] == original
    assert is_unchanged[is_relabeled].all()
    assert not is_unchanged[~is_relabeled].all()


def test_adapter_adds_a_label_in_the_model_and_out_of_fold(trained):
    builder = trained.builder
    posts = builder.training_posts
    is_local = (posts["label"] == "") & (posts.index < 200)
    posts = posts.assign(
        local=is_local,
        label=posts["label"].mask(is_local, "shelter"),
        clean=posts["clean"].mask(is_local, "kestrel " + posts["clean"]),
    )
    scores = builder.manifest.voting.predict_proba(builder.member_scores[0][:, None])
    adapter = fit_adapter(posts, scores, LABELS, is_multi_label=True)
    manifest = builder.manifest.model_copy(update={"adapter": adapter})

    model = EnsemblePredictor(trained.model.directory, manifest=manifest)
    assert list(model.predict([f"kestrel {FILLER}", FILLER])["aid"]) == ["shelter", ""]
    predictions = replace(builder, manifest=manifest, training_posts=posts).predict_out_of_fold()
    assert (predictions["predicted"][is_local] == "shelter").mean() > 0.8


def build_candidate(trained):
    posts = pd.concat([trained.test_posts, trained.builder.training_posts], ignore_index=True)
    return Candidate(
        name="aid",
        model_directory=trained.model.directory,
        classes=trained.model.classes,
        multi_label_targets=trained.model.multi_label_targets,
        metrics=trained.metrics,
        predictions=trained.predictions.join(posts[["text", "photos", "own"]]).assign(target="aid"),
        training_posts=trained.builder.training_posts,
        posts=posts,
    )


@pytest.mark.parametrize(
    ("labels", "expected"), [("food", True), ("water;food", True), ("shelter", False), ("", False)]
)
def test_must_catch_post_needs_every_listed_label(trained, labels, expected):
    posts = [{"line": 2, "text": f"hungry thirsty {FILLER}", "labels": {"aid": labels}}]
    decision = evaluate_promotion(build_candidate(trained), "1", None, PARAMS.promotion, posts, [])
    assert decision.checks[-1].passed is expected


def test_report_model_card_and_comparison_lead_with_micro_f1(trained, tmp_path):
    candidate = build_candidate(trained)
    decision = evaluate_promotion(candidate, "1", None, PARAMS.promotion, [], [])
    micro_f1 = trained.metrics["f1_micro"]

    report = render_report(candidate, decision, PROVENANCE)
    assert f'Micro F1<td class="number">{micro_f1:.3f}' in report
    assert f"{trained.model.manifest.thresholds['food']:.3f}" in report
    assert f"| micro F1 | {micro_f1:.3f}" in render_model_card(candidate, PROVENANCE)
    shared_posts = candidate.training_posts[:2].assign(source="humaid")
    card = render_model_card(replace(candidate, shared_posts=shared_posts), PROVENANCE)
    assert "| humaid | 2 |" in card

    (row,) = build_comparison_rows("aid", trained.metrics)
    assert row["f1_micro_low"] < row["f1_micro"] == micro_f1
    save_comparison_plot([row], tmp_path / "comparison.png")
    save_plots("aid", trained.predictions, trained.metrics, LABELS, tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_baseline_has_the_class_constraints_of_the_model(trained):
    posts = trained.builder.training_posts.assign(clean="生日快乐，祝你今天玩得开心，朋友")
    update = {"classes": ["water", "not_water"], "is_multi_label": False, "languages": ["en"]}
    manifest = trained.model.manifest.model_copy(update=update)
    labels = np.where(posts["label"].str.contains("water"), "water", "not_water")
    scores = trained.builder.member_scores[..., :2]
    builder = PredictionBuilder(manifest, posts.assign(label=labels), scores, scores)
    assert (builder.predict_out_of_fold()[["predicted", "baseline"]] == "water").all(axis=None)


def test_tfidf_only_model_equals_its_baseline_under_any_decision_rule(trained):
    posts = trained.builder.training_posts
    posts = posts.assign(
        label=np.where(posts["label"].str.contains("water"), "water", "not_water"),
        clean=posts["clean"].mask(posts.index < 30, "生日快乐，祝你今天玩得开心，朋友"),
    )
    update = {"classes": ["water", "not_water"], "is_multi_label": False, "languages": ["en"]}
    scores = trained.builder.member_scores[..., :2]
    for metric in ("accuracy", "macro_f1", "recall:water"):
        manifest = trained.model.manifest.model_copy(update=update | {"metric": metric})
        predictions = PredictionBuilder(manifest, posts, scores, scores).predict_out_of_fold()
        assert list(predictions["predicted"]) == list(predictions["baseline"])


def test_champion_without_stored_probabilities_scores_only_unseen_posts(trained, tmp_path):
    candidate = build_candidate(trained)
    posts = candidate.predictions.assign(time=np.nan)
    released_columns = posts.drop(columns=posts.filter(like="_probability_").columns)
    replace(candidate, predictions=released_columns).save_record(tmp_path)
    record = ChampionRecord(trained.model.directory, tmp_path)
    joined = record.join_probabilities(record.join_predictions(posts), "aid", "food")
    probabilities = joined["champion_probability_food"]
    is_seen = joined["text"].isin(candidate.training_posts["text"])
    assert probabilities[is_seen].isna().all()
    expected = joined["predicted_probability_food"][~is_seen]
    np.testing.assert_allclose(probabilities[~is_seen], expected, atol=1e-5)


@pytest.mark.parametrize("metric", ["recall:food", "average_precision:food"])
def test_report_and_summary_lead_with_the_primary_metric(trained, metric, tmp_path):
    evaluator = EnsembleEvaluator(LABELS, 0, True, metric=metric)
    metrics = trained.metrics | evaluator.compute_metrics(trained.predictions)
    candidate = replace(build_candidate(trained), metrics=metrics)
    decision = evaluate_promotion(candidate, "2", None, PARAMS.promotion, [], [])
    source = {"md5": "1", "nfiles": 1, "size": 1200, "rows": 10, "posts": 10}
    changes = Changes(
        settings=[Change("architectures.tfidf.c", "5", "50")],
        trained_values=[],
        sources=[Change("team", source, source | {"md5": "2", "nfiles": 2})],
        posts={"training": PostCounts(10, 12, 3, 1)},
    )
    report = render_report(candidate, decision, PROVENANCE, changes)
    title = get_metric_title(metrics["metric"])
    score = f"{metrics[metrics['metric']]:.3f}"
    assert f'{title.capitalize()}<td class="number">{score}' in report
    assert "<code>architectures.tfidf.c</code><td>5<td>50" in report
    assert '<td class="number">1 → 2<td class="number">1,200' in report

    write_json(tmp_path / "reports/aid/metrics.json", metrics)
    write_json(tmp_path / "reports/aid/verdict.json", decision.model_dump() | {"champion_now": "2"})
    headline = format_model_summary(tmp_path, "aid").splitlines()[0]
    assert headline.startswith(f"aid: {title} {score}")
    assert f"majority class {metrics['majority_class'][metrics['metric']]:.3f}" in headline
    save_comparison_plot(list(build_comparison_rows("aid", metrics)), tmp_path / "comparison.png")
