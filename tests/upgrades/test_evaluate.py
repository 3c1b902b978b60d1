"""`crisisflow evaluate` measures the models that a release exported."""

import pandas as pd
from workspaces import run_cli

import crisisflow
from crisisflow.files import read_json

POSTS = pd.DataFrame(
    {
        "text": ["The river flooded our street", "Nice lunch today", "The bridge collapsed", None],
        "image": ["image-0.jpg", "image-1.jpg", "absent.jpg", "image-0.jpg"],
        "relevance": ["disaster", "not_disaster", "disaster", "disaster"],
        "informative": ["informative", "not_informative", "informative", "informative"],
    }
)


def test_text_image_and_distilled_models_are_evaluated(root):
    directory = root.parent / "exports"
    POSTS.to_csv(directory / "posts.csv", index=False)
    options = [f"--model={name}" for name in ("./relevance-2", "./triage-2", "./multimodal-1")]
    run_cli(directory, "evaluate", "posts.csv", *options, "--output=out.json", "--report=out.html")
    output = read_json(directory / "out.json")
    ensemble, triage, multimodal = output["models"].values()

    predictions = crisisflow.load(directory / "triage-2").predict(POSTS[["text"]]).head(3)
    accuracy = (predictions["relevance"] == POSTS["relevance"].head(3)).mean()
    assert triage["accuracy"] == triage["targets"]["relevance"]["accuracy"] == round(accuracy, 4)
    assert (ensemble["posts"], sum(ensemble["excluded_rows"].values())) == (3, 1)
    assert (multimodal["posts"], multimodal["modalities"]["posts"]) == (4, 2)
    assert [comparison["posts"] for comparison in output["comparisons"]] == [3]
