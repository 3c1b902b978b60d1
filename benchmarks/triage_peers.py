"""Time one peer of benchmarks/triage.py in a separate process, and print the result as JSON.

    python triage_peers.py pipeline FEED MODEL_COUNT [tuned]
    python triage_peers.py autogluon FEED DIRECTORY    (in AutoGluon's environment)

FEED is a CSV file with a `text` column. The peers' heads are almost untrained, which does not
affect their speed.
"""

import csv
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
CLASS_COUNTS = (2, 8, 7)  # relevance, hazard, need
BATCH_SIZE = 32
LATENCY_SAMPLE_SIZE = 50


def time_pipelines(texts: list[str], model_count: str, tuned: str = "") -> dict[str, float]:
    """Time `transformers.pipeline`. If `tuned` is set, use bfloat16 and sort `texts` by length."""
    from transformers import pipeline

    if tuned:
        texts = sorted(texts, key=len)
    durations = []
    for class_count in CLASS_COUNTS[: int(model_count)]:
        options: dict[str, Any] = {
            "model_kwargs": {"num_labels": class_count},
            "device": "cpu",
            "dtype": "bfloat16" if tuned else "float32",
        }
        classifier = pipeline("text-classification", CHECKPOINT, **options)
        start_time = time.perf_counter()
        classifier(texts, batch_size=BATCH_SIZE, truncation=True)
        durations.append(time.perf_counter() - start_time)
    return {"posts_per_second": len(texts) / min(durations), "scoring_seconds": sum(durations)}


def time_autogluon(texts: list[str], output_directory: str) -> dict[str, float]:
    import pandas as pd
    from autogluon.multimodal import MultiModalPredictor

    posts = pd.DataFrame({"text": texts})
    hyperparameters = {
        "model.hf_text.checkpoint_name": CHECKPOINT,
        "optim.max_epochs": 1,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor = MultiModalPredictor(label="label", path=output_directory, verbosity=0)
    predictor.fit(posts[:100].assign(label=[0, 1] * 50), hyperparameters=hyperparameters)
    predictor.optimize_for_inference(providers=["CPUExecutionProvider"])

    def time_prediction(batch: pd.DataFrame, realtime: bool = True) -> float:
        start_time = time.perf_counter()
        predictor.predict(batch, realtime=realtime)
        return time.perf_counter() - start_time

    latency = statistics.median(
        time_prediction(posts[index : index + 1]) for index in range(LATENCY_SAMPLE_SIZE)
    )
    use_realtime = min((True, False), key=lambda realtime: time_prediction(posts[:1000], realtime))
    throughput = len(posts) / time_prediction(posts, use_realtime)
    return {"posts_per_second": throughput, "latency_seconds": latency}


def main(peer: str, feed_path: str, *options: str) -> None:
    with Path(feed_path).open(encoding="utf-8", newline="") as stream:
        texts = [row["text"] for row in csv.DictReader(stream)]
    if peer == "pipeline":
        metrics = time_pipelines(texts, *options)
    else:
        metrics = time_autogluon(texts, *options)
    print("\n" + json.dumps(metrics))


if __name__ == "__main__":
    main(*sys.argv[1:])
