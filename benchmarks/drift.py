"""Measure how often drift is reported for unseen events, and for test posts of seen events.

Run it in a trained workspace: python benchmarks/drift.py MODEL [TEST_SET_MODEL]

The posts are the test set of TEST_SET_MODEL, which defaults to MODEL.
"""

import sys
from collections import defaultdict

import pandas as pd

from crisisflow.data.protocols import TEST
from crisisflow.evaluation.drift import DriftDetector
from crisisflow.inference.inputs import InputRow
from crisisflow.paths import ModelPaths
from crisisflow.registry.resolution import resolve_model
from crisisflow.serving.inbox import InboxScorer

SAMPLE_SIZES = (40, 100, 500)


def main(model_name: str, test_set_model: str) -> None:
    reference = resolve_model(model_name)
    scorer = InboxScorer(reference, reference.load())
    posts = pd.read_parquet(ModelPaths(test_set_model).get_build_path("split/posts.parquet"))
    detections = defaultdict(list)
    for (source, event), event_posts in posts[posts["role"] == TEST].groupby(["source", "event"]):
        is_unseen = event_posts["unseen"].all()
        event_kind = "unseen" if is_unseen else "seen"
        for sample_size in SAMPLE_SIZES:
            if sample_size > len(event_posts):
                continue
            texts = list(event_posts["text"].sample(sample_size, random_state=0))
            detector = DriftDetector(scorer.profile)
            detector.add_chunk(
                list(map(InputRow.from_text, texts)), scorer.predictor.predict(texts)
            )
            report = detector.build_report()
            has_drift = bool(report.findings)
            detections[event_kind, sample_size].append(has_drift)
            if has_drift != is_unseen:
                print(f"{event_kind} {source} {event}, {sample_size} posts: {report}")
    for (event_kind, sample_size), results in sorted(detections.items()):
        print(
            f"{event_kind} events, {sample_size} posts: drift in {sum(results)} of {len(results)}"
        )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[-1])
