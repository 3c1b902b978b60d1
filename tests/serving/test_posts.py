from types import SimpleNamespace

import pandas as pd
import pytest
from export_records import CASES, POST_ID
from fastapi.testclient import TestClient
from support import KeywordModel

from crisisflow.mlflow_model import PostClassifier
from crisisflow.serving.app import create_app
from crisisflow.serving.schemas import PredictRequest


@pytest.fixture(scope="module")
def client():
    model = SimpleNamespace(name="keywords", version="1", predictor=KeywordModel())
    return TestClient(create_app(SimpleNamespace(current=model), None))


def request_predictions(client, posts):
    response = client.post("/predict", json={"posts": posts})
    assert response.status_code == 200
    return response.json()["predictions"]


def list_expected_labels():
    return [
        case.text and ("disaster" if "flood" in case.text else "not_disaster")
        for case in CASES.values()
    ]


@pytest.mark.parametrize(
    ("post", "message"),
    [
        (None, "neither an object nor a string"),
        (["Flood"], "neither an object nor a string"),
        ({"text": {"en": "Flood"}}, "an object or a list"),
    ],
)
def test_invalid_post_does_not_fail_the_batch(post, message, client):
    invalid, valid = request_predictions(client, [post, {"text": "Flood", "created_at": 17}])
    assert (invalid["relevance"], valid["relevance"]) == (None, "disaster")
    assert message in PredictRequest(posts=[post]).posts[0].error


@pytest.mark.parametrize("image", ["photos/a.jpg", ["https://example.org/a.jpg"], 7, ["AA=="] * 21])
def test_invalid_image_is_an_error_and_never_a_path(image):
    (post,) = PredictRequest(posts=[{"photo": image}]).posts
    assert post.image.error
    assert not post.image.sources


def test_id_keeps_its_type_and_digits(client):
    posts = [{"tweet_id": int(POST_ID)}, {"id": None, "Tweet ID": "007"}, {"id": {"a": 1}}]
    assert [row["id"] for row in request_predictions(client, posts)] == [int(POST_ID), "007", None]


def test_server_reads_exports(client):
    predictions = request_predictions(client, [case.record for case in CASES.values()])
    assert [row["relevance"] for row in predictions] == list_expected_labels()
    assert "PostSchema" in client.get("/openapi.json").text


def test_mlflow_model_reads_exports_and_columns():
    classifier = PostClassifier()
    classifier.predictor = KeywordModel()
    results = classifier.predict(None, [case.record for case in CASES.values()])
    assert list(results["relevance"]) == list_expected_labels()
    for build_column in (list, tuple, pd.Series):
        results = classifier.predict(None, {"text": build_column(["Flood", "Lunch"])})
        assert list(results["relevance"]) == ["disaster", "not_disaster"]
