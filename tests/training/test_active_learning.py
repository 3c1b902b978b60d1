import numpy as np
import pandas as pd
import pytest
from support import KeywordModel, load_default_params, write_file

from crisisflow import CrisisflowError
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.training.acquisition import select_informative_posts
from crisisflow.training.active_learning import ActiveLearningSampler

TWEET_ID = "1234567890123456789"


def sample_posts(feed_path, labeled_text):
    labeled_posts = pd.DataFrame(
        {"id": None, "text": [labeled_text], "image_hash": None}, dtype=object
    )
    sampler = ActiveLearningSampler(KeywordModel(), load_default_params(), labeled_posts)
    return sampler.sample_posts(BatchScoringJob(feed_path, None), 10)


def test_acquisition_selects_uncertain_and_diverse_posts():
    topics = {"boats needed river": 0.5, "bridge closed road": 0.6, "nice lunch today": 0.99}
    texts = pd.Series([f"{topic} x{index}" for topic in topics for index in range(20)])
    confidences = pd.Series(np.repeat(list(topics.values()), 20))

    selected = select_informative_posts(texts, confidences, 6)

    assert {index // 20 for index in selected} == {0, 1}
    assert selected.is_unique
    assert len(select_informative_posts(texts, confidences, 100)) == 60


def test_sampler_excludes_duplicates_and_labeled_posts(tmp_path):
    lines = [
        "ID,Text,relevance",
        f"{TWEET_ID},Boats needed on Mill Lane,disaster",
        "2,RT @ana: boats needed on mill lane http://t.co/x,disaster",
        "3,RT @ben: The bridge is down,disaster",
        ",Nice lunch,disaster",
        "5,http://t.co/y,disaster",
    ]
    feed_path = write_file(tmp_path / "feed.csv", "\n".join(lines))

    posts = sample_posts(feed_path, "The bridge is down")

    assert set(posts["id"]) == {TWEET_ID, "feed:5"}
    assert "relevance" not in posts


def test_sampler_rejects_feed_without_unlabeled_posts(tmp_path):
    feed_path = write_file(tmp_path / "feed.csv", "text\nThe bridge is down\n")
    with pytest.raises(CrisisflowError, match="has no unlabeled post"):
        sample_posts(feed_path, "The bridge is down")


class LabelSetModel(Predictor):
    """A stub whose score for a label set is the number at the end of the text."""

    def __init__(self):
        super().__init__(
            {"aid": ["water", "food"]}, frozenset({"text"}), multi_label_targets=["aid"]
        )

    def predict_row_proba(self, rows):
        raise NotImplementedError

    def _predict_batch(self, rows):
        return [Prediction(("",), (int(row.text.split()[-1]) / 100,)) for row in rows]


def test_two_label_target_is_not_scored_as_a_binary_one(tmp_path):
    feed_path = write_file(tmp_path / "feed.csv", "text\nQuiet night 65\nSupplies gone 26\n")
    labeled_posts = pd.DataFrame(columns=["id", "text", "image_hash"])
    sampler = ActiveLearningSampler(LabelSetModel(), load_default_params(), labeled_posts)
    posts = sampler.sample_posts(BatchScoringJob(feed_path, None), 1)
    assert list(posts["text"]) == ["Supplies gone 26"]
