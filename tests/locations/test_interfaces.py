import gzip
import json
from types import SimpleNamespace

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from support import KeywordModel, write_file

from crisisflow.errors import CrisisflowError
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.serving.app import create_app

POSTS = ["Flood in Houston", "Flood on Mill Lane", "Lunch in Houston"]


def create_client(predictor, locate=False):
    model = SimpleNamespace(name="keywords", version="1", predictor=predictor)
    return TestClient(create_app(SimpleNamespace(current=model), None, locate))


def test_predict_locates_only_posts_that_pass():
    results = KeywordModel().predict(pd.DataFrame({"text": POSTS, "place": "input"}), locate=True)
    assert list(results["locations"].fillna("null")) == ["Houston", "Mill Lane", "null"]
    assert list(results["latitude"].notna()) == [True, False, False]
    assert list(results["place_input"]) == ["input"] * 3


def test_predict_continues_feed_of_locator():
    model = KeywordModel()
    locator = model.create_locator()
    model.predict(["Flood in Illinois", "Flood in Peoria, Illinois"], locate=locator)
    assert "Illinois" in model.predict("Flood in Springfield", locate=locator)["place"][0]
    assert model.predict("Flood in Springfield", locate=True)["place"].isna().all()


@pytest.mark.parametrize(("suffix", "open_file"), [("geojson", open), ("geojson.gz", gzip.open)])
def test_geojson_has_located_posts_as_points(suffix, open_file, tmp_path):
    source = write_file(tmp_path / "posts.csv", "\n".join(["text", *POSTS]))
    output = tmp_path / f"posts.{suffix}"
    BatchScoringJob(source, output).run(KeywordModel())
    with open_file(output, "rb") as stream:
        (feature,) = json.load(stream)["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx([-95.4, 29.8], abs=0.1)
    assert feature["properties"]["text"] == POSTS[0]


def test_server_shares_context_only_within_named_feed():
    client = create_client(KeywordModel(), locate=True)

    def request_prediction(text, **fields):
        return client.post("/predict", json={"posts": [text], **fields}).json()["predictions"][0]

    request_prediction("Flood in Peoria, Illinois", feed="a")
    request_prediction("Flood in Peoria, Illinois")
    assert "Illinois" in request_prediction("Flood in Springfield", feed="a")["place"]
    assert request_prediction("Flood in Springfield", feed="b")["place"] is None
    assert request_prediction("Flood in Springfield")["place"] is None
    assert "place" not in request_prediction("Flood in Houston", locate=False)


def test_model_without_text_refuses_to_locate():
    model = KeywordModel()
    model.input_fields = frozenset({"photos"})
    with pytest.raises(CrisisflowError, match="does not read"):
        model.predict(POSTS, locate=True)
    response = create_client(model).post("/predict", json={"posts": POSTS, "locate": True})
    assert response.status_code == 422
