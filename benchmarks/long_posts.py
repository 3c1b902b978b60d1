"""Recall of help requests inside off-topic text, by window size and pooling rule.

Usage: python benchmarks/long_posts.py DATA_DIRECTORY TRIAGE_DIRECTORY [--ablate]

DATA_DIRECTORY has `crisislex` and `messages`. No test event is read.
"""

import sys
import time
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from crisisflow.config.architectures import TfidfConfig
from crisisflow.config.preprocessing import NormalizationConfig
from crisisflow.files import write_json
from crisisflow.heads import create_heads
from crisisflow.inference.base import Predictor
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.manifest import MASKER_DIRECTORY, MEMBERS_DIRECTORY
from crisisflow.inference.triage import TriagePredictor
from crisisflow.models.base import Dataset
from crisisflow.models.member import save_member
from crisisflow.models.taggers import LEXICON_FILE
from crisisflow.models.voting import Voting
from crisisflow.text.cleaning import clean_text
from crisisflow.text.language import find_unsupported_languages
from crisisflow.text.windows import list_window_spans
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.types import Array, Post

TRAINING_EVENTS = ["2012_Sandy_Hurricane", "2013_Boston_Bombings", "2013_Oklahoma_Tornado"]
VALIDATION_EVENTS = ["2013_Alberta_Floods", "2013_Queensland_Floods"]
POST_COUNT = 150
WINDOW_SIZES = (16, 24, 32, 64)
MAX_OFF_TOPIC_PROBABILITY = 0.15
TWEETS_PER_POST = 10
POSITIONS = {"start": 0, "middle": TWEETS_PER_POST // 2, "end": TWEETS_PER_POST}
POOLING_RULES: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "max": np.max,
    "top two": lambda scores: expit(logit(np.sort(scores)[-2:]).mean()),
    "max, odds / count": lambda scores: expit(logit(scores.max()) - np.log(len(scores))),
}


def read_tweets(data_directory: Path, events: list[str], label: str) -> list[str]:
    directory = data_directory / "crisislex/CrisisLexT6"
    paths = [directory / event / f"{event}-ontopic_offtopic.csv" for event in events]
    tweets = pd.concat(pd.read_csv(path, skipinitialspace=True) for path in paths)
    return list(tweets.loc[tweets["label"] == label, "tweet"].sample(4000, random_state=0))


def read_requests(data_directory: Path, split: str) -> list[str]:
    messages = pd.read_csv(data_directory / f"messages/disaster_response_{split}.csv", dtype=str)
    is_request = (messages["genre"] == "direct") & (messages["request"] == "1")
    return list(messages.loc[is_request, "message"].sample(frac=1, random_state=0))


def train_tfidf_ensemble(
    data_directory: Path, triage: TriagePredictor, model_directory: Path
) -> EnsemblePredictor:
    """Train one uncalibrated TF-IDF fold on the training events and requests."""
    positives = read_tweets(data_directory, TRAINING_EVENTS, "on-topic")[:2000]
    positives += read_requests(data_directory, "training")[:2000]
    negatives = read_tweets(data_directory, TRAINING_EVENTS, "off-topic")
    cleaning_config = triage.manifest.clean
    posts = [Post(clean_text(text, cleaning_config) or "_") for text in positives + negatives]
    dataset = Dataset(posts, np.repeat([0, 1], [len(positives), len(negatives)])[:, None])
    heads = create_heads(triage.classes["relevance"])
    config = TfidfConfig(kind="tfidf", class_weight=0.5, max_ngram=2, c=5)
    fold = train_fold(config, FoldData(dataset, dataset, heads), 0, model_directory)
    member_directory = model_directory / MEMBERS_DIRECTORY / "tfidf"
    save_member(member_directory, config, heads, [fold.weights], model_directory)
    write_json(model_directory / MASKER_DIRECTORY / LEXICON_FILE, {})
    manifest = EnsembleManifest(
        target="relevance",
        classes=triage.classes["relevance"],
        clean=cleaning_config,
        normalise=NormalizationConfig(**dict.fromkeys(NormalizationConfig.model_fields, False)),
        languages="all",
        members={"tfidf": config},
        folds=1,
        voting=Voting(rule="mean", tallies={}),
    )
    return EnsemblePredictor(model_directory, manifest=manifest)


def build_conditions(data_directory: Path, triage: TriagePredictor) -> dict[str, list[str]]:
    """Return cleaned posts by condition. Each request is inserted among ten off-topic tweets."""

    def select_english(texts: list[str]) -> list[str]:
        cleaned = pd.Series([clean_text(text, triage.manifest.clean) for text in texts])
        return list(cleaned[(cleaned != "") & ~find_unsupported_languages(cleaned, ["en"])])

    tweets = select_english(read_tweets(data_directory, VALIDATION_EVENTS, "off-topic"))
    requests = select_english(read_requests(data_directory, "validation"))[:POST_COUNT]
    groups = np.reshape(tweets[: POST_COUNT * TWEETS_PER_POST], (POST_COUNT, -1)).tolist()
    conditions = {"request alone": requests}
    for name, index in POSITIONS.items():
        conditions[name] = [
            " ".join([*group[:index], request, *group[index:]])
            for group, request in zip(groups, requests, strict=True)
        ]
    conditions["off-topic, long"] = [" ".join(group) for group in groups]
    conditions["off-topic, short"] = tweets
    return conditions


def compare_pooling_rules(
    model: Predictor, threshold: float, conditions: dict[str, list[str]]
) -> pd.DataFrame:
    """Return the pass rate of the long conditions, for each window size and pooling rule."""
    rates: dict[tuple[int, str], dict[str, float]] = {}
    for window_size in WINDOW_SIZES:
        for name in [*POSITIONS, "off-topic, long"]:
            window_lists = [list_windows(text, window_size) for text in conditions[name]]
            rows = [InputRow.from_text(window) for windows in window_lists for window in windows]
            scores = model.predict_row_proba(rows)["relevance"][:, 0]
            scores_by_post = np.split(scores, np.cumsum(list(map(len, window_lists)))[:-1])
            for rule, pool_scores in POOLING_RULES.items():
                passes = [pool_scores(post_scores) >= threshold for post_scores in scores_by_post]
                rates.setdefault((window_size, rule), {})[name] = float(np.mean(passes))
    return pd.DataFrame(rates).T


def compare_window_sizes(triage: TriagePredictor, conditions: dict[str, list[str]]) -> pd.Series:
    """Return the recall of short requests that pass alone, among tweets that score low alone."""

    def predict_relevance(texts: list[str]) -> Array:
        return triage.predict_row_proba(list(map(InputRow.from_text, texts)))["relevance"][:, 0]

    threshold = triage.manifest.threshold
    tweets = conditions["off-topic, short"][:500]
    tweets = list(compress(tweets, predict_relevance(tweets) < MAX_OFF_TOPIC_PROBABILITY))
    requests = [text for text in conditions["request alone"] if len(text.split()) <= 14]
    requests = list(compress(requests, predict_relevance(requests) >= threshold))
    generator = np.random.default_rng(0)
    texts = [
        " ".join([*generator.choice(tweets, 3), request, *generator.choice(tweets, 3)])
        for request in requests
    ]
    recalls = {}
    for window_size in WINDOW_SIZES:
        scores = [predict_relevance(list_windows(text, window_size)).max() for text in texts]
        recalls[window_size] = np.mean(np.array(scores) >= threshold)
    return pd.Series(recalls, name=f"{len(texts)} short requests")


def list_windows(text: str, window_size: int) -> list[str]:
    return [text[start:end] for start, end in list_window_spans(text, window_size)]


def measure_pass_rates(model: Predictor, conditions: dict[str, list[str]]) -> pd.DataFrame:
    results = {}
    for name, texts in conditions.items():
        start_time = time.process_time()
        predictions = model.predict(texts)
        results[name] = {
            "passed": (predictions["relevance"] == "disaster").mean(),
            "flagged": predictions["error"].notna().mean(),
            "CPU ms per post": 1000 * (time.process_time() - start_time) / len(texts),
        }
    return pd.DataFrame(results).T


def main() -> None:
    data_directory = Path(sys.argv[1])
    triage = TriagePredictor(Path(sys.argv[2]))
    conditions = build_conditions(data_directory, triage)
    print(compare_window_sizes(triage, conditions).round(2))
    with TemporaryDirectory() as directory:
        tfidf = train_tfidf_ensemble(data_directory, triage, Path(directory))
    for model, threshold in ((triage, triage.manifest.threshold), (tfidf, 0.5)):
        print(type(model).__name__)
        print(measure_pass_rates(model, conditions).round(3).to_string(), flush=True)
        if "--ablate" in sys.argv:
            print(compare_pooling_rules(model, threshold, conditions).round(2).to_string())


if __name__ == "__main__":
    main()
