"""Image and multimodal models, trained on the sample's synthetic images."""

import shutil
from base64 import b64encode

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from support import (
    SAMPLE_DIRECTORY,
    SAMPLE_IMAGES,
    SMALL_BACKBONE,
    SMALL_ENCODER,
    run_command,
    write_file,
)
from workspaces import init_workspace, run_cli, set_params

import crisisflow
from crisisflow.files import read_json
from crisisflow.serving.app import create_app
from crisisflow.serving.reloader import ModelReloader

pytestmark = pytest.mark.slow
RECIPE = f"""
models:
  informative:
    target: informative
    labels: agreed
    members: [tfidf, photo]
    vote: {{rule: learned}}
  damage: {{target: damage, labels: photo, members: [photo], split: {{test_share: 0.0}}}}
split: {{protocol: grouped, test_share: 0.25, folds: 3}}
mask: {{mode: none}}
search: {{trials: 2}}
architectures:
  photo: {{checkpoint: {SMALL_BACKBONE}, size: 96}}
"""
PYFUNC_SCRIPT = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri("sqlite:///mlflow.db")
model = mlflow.pyfunc.load_model("models:/informative@champion")
print(model.predict(pd.DataFrame({"image": sys.argv[1:]})).to_csv(index=False))
"""


@pytest.fixture(scope="module")
def workspace(build_once, prefect_variables):
    def train(directory):
        root = init_workspace(directory / "workspace", RECIPE)
        corpus_directory = shutil.copytree(SAMPLE_DIRECTORY / "crisismmd", directory / "crisismmd")
        missing_path, truncated_path, *_ = sorted(corpus_directory.rglob("*.jpg"))
        missing_path.unlink()
        write_file(truncated_path, truncated_path.read_bytes()[:900])
        run_cli(root, "data", "add", "crisismmd", corpus_directory)

        image_path = write_file(directory / "team.jpg", SAMPLE_IMAGES[0].read_bytes())
        table_path = write_file(directory / "team.csv", "Image,informative\nteam.jpg,Informative\n")
        run_cli(root, "data", "add", "team", table_path)
        image_path.unlink()
        return run_command(root, "crisisflow", "run", variables=prefect_variables)

    directory, _ = build_once("images", train)
    return directory / "workspace"


def test_metrics_count_images_and_cover_each_modality(workspace):
    metrics = read_json(workspace / "reports/informative/metrics.json")
    expected_counts = {"read": len(SAMPLE_IMAGES) - 1, "absent": 1, "unreadable": 1}
    assert metrics["data"]["photos"] == expected_counts
    for evaluation_split in ("seen", "out_of_fold"):
        modalities = metrics["parts"][evaluation_split]["modalities"]
        assert list(modalities) == ["posts", "text_alone", "photo_alone", "fused"]
        assert modalities["fused"]["accuracy"] > 0.85
    assert (workspace / "reports/informative/plots/modalities.png").exists()
    assert "modalities" not in read_json(workspace / "reports/damage/metrics.json")


def test_user_image_without_text_is_copied_and_trained_on(workspace):
    train = pd.read_parquet(workspace / "build/models/informative/mask/train.parquet")
    (images,) = train.loc[train["own"], "photos"]
    assert (workspace / images[0]["path"]).read_bytes() == SAMPLE_IMAGES[0].read_bytes()


def test_registered_model_reproduces_evaluated_predictions(workspace):
    test = pd.read_parquet(workspace / "build/models/informative/mask/test.parquet")
    posts = test.assign(image=[[image["path"] for image in images] for images in test["photos"]])
    results = crisisflow.load("informative", workspace).predict(posts, image_folder=workspace)
    predictions = pd.read_parquet(workspace / "reports/informative/predictions.parquet")
    expected = predictions.loc[predictions["part"] == "seen", "predicted_score"]
    assert list(results["informative_score"]) == pytest.approx(list(expected), abs=0.005)


def test_predict_uses_available_modalities_and_reports_missing_ones(workspace, tmp_path):
    write_file(tmp_path / "a.jpg", SAMPLE_IMAGES[0].read_bytes())
    write_file(tmp_path / "truncated.jpg", SAMPLE_IMAGES[0].read_bytes()[:900])
    cells = ["a.jpg", f"a.jpg;{SAMPLE_IMAGES[1]}", "", "absent.jpg", "truncated.jpg"]
    rows = [f"7,{text},{cell}" for text in ("Flood", "") for cell in cells]
    input_path = write_file(tmp_path / "input.csv", "\n".join(["id,text,image", *rows]))

    def predict_table(model_name):
        output_path = tmp_path / f"{model_name}.csv"
        run_cli(workspace, "predict", input_path, "--model", model_name, "--output", output_path)
        return pd.read_csv(output_path, keep_default_na=False)

    multimodal = predict_table("informative")
    assert list(multimodal["informative"] != "") == [True] * 7 + [False] * 3
    assert list(multimodal["error"][:3]) == [""] * 3
    assert multimodal["informative_score"][3] == multimodal["informative_score"][2]
    assert multimodal["error"][3].endswith("absent.jpg is missing")
    assert "truncated.jpg is corrupt or truncated" in multimodal["error"][4]
    assert multimodal["error"][7] == "no text and no photo"
    image_only = predict_table("damage")
    assert list(image_only["damage"] != "") == [True, True, False, False, False] * 2
    assert image_only["error"][7] == "no photo"


def test_images_appear_in_heatmaps_reports_and_suggestions(workspace, tmp_path):
    feed_path = tmp_path / "feed.csv"
    pd.DataFrame({"text": "Bridge down", "image": [*SAMPLE_IMAGES[:40:4], None]}).to_csv(feed_path)
    options = "--model", "informative", "--explain", "--report", tmp_path / "situation.html"
    run_cli(workspace, "predict", feed_path, "--output", tmp_path / "output.csv", *options)
    heatmap_paths = pd.read_csv(tmp_path / "output.csv")["informative_maps"]
    assert list(heatmap_paths.notna()) == [True] * 10 + [False]
    assert Image.open(heatmap_paths[0]).size == (448, 448)
    assert "data:image/jpeg" in (tmp_path / "situation.html").read_text()
    assert "data:image/jpeg" in (workspace / "reports/damage/report.html").read_text()

    options = "--model", "damage", "--count", 3, "--output", tmp_path / "sheet.csv"
    run_cli(workspace, "suggest", feed_path, *options)
    assert pd.read_csv(tmp_path / "sheet.csv")["image"].nunique() == 3


def test_wrong_image_directory_is_an_error(workspace, tmp_path):
    path = write_file(tmp_path / "input.csv", "image,need\na.jpg,\nb.jpg,\n")
    predict = "predict", path, "--model", "damage", "--output", tmp_path / "output.csv"
    for arguments in (predict, ("data", "add", "other", path)):
        assert "image directory looks wrong" in run_cli(workspace, *arguments, exit_code=1).stderr


def test_pyfunc_and_http_score_a_base64_image(workspace):
    encoded_image = b64encode(SAMPLE_IMAGES[0].read_bytes()).decode()
    predictor = crisisflow.load("informative", workspace)
    expected = predictor.predict([{"image": SAMPLE_IMAGES[0]}]).iloc[0]

    result = run_command(workspace, "python", "-c", PYFUNC_SCRIPT, encoded_image)
    header, row = result.stdout.split()
    assert header == "informative,informative_score,error"
    assert row == f"{expected['informative']},{expected['informative_score']},"

    client = TestClient(create_app(ModelReloader("informative", workspace), None))
    posts = [{"image": encoded_image}, {"image": [f"data:image/jpeg;base64,{encoded_image[:400]}"]}]
    complete, truncated = client.post("/predict", json={"posts": posts}).json()["predictions"]
    assert complete["informative_score"] == expected["informative_score"]
    assert truncated["error"].startswith("the image of 300 bytes")


@pytest.mark.usefixtures("shared_prefect_server")
def test_fusion_recipe_cross_validates_by_event(tmp_path):
    root = init_workspace(tmp_path, "paper-a", "crisismmd")
    set_params(
        root,
        "events=all",
        "split={protocol: unseen-events, folds: 2}",
        "architectures.fusion.epochs=8",
        f"architectures.encoder.checkpoint={SMALL_ENCODER}",
        f"architectures.photo.checkpoint={SMALL_BACKBONE}",
    )
    run_command(root, "crisisflow", "run", "product")
    train = pd.read_parquet(root / "build/models/product/mask/train.parquet")
    assert train.groupby("fold")["event"].nunique().tolist() == [1, 1]
    metrics = read_json(root / "reports/product/metrics.json")
    assert metrics["members"]["fusion"]["accuracy"] > 0.8
    assert [event["modalities"]["posts"] for event in metrics["per_event"].values()] == [32, 32]
