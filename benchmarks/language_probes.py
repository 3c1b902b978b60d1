"""Score the same 18 posts in 11 languages, to show whether a language decides `triage`'s labels.

    python benchmarks/language_probes.py MODEL_DIRECTORY

The posts and their translations are model-written and model-labelled, and no model trains on them.
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from crisisflow.inference.loading import load_predictor


def summarize_language(results: pd.DataFrame) -> pd.Series:
    passed_counts = (results["relevance"] == "disaster").groupby(results["kind"]).sum()
    request_counts = (results["request"] == "request").groupby(results["kind"]).sum()
    return pd.Series(
        {
            "flagged": results["error"].notna().sum(),
            "relevant passed": passed_counts.drop("off_topic").sum(),
            "off-topic passed": passed_counts["off_topic"],
            "requests found": request_counts["request"],
            "false requests": request_counts.drop("request").sum(),
            "need correct": (results["need"] == results["kind"]).sum(),
            "urgency ROC AUC": roc_auc_score(results["kind"] == "request", results["urgency"]),
        }
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model_directory", type=Path)
    predictor = load_predictor(parser.parse_args().model_directory)
    results = predictor.predict(pd.read_csv(Path(__file__).with_suffix(".csv")))
    summary = results.groupby("language", sort=False).apply(summarize_language)
    print(summary.to_string(float_format="{:.2g}".format))


if __name__ == "__main__":
    main()
