"""Record the workspace, models and predictions of a release, for the upgrade tests.

Run it with an interpreter that has the release's dependencies:

    python tests/upgrades/record_release.py COMMIT

It writes `releases/COMMIT/`. The checkpoints are tiny and randomly initialised, and all posts and
labels are model-written. This file must stay valid for the Python version of each release.
"""

import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
# MLflow stores absolute paths, so this one is fixed and names no user or machine.
BUILD_DIRECTORY = Path("/tmp/crisisflow-fixture")
SOURCE_DIRECTORY = BUILD_DIRECTORY / "source"
SAMPLE_DIRECTORY = SOURCE_DIRECTORY / "crisisflow/sample"
MAX_ARCHIVE_BYTES = 500_000
ARCHIVES = {"exports": "exports", "mlruns": "workspace/mlruns", "workspace": "workspace"}
EXCLUDED_NAMES = {".crisisflow", "__pycache__", "hooks", "tmp"}

COMMON_RECIPE = """
search: {trials: 0}
architectures:
  encoder: {checkpoint: ./checkpoints/encoder, frozen_share: 0.5, epochs: 3, learning_rate: 0.01}
  tfidf: {max_ngram: 1}
"""
WORKSPACE_RECIPE = f"""
models:
  relevance: {{target: relevance, members: [encoder, tfidf, keywords]}}
  hazard: {{target: hazard, members: [keywords]}}
  need: {{target: need, members: [tfidf]}}
distilled:
  triage:
    margin: 1.0
    student: {{checkpoint: ./checkpoints/encoder, layers: 1, epochs: 4, learning_rate: 0.01}}
split: {{test_events: [denholm_floods_2023], min_hazard_events: 1, folds: 2}}
mask: {{mode: none}}
{COMMON_RECIPE}"""
SCHEDULE = "epochs: 3, batch_size: 8, learning_rate: 0.01, weight_decay: 0, dropout: 0"
ARCHITECTURES_RECIPE = f"""
models:
  lexicon: {{target: informative, members: [words], mask: {{mode: lexicon}}}}
  multimodal: {{target: informative, members: [photo, fusion], mask: {{mode: ner}}}}
split: {{protocol: grouped, test_share: 0.2, folds: 2}}
mask: {{ner_model: ./checkpoints/ner}}
{COMMON_RECIPE}
  photo: {{checkpoint: "local-dir:checkpoints/photo", size: 32}}
  words: {{kind: words, network: lstm, vocabulary: 200, max_tokens: 24, embedding: 4, layers: 1,
    width: 4, class_weight: 0, {SCHEDULE}}}
  fusion: {{kind: fusion, text: encoder, photo: photo, join: concatenation, width: 4,
    parts_first: false, class_weight: 0, {SCHEDULE}}}
"""
TEAM_POSTS = [
    (f"Kestrel reached the {location} {suffix}", "disaster", "caution_and_advice")
    for location in ("harbour", "market", "school", "station", "park", "farm")
    for suffix in ("an hour ago, stay indoors", "so Mirela Okonjo says to call 555 0142")
]
TEXTS = [
    "The river burst its banks overnight, families on Mill Lane are being evacuated by boat",
    "Strong quake just hit Lisbon, the old bridge has collapsed and the power is out",
    "We are collecting blankets and bottled water for people who lost their homes in the wildfire",
    "That guitar solo was absolute fire, best gig I have been to all year",
    "#Kestrel reached the beach, stay indoors https://example.org/a",
    "Mirela Okonjo says to call 555 0142",
    "El río se desbordó esta noche y necesitamos ayuda en el pueblo",
]
PREDICT_PROGRAM = """
import json, sys, crisisflow, pandas
posts = pandas.DataFrame(json.loads(sys.argv[1]))
tables = {name: crisisflow.load(name).predict(posts) for name in sys.argv[2:]}
print(json.dumps({
    name: json.loads(table.drop(columns=posts.columns, errors="ignore").to_json(orient="records"))
    for name, table in tables.items()
}))
"""


def run_command(directory, *command):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(SOURCE_DIRECTORY),
        "LOGNAME": "user",
        **dict.fromkeys(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"], "user"),
        **dict.fromkeys(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"], "user@example.org"),
    }
    arguments = [str(argument) for argument in command]
    return subprocess.check_output(arguments, cwd=directory, env=environment)


def create_checkpoints(directory):
    import timm
    import torch
    import transformers
    from safetensors.torch import save_file

    torch.manual_seed(0)
    text = (SAMPLE_DIRECTORY / "kaggle/train.csv").read_text().lower()
    words = [word for word, _ in Counter(re.findall("[a-z]+", text)).most_common(200)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary, model_max_length=128)
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=128,
        id2label={0: "O", 1: "B-LOC", 2: "B-PER"},
    )
    ner = transformers.BertForTokenClassification(config)
    ner.classifier.bias.data[0] = 0.1  # so that it tags a minority of the tokens
    for name, model in {"encoder": transformers.BertModel(config), "ner": ner}.items():
        model.save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)

    backbone = timm.create_model("test_efficientnet")
    for parameter in backbone.parameters():
        if parameter.ndim > 1:  # weights with two distinct values compress well
            parameter.data = parameter.sign() * (2 / parameter[0].numel()) ** 0.5
    (directory / "photo").mkdir()
    save_file(backbone.state_dict(), directory / "photo/model.safetensors")
    config = {"architecture": "test_efficientnet", "pretrained_cfg": backbone.pretrained_cfg}
    (directory / "photo/config.json").write_text(json.dumps(config))


def create_workspace(name, recipe, source, checkpoint_names):
    root = BUILD_DIRECTORY / name
    recipe_path = root.with_suffix(".yaml")
    recipe_path.write_text(recipe)
    run_command(BUILD_DIRECTORY, "crisisflow", "init", root, "--recipe", recipe_path)
    run_command(root, "crisisflow", "data", "add", source, SAMPLE_DIRECTORY / source)
    for checkpoint in checkpoint_names:
        relative_path = Path("checkpoints", checkpoint)
        shutil.copytree(BUILD_DIRECTORY / relative_path, root / relative_path)
    return root


def train_and_commit(root, message, *options):
    run_command(root, "crisisflow", "run", *options)
    run_command(root, "git", "add", "--all")
    run_command(root, "git", "commit", "--message", message)


def export_models(root, references):
    paths = [f"../exports/{reference.replace('@', '-')}" for reference in references]
    for reference, path in zip(references, paths, strict=True):
        run_command(root, "crisisflow", "export", path, "--model", reference)
    return paths


def record_predictions(root, posts, references):
    output = run_command(root, "python", "-c", PREDICT_PROGRAM, json.dumps(posts), *references)
    return [
        {"model": reference, "posts": posts, "expected": rows}
        for reference, rows in json.loads(output).items()
    ]


def record_workspace():
    """Train twice: version 2 has adapters, and its triage falls back to ensembles."""
    root = create_workspace("workspace", WORKSPACE_RECIPE, "crisislex", ["encoder"])
    params = (root / "params.yaml").read_text()
    user_edit = "# Agreed with the duty officer.\nseed: 7  # do not change"
    (root / "params.yaml").write_text(params.replace("seed: 13", user_edit))
    train_and_commit(root, "Train on the sample")

    with (BUILD_DIRECTORY / "labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("text", "relevance", "need"), *TEAM_POSTS])
    run_command(root, "crisisflow", "data", "add", "team", BUILD_DIRECTORY / "labels.csv")
    train_and_commit(root, "Adapt to the team's labels", "--set", "distilled.triage.margin=0.0")
    run_command(root, "git", "gc", "--aggressive", "--prune=now")

    versions = [f"{name}@{number}" for name in ("relevance", "need", "triage") for number in (1, 2)]
    exports = export_models(root, ["relevance@2", "triage@1", "triage@2"])
    return record_predictions(root, {"text": TEXTS}, [*versions, "hazard@1", *exports])


def record_architectures():
    """Export the remaining architectures and maskers. Their workspace is too large to keep."""
    checkpoint_names = ["encoder", "ner", "photo"]
    root = create_workspace("architectures", ARCHITECTURES_RECIPE, "crisismmd", checkpoint_names)
    run_command(root, "dvc", "repro")
    images = [f"../exports/image-{index}.jpg" for index in range(2)]
    for source, path in zip(sorted(SAMPLE_DIRECTORY.rglob("*.jpg")), images, strict=False):
        shutil.copyfile(source, root / path)
    lexicon, multimodal = export_models(root, ["lexicon@1", "multimodal@1"])
    return [
        *record_predictions(root, {"text": TEXTS}, [lexicon]),
        *record_predictions(root, {"text": TEXTS[:2], "image": images}, [multimodal]),
    ]


def remove_report_images(root):
    """Delete plots and Great Expectations' assets, also from DVC's cache: they are 9 MB."""
    for path in [*root.rglob("*.png"), *root.glob("**/data_docs/static/**/*")]:
        if path.is_file():
            md5 = hashlib.md5(path.read_bytes()).hexdigest()
            (root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]).unlink(missing_ok=True)
            path.unlink()
    for path in root.rglob("report.html"):
        path.write_bytes(re.sub(rb"data:image/[^\"]+", b"data:,", path.read_bytes()))


def filter_member(member):
    if EXCLUDED_NAMES.intersection(Path(member.name).parts):
        return None
    if member.isfile():
        content = (BUILD_DIRECTORY / member.name).read_bytes()
        for local_path in (sys.prefix, str(REPOSITORY), f"{Path.home()}/"):
            if local_path.encode() in content:
                raise ValueError(f"{member.name} contains the local path {local_path}")
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archives(output_directory):
    """Move each directory of `ARCHIVES` into its archive."""
    remove_report_images(BUILD_DIRECTORY / "workspace")
    for name, directory in ARCHIVES.items():
        path = output_directory / f"{name}.tar.xz"
        with tarfile.open(path, "w:xz", preset=9) as archive:
            archive.add(BUILD_DIRECTORY / directory, directory, filter=filter_member)
        if path.stat().st_size > MAX_ARCHIVE_BYTES:
            raise ValueError(f"{path} has {path.stat().st_size} bytes; max is {MAX_ARCHIVE_BYTES}")
        shutil.rmtree(BUILD_DIRECTORY / directory)


def record_release(commit):
    (BUILD_DIRECTORY / "exports").mkdir(parents=True)
    source_archive = BUILD_DIRECTORY / "source.zip"
    run_command(REPOSITORY, "git", "archive", "--output", source_archive, commit)
    shutil.unpack_archive(source_archive, SOURCE_DIRECTORY)
    create_checkpoints(BUILD_DIRECTORY / "checkpoints")
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(record_workspace), executor.submit(record_architectures)]
    cases = [case for future in futures for case in future.result()]

    output_directory = Path(__file__).with_name("releases") / commit
    output_directory.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{json.dumps(case)}\n" for case in cases)
    (output_directory / "predictions.jsonl").write_text(lines)
    write_archives(output_directory)
    shutil.rmtree(BUILD_DIRECTORY)


if __name__ == "__main__":
    record_release(sys.argv[1])
