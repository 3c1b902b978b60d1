"""`crisisflow evaluate` on small real TF-IDF models, as exported directories."""

import shutil

import numpy as np
import pandas as pd
import pytest
from planted_posts import FILLER_WORDS
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from support import load_default_params, write_file
from workspaces import run_cli

import crisisflow
from crisisflow.evaluation.candidate import Candidate
from crisisflow.evaluation.labeled_file.overlap import add_duplicate_groups, find_training_overlap
from crisisflow.files import read_json, write_json
from crisisflow.heads import create_heads, encode_head_labels
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.base import Dataset
from crisisflow.models.member import save_member
from crisisflow.models.multi_label import decode_label_sets, encode_label_sets
from crisisflow.models.voting import Voting
from crisisflow.paths import CLEAN_POSTS_FILE
from crisisflow.registry.resolution import resolve_model
from crisisflow.training.ensemble import fit_decision_rule
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.training.out_of_fold import OutOfFoldScores
from crisisflow.types import TEXT, Post

PARAMS = load_default_params()
CLASSES = {"level": ["very_high", "low"], "aid": ["water", "food"]}
KEYWORDS = np.array(["thirsty", "hungry"])


def generate_posts(post_count, seed, noise=0.1):
    """`aid` follows the keywords but for `noise`, and `level` is very high with `water`."""
    rng = np.random.default_rng(seed)
    keyword_mask = rng.random((post_count, 2)) < 0.4
    label_mask = keyword_mask ^ (rng.random((post_count, 2)) < noise)
    texts = [
        " ".join([*rng.choice(FILLER_WORDS, 2), *map(str, rng.integers(10**5, size=7)), *words])
        for words in (KEYWORDS[mask] for mask in keyword_mask)
    ]
    return pd.DataFrame(
        {
            "text": texts,
            "aid": decode_label_sets(label_mask, CLASSES["aid"]),
            "level": np.where(label_mask[:, 0], *CLASSES["level"]),
        }
    )


def add_post_columns(posts):
    posts = posts.assign(id="", source="team", photos=[()] * len(posts))
    return add_duplicate_groups(posts, PARAMS.clean, PARAMS.copies.similarity)


def export_model(directory, target, posts):
    """Train one fold on the even rows of `posts`, and calibrate it on the odd rows."""
    classes = CLASSES[target]
    is_multi_label = target == "aid"
    heads = create_heads(classes, is_multi_label)
    config = PARAMS.architectures["tfidf"]
    datasets = [
        Dataset(
            list(map(Post, rows["text"])), encode_head_labels(rows[target], classes, is_multi_label)
        )
        for rows in (posts[::2], posts[1::2])
    ]
    fold = train_fold(config, FoldData(*datasets, heads), 0, directory)
    save_member(directory / "members/tfidf", config, heads, [fold.weights], directory)
    write_json(directory / "masker/lexicon.json", {})
    manifest = EnsembleManifest(
        target=target,
        classes=classes,
        is_multi_label=is_multi_label,
        clean=PARAMS.clean,
        normalise=PARAMS.normalise,
        languages="all",
        members={"tfidf": config},
        folds=1,
        voting=Voting(rule="learned", tallies={}),
    )
    held_out = posts[1::2]
    fold_scores = fold.valid_scores[0][None, None]
    scores = OutOfFoldScores.from_text_scores(held_out, fold_scores, fold_scores).members
    modalities = np.full(len(held_out), TEXT)
    fit_decision_rule(manifest, "learned", scores, modalities, held_out[target]).save(directory)
    posts = add_post_columns(posts)
    predictions = posts.assign(target=target, part="out_of_fold", predicted=posts[target])
    candidate = Candidate(target, directory, {target: classes}, {}, predictions, posts, posts)
    candidate.save_record(directory / "ABOUT")
    return directory


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return {
        "level": export_model(directory / "level", "level", generate_posts(400, 0)),
        "random": export_model(directory / "random", "level", generate_posts(400, 1, noise=0.5)),
        "aid": export_model(directory / "aid", "aid", generate_posts(400, 0)),
    }


def evaluate_table(directory, table, *arguments):
    """Return the JSON output and the standard output."""
    content = table if isinstance(table, str | bytes) else table.to_csv(index=False)
    write_file(directory / "posts.csv", content)
    result = run_cli(directory, "evaluate", "posts.csv", "--output", "out.json", *arguments)
    return read_json(directory / "out.json"), result.stdout


def test_metrics_match_scikit_learn(models, tmp_path):
    posts = generate_posts(200, 2)
    metrics, _ = evaluate_table(tmp_path, posts, "--model", models["level"])
    predictions = crisisflow.load(models["level"]).predict(posts[["text"]], probabilities=True)
    labels = posts["level"]
    roc_auc = roc_auc_score(labels == "very_high", predictions["level_probability_very_high"])
    assert metrics["accuracy"] == round(accuracy_score(labels, predictions["level"]), 4)
    assert metrics["f1_macro"] == round(f1_score(labels, predictions["level"], average="macro"), 4)
    assert metrics["roc_auc"] == pytest.approx(roc_auc, abs=1e-3)
    assert metrics["trained_on"]["posts"] == 0
    assert {path.name for path in tmp_path.iterdir()} == {"posts.csv", "out.json"}


def test_label_spellings_and_column_options_do_not_change_the_metrics(models, tmp_path):
    posts = generate_posts(60, 2)
    expected, _ = evaluate_table(tmp_path, posts, "--model", models["level"])
    labels = posts["level"].map({"very_high": " Very High", "low": "LOW"})
    table = pd.DataFrame({"Body": posts["text"], "Level": labels})
    content = table.to_csv(index=False, sep=";").encode("utf-16")
    options = "--text-column", "Body", "--encoding", "utf-16"
    assert evaluate_table(tmp_path, content, "--model", models["level"], *options)[0] == expected


def test_class_of_the_primary_metric_can_have_punctuation(models, tmp_path):
    name = "1.5_&_(высокий)"
    directory = shutil.copytree(models["level"], tmp_path / "model")
    update = {"classes": [name, "low"], "metric": f"recall:{name}"}
    EnsembleManifest.load(directory).model_copy(update=update).save(directory)
    posts = generate_posts(60, 2).replace("very_high", "1.5 & (Высокий)")
    metrics, _ = evaluate_table(tmp_path, posts, "--model", directory, "--report", "page.html")
    assert metrics[f"recall_{name}"] == metrics["per_class"][name]["recall"]
    assert "Recall of 1.5_&amp;_(высокий)" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_multi_label_sets_and_indicator_columns_agree(models, tmp_path):
    posts = generate_posts(100, 2)
    true_mask = encode_label_sets(posts["aid"], CLASSES["aid"])
    reordered = posts.assign(aid=posts["aid"].replace("water;food", "Food, Water"))
    metrics, _ = evaluate_table(tmp_path, reordered, "--model", models["aid"])
    predicted = crisisflow.load(models["aid"]).predict(posts[["text"]])["aid"]
    expected_f1 = f1_score(true_mask, encode_label_sets(predicted, CLASSES["aid"]), average="micro")
    assert metrics["f1_micro"] == round(expected_f1, 4)
    assert metrics["accuracy"] == round((predicted == posts["aid"]).mean(), 4)
    indicators = posts[["text"]].join(pd.DataFrame(true_mask.astype(int), columns=CLASSES["aid"]))
    assert evaluate_table(tmp_path, indicators, "--model", models["aid"])[0] == metrics


def test_every_row_is_evaluated_or_counted(models, tmp_path):
    table = "text,level\nthirsty,very high\nhungry,\n@someone,low\na,b,c\nnice day,low\n"
    metrics, summary = evaluate_table(tmp_path, table, "--model", models["level"])
    assert (metrics["rows"], metrics["posts"]) == (5, 2)
    assert list(metrics["excluded_rows"].values()) == [1, 1, 1]
    assert "no label (line 3)" in summary
    assert "cannot score the post (line 4)" in summary


def test_retweets_of_training_posts_are_counted_and_left_out(models, tmp_path):
    new_posts = generate_posts(80, 2)
    retweets = generate_posts(400, 0).head(20)
    retweets["text"] = "RT @someone: " + retweets["text"].str.upper() + " https://example.org/a"
    expected, _ = evaluate_table(tmp_path, new_posts, "--model", models["level"])
    posts = pd.concat([new_posts, retweets])
    metrics, summary = evaluate_table(tmp_path, posts, "--model", models["level"])
    assert metrics["trained_on"]["posts"] == 20
    assert metrics["without_trained_on"]["accuracy"] == expected["accuracy"]
    assert "trained on 20 of these posts" in summary


def test_near_duplicates_are_found_if_the_workspace_has_the_training_posts(models, tmp_path):
    known_posts = pd.concat([generate_posts(400, 0), generate_posts(1, 2)], ignore_index=True)
    known_posts = add_post_columns(known_posts)
    (tmp_path / CLEAN_POSTS_FILE).parent.mkdir()
    known_posts[["id", "clean", "wording"]].to_parquet(tmp_path / CLEAN_POSTS_FILE)
    texts = known_posts["text"]
    posts = add_post_columns(pd.DataFrame({"text": [texts[0], f"{texts[1]} wow", texts[400]]}))
    reference = resolve_model(models["level"])
    overlap = find_training_overlap(posts, reference, tmp_path, 0.7)
    assert list(overlap.is_copy) == [True, False, False]
    assert list(overlap.is_near_duplicate) == [False, True, False]
    assert overlap.near_duplicate_coverage == 1
    assert not find_training_overlap(posts, reference, None, 0.7).is_near_duplicate.any()


def test_models_are_compared_by_target_and_the_report_has_no_text(models, tmp_path):
    posts = pd.concat([generate_posts(200, 2), generate_posts(400, 0).head(10)])
    options = [f"--model={models[name]}" for name in ("random", "aid", "level")]
    output, _ = evaluate_table(tmp_path, posts, *options, "--report", "page.html")
    scores = {name: metrics["accuracy"] for name, metrics in output["models"].items()}
    overall, without_training_posts = output["comparisons"]
    assert (overall["model"], overall["reference"]) == ("level", "random")
    assert overall["gain"] == pytest.approx(scores["level"] - scores["random"], abs=2e-4)
    assert overall["interval_95"][0] > 0
    assert (overall["posts"], without_training_posts["posts"]) == (210, 200)
    page = (tmp_path / "page.html").read_text()
    assert "Paired comparison of level with random" in page
    assert "thirsty" not in page


@pytest.mark.parametrize(
    ("table", "option", "message"),
    [
        ("text,level\nthirsty,lov\n", [], "line 2: unknown label 'lov' in 'level'. Did you mean"),
        ("text,label\nthirsty,low\n", [], "has no column level"),
        ("text,level\nthirsty,\n", [], "has no label for level"),
        ("text,level\n", [], "has no rows"),
        ("text,level\n@someone,low\n", [], "can score no labeled post"),
        ("text,level,level_score\nthirsty,low,0.9\n", [], "contains predictions"),
        ("text,level\nthirsty,low\n", ["--output", "posts.csv"], "must end in .json"),
    ],
)
def test_invalid_input_is_an_error(models, tmp_path, table, option, message):
    path = write_file(tmp_path / "posts.csv", table)
    arguments = "evaluate", path, "--model", models["level"], *option
    assert message in run_cli(tmp_path, *arguments, exit_code=1).stderr
    assert path.read_text() == table


def test_output_cannot_replace_a_json_input(models, tmp_path):
    path = write_file(tmp_path / "posts.json", '[{"text": "thirsty", "level": "low"}]')
    arguments = "evaluate", path, "--model", models["level"], "--output", "posts.json"
    assert "is the input file" in run_cli(tmp_path, *arguments, exit_code=1).stderr
