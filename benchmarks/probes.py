"""Score the hard cases in probes.csv with a workspace's latest `relevance` and `hazard` models.

    python benchmarks/probes.py WORKSPACE [--model triage]

The posts are model-written and model-labelled, and no model trains on them.
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd

import crisisflow
from crisisflow.console import configure_command_output


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--model", help="Use this model, which must predict both targets.")
    options = parser.parse_args()
    for target, probes in pd.read_csv(Path(__file__).with_suffix(".csv")).groupby("model"):
        predictor = crisisflow.load(f"{options.model or target}@latest", options.workspace)
        for kind, predictions in predictor.predict(probes).groupby("kind", sort=False):
            errors = predictions[predictions[target] != predictions["expected"]]
            print(f"{kind}: {len(predictions) - len(errors)} of {len(predictions)} correct")
            for text, label, score in errors[["text", target, f"{target}_score"]].to_numpy():
                print(f"  {label} ({score:.2f}): {text}")


if __name__ == "__main__":
    with configure_command_output():
        main()
