"""Time `triage` against its peers, from raw text to labels. Run it in a trained workspace.

    python benchmarks/triage.py AUTOGLUON_PYTHON [POSTS]

AUTOGLUON_PYTHON is the interpreter of an environment with autogluon.multimodal, onnx and
onnxruntime. All posts are unique, and neither the network nor an ensemble trained on them. The
peers score the first 3,000. Their scoring time is extrapolated, and their start-up time is not.
"""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from http_load import BATCH_SIZE, CLIENT_COUNT, send_batches

import crisisflow
from crisisflow.data.protocols import UNSUPPORTED_LANGUAGE
from crisisflow.inference.triage_manifest import TriageManifest
from crisisflow.registry.resolution import resolve_model

PEER_SCRIPT = Path(__file__).with_name("triage_peers.py")
CRISISFLOW_EXECUTABLE = Path(sys.executable).with_name("crisisflow")
COLD_START_COUNT = 5
OFF_TOPIC_FRACTION = 0.95
PEER_POST_COUNT = 3000
LATENCY_SAMPLE_SIZE = 500


def build_feeds(post_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a feed of test posts, and a feed in which `OFF_TOPIC_FRACTION` is off topic."""
    build_directory = Path("build/models")
    training_paths = [
        build_directory / "triage/teach/lessons.parquet",
        *build_directory.glob("*/mask/train.parquet"),
    ]
    training_posts = pd.concat(pd.read_parquet(path, columns=["group"]) for path in training_paths)
    posts = pd.read_parquet(build_directory / "relevance/split/posts.parquet")
    posts = posts[posts["role"] != UNSUPPORTED_LANGUAGE].drop_duplicates("clean")
    posts = posts[~posts["group"].isin(training_posts["group"])].sample(frac=1, random_state=0)
    test_posts = posts[posts["role"] == "test"]
    negative_count = round(post_count * OFF_TOPIC_FRACTION)
    negatives = posts[posts["label"] != "disaster"][:negative_count]
    positives = test_posts[test_posts["label"] == "disaster"][: post_count - negative_count]
    off_topic_feed = pd.concat([negatives, positives]).sample(frac=1, random_state=0)
    return test_posts[:post_count], off_topic_feed


def write_feed(feed: pd.DataFrame, directory: Path) -> Path:
    path = directory / "feed.csv"
    feed[["id", "text"]].to_csv(path, index=False, lineterminator="\r\n")
    return path


def time_call[ResultT](function: Callable[[], ResultT]) -> tuple[float, ResultT]:
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def time_command(*arguments: object) -> tuple[float, str]:
    """Return the command's duration in seconds, and its standard output."""
    command = list(map(str, arguments))
    return time_call(
        lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout
    )


def time_predict_command(feed: pd.DataFrame, directory: Path) -> float:
    feed_path = write_feed(feed, directory)
    output_path = directory / "output.csv"
    seconds, _ = time_command(CRISISFLOW_EXECUTABLE, "predict", feed_path, "--output", output_path)
    return seconds


def run_peer(python: str, *arguments: object) -> dict[str, float]:
    seconds, output = time_command(python, PEER_SCRIPT, *arguments)
    return {"seconds": seconds, **json.loads(output.splitlines()[-1])}


def time_pipelines(feed: pd.DataFrame, directory: Path, *options: object) -> dict[str, float]:
    """Time `transformers.pipeline` on a prefix of `feed`, and extrapolate `seconds` to all."""
    sample = feed[:PEER_POST_COUNT]
    metrics = run_peer(sys.executable, "pipeline", write_feed(sample, directory), *options)
    metrics["seconds"] += metrics["scoring_seconds"] * (len(feed) / len(sample) - 1)
    return metrics


def time_batches(texts: list[str], batch_size: int, locate: bool = False) -> list[float]:
    """Return the seconds per batch, in process, after a warm-up and with an empty cache."""
    predictor = crisisflow.load("triage")
    predictor.predict("Inundación en la ciudad #floodwarning", locate=locate)
    batches = map(list, batched(texts, batch_size, strict=False))
    return [time_call(partial(predictor.predict, batch, locate=locate))[0] for batch in batches]


def time_http_requests(texts: list[str]) -> float:
    """Return the seconds that `CLIENT_COUNT` concurrent clients take to score `texts`."""
    command = [str(CRISISFLOW_EXECUTABLE), "serve", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            base_url = server.stderr.readline().decode().split(" at ")[1].split(",")[0]
            run_client = partial(send_batches, base_url, texts)
            with ThreadPoolExecutor(CLIENT_COUNT) as executor:
                seconds, _ = time_call(lambda: list(executor.map(run_client, range(CLIENT_COUNT))))
            return seconds
        finally:
            server.terminate()


def compute_relative_recall(feed: pd.DataFrame, ungated_directory: Path) -> float:
    """Divide the model's recall by that of a copy without the gate, in `ungated_directory`."""
    shutil.copytree(resolve_model("triage").get_directory(), ungated_directory)
    manifest = TriageManifest.load(ungated_directory)
    manifest.model_copy(update={"gate": None}).save(ungated_directory)
    positive_texts = feed.loc[feed["label"] == "disaster", "text"]
    gated_count, ungated_count = (
        (crisisflow.load(model).predict(positive_texts)["relevance"] == "disaster").sum()
        for model in ("triage", ungated_directory)
    )
    return float(gated_count / ungated_count)


def print_comparison(label: str, value: float, peer_value: float, unit: str) -> None:
    speedup = value / peer_value if unit == "posts/s" else peer_value / value
    print(f"{label:<50}{value:>10,.2f}{peer_value:>10,.2f} {unit:<8}{speedup:>7.2f}x", flush=True)


def main(directory: Path, autogluon_python: str, post_count: int = 15_000) -> None:
    test_feed, off_topic_feed = build_feeds(post_count)
    texts = list(test_feed["text"])
    print(f"{len(test_feed):,} test posts, and {len(off_topic_feed):,} that are mostly off topic")
    print(f"{'':<50}{'triage':>10}{'peer':>10}")

    throughput = len(texts) / sum(time_batches(texts, len(texts)))
    locating_throughput = len(texts) / sum(time_batches(texts, len(texts), locate=True))
    print_comparison("With locations: without", locating_throughput, throughput, "posts/s")
    pipeline_metrics = time_pipelines(test_feed, directory, 3)
    sample_path = write_feed(test_feed[:PEER_POST_COUNT], directory)
    autogluon_metrics = run_peer(
        autogluon_python, "autogluon", sample_path, directory / "autogluon"
    )
    metrics_by_peer = {
        "pipeline": pipeline_metrics,
        "AutoGluon through ONNX": autogluon_metrics,
        "pipeline in bfloat16, sorted": time_pipelines(test_feed, directory, 1, "tuned"),
    }
    for peer, metrics in metrics_by_peer.items():
        print_comparison(f"Relevance: {peer}", throughput, metrics["posts_per_second"], "posts/s")

    print_comparison(
        "All targets with start-up: three pipelines",
        time_predict_command(test_feed, directory),
        pipeline_metrics["seconds"],
        "s",
    )
    print_comparison(
        "95% off topic: three pipelines",
        time_predict_command(off_topic_feed, directory),
        time_pipelines(off_topic_feed, directory, 3)["seconds"],
        "s",
    )
    relative_recall = compute_relative_recall(off_topic_feed, directory / "ungated")
    print(f"  the gate retains {relative_recall:.1%} of the recall")

    latency = statistics.median(time_batches(texts[:LATENCY_SAMPLE_SIZE], 1))
    peer_latency = autogluon_metrics["latency_seconds"]
    print_comparison("One post, warm: AutoGluon", 1000 * latency, 1000 * peer_latency, "ms")

    cold_starts = []
    peer_cold_starts = []
    for _ in range(COLD_START_COUNT):
        cold_starts.append(time_predict_command(test_feed[:1], directory))
        peer_cold_starts.append(time_pipelines(test_feed[:1], directory, 1)["seconds"])
    print_comparison(
        "Start to first result: pipeline",
        statistics.median(cold_starts),
        statistics.median(peer_cold_starts),
        "s",
    )

    in_process_throughput = len(texts) / sum(time_batches(texts, BATCH_SIZE))
    http_throughput = len(texts) / time_http_requests(texts)
    print_comparison(
        f"HTTP, batches of {BATCH_SIZE}: in process",
        http_throughput,
        in_process_throughput,
        "posts/s",
    )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), sys.argv[1], *map(int, sys.argv[2:]))
