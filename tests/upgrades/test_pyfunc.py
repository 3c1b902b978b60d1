"""Released versions load through plain MLflow in a process that has imported this crisisflow."""

import json
import sys

import mlflow.pyfunc
import pandas as pd
import pytest

from crisisflow.inference.base import Predictor
from crisisflow.registry.sqlite import SqliteRegistryReader

# Another CPU rounds differently, above all in bfloat16 and int8.
SCORE_TOLERANCE = 0.01


@pytest.fixture
def load_pyfunc(root, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow prepends each model's code

    def load_version(name, version):
        directory = SqliteRegistryReader(root).download_model(name, version)
        return mlflow.pyfunc.load_model(str(directory))

    return load_version


@pytest.mark.parametrize("name", ["need", "triage"])
def test_released_pyfunc_gives_recorded_predictions(name, release, load_pyfunc):
    cases = map(json.loads, (release / "predictions.jsonl").read_text().splitlines())
    case = next(case for case in cases if case["model"] == f"{name}@1")
    model = load_pyfunc(name, "1")
    assert isinstance(model.unwrap_python_model().model, Predictor)  # not the stored class
    predictions = model.predict(pd.DataFrame(case["posts"]))
    rows = json.loads(predictions[list(case["expected"][0])].to_json(orient="records"))
    assert rows == [pytest.approx(row, abs=SCORE_TOLERANCE) for row in case["expected"]]


def test_released_pyfunc_decodes_image_column_as_base64(load_pyfunc):
    python_model = load_pyfunc("need", "1").unwrap_python_model()
    posts = pd.DataFrame({"text": ["We need water"], "image": ["photo.jpg"]})
    with pytest.raises(mlflow.MlflowException, match="base64"):
        python_model.predict(None, posts)
