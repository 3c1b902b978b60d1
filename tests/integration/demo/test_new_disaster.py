"""The commands of docs/new-disaster.md, with a simulated annotator."""

import re
import shlex
from random import Random

import pandas as pd
import pytest
from openpyxl import load_workbook
from planted_posts import FILLER_WORDS, build_planted_texts, find_private_words
from support import ROOT, run_command
from workspaces import run_cli

import crisisflow
from crisisflow.files import read_json
from crisisflow.registry.client import MlflowRegistry

# Only the team's labels can teach a model that these everyday words describe a storm.
FEED_TEXTS = [
    f"#Kestrel reached {' '.join(Random(seed).sample(FILLER_WORDS, 5))} ward{seed} lane{seed}"
    for seed in range(100)
]
LABELS = {"relevance": "Disaster", "need": "caution and advice"}


def annotate_sheet(path):
    """Enter `LABELS` in every row except the last two."""
    workbook = load_workbook(path)
    sheet = workbook.worksheets[0]
    column_indexes = {cell.value: cell.column for cell in sheet[1]}
    for row_index in range(2, sheet.max_row - 1):
        for target in LABELS.keys() & column_indexes.keys():
            sheet.cell(row_index, column_indexes[target], LABELS[target])
    workbook.save(path)


def add_private_posts(root):
    rows = [f"{text},disaster," for text in build_planted_texts(4)]
    rows += [
        "Flood,disaster,Priyanka Okonkwo,this row has too many cells",
        "https://example.org/,disaster,",  # cleaning rejects it, and lists its id
    ]
    lines = [f"09175550142-{index},{row}\n" for index, row in enumerate(rows)]
    (root / "hotline.csv").write_text("".join(["id,text,relevance,need\n", *lines]))
    run_cli(root, "data", "add", "hotline", "hotline.csv")


def run_documented_commands(root):
    """Run each command of the page, and return their combined stderr."""
    log = ""
    for command in re.findall(r"(?m)^crisisflow .*", (ROOT / "docs/new-disaster.md").read_text()):
        _, *arguments = shlex.split(command)
        if arguments[:2] == ["data", "add"]:
            annotate_sheet(root / arguments[-1])
        if arguments[0] == "run":
            log += run_command(root, "crisisflow", *arguments).stderr
        else:
            log += run_cli(root, *arguments).stderr
    return log


def compute_caution_fraction(root, reference):
    results = crisisflow.load(reference, root).predict(FEED_TEXTS[1::2])
    return (results["need"] == "caution_and_advice").mean()


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_labeling_loop_adapts_and_promotes_without_retraining(workspace_copy, tmp_path):
    root = workspace_copy
    timestamps = pd.date_range("2026-03-01", periods=50, freq="h")
    feed = pd.DataFrame({"text": FEED_TEXTS[::2], "event": "storm_kestrel"})
    feed.assign(created_at=timestamps).to_csv(root / "feed.csv")
    add_private_posts(root)

    log = run_documented_commands(root)

    assert "adapting to" in log
    assert not re.search(r"trial \d|fold \d|distil@", log)
    for model_name in ("need", "triage"):
        decision = read_json(root / f"reports/{model_name}/verdict.json")
        (gain,) = (gain for gain in decision["by_new_event"] if gain["target"] == "need")
        assert gain["on"] == "posts of storm_kestrel"
        assert gain["ours"] > gain["theirs"]
        assert compute_caution_fraction(root, f"{model_name}@1") < 0.5
        assert compute_caution_fraction(root, f"{model_name}@2") > 0.5
        assert MlflowRegistry(root).get_aliases(model_name) == {"champion": "2"}, decision["checks"]
    assert pd.read_csv(root / "scored.csv")["relevance_words"].notna().any()
    assert "over time" in (root / "situation.html").read_text()

    run_cli(root, "export", tmp_path / "export", "--model", "triage@2")
    for directory in (root / "models", root / "mlruns", tmp_path / "export"):
        assert find_private_words(directory) == []
