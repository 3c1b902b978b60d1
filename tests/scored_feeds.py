"""Feeds with chosen predictions, for the situation report and the request alerts."""

import pandas as pd

from crisisflow import CrisisflowError
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.serving.situation.page import SituationReport

CLASSES = {
    "relevance": ["disaster", "not_disaster"],
    "hazard": ["flood", "hurricane"],
    "need": ["affected_individuals", "sympathy_and_support"],
    "priority": ["low", "medium", "high", "critical"],
    "request": ["request", "not_request"],
    "aid": ["water", "food", "rescue"],
}


class RuleModel(Predictor):
    """A stub with the first `target_count` targets. `need` marks a request; `!` adds urgency."""

    def __init__(self, target_count=6):
        classes = dict(list(CLASSES.items())[:target_count])
        super().__init__(classes, frozenset({"text"}), has_urgency="priority" in classes)

    def predict_row_proba(self, rows):
        raise NotImplementedError

    def _predict_batch(self, rows):
        return [self._predict_text(row.text.lower()) for row in rows]

    def _predict_text(self, text):
        labels = [None] * len(CLASSES)
        error = None
        urgency = 0.0
        if not text:
            error = "no text"
        elif "lunch" in text:
            labels[0] = "not_disaster"
        else:
            is_request = "need" in text
            urgency = 0.1 + 0.5 * is_request + 0.1 * min(3, text.count("!"))
            if not text.isascii():
                error = "not in a language that the model covers (en)"
            labels = [
                "disaster",
                "hurricane" if error else "flood",
                "affected_individuals" if is_request else "sympathy_and_support",
                "high" if "warning" in text else "low",
                "request" if is_request else "not_request",
                ";".join(label for label in CLASSES["aid"] if label in text),
            ]
        labels = tuple(labels[: len(self.targets)])
        scores = tuple(None if label is None else 0.9 for label in labels)
        return Prediction(labels, scores, error, urgency=urgency)


def load_missing_model():
    raise CrisisflowError("no model 'damage' is registered")


def render_report(directory, model, columns, feed_name="feed.csv"):
    """Return the report on a feed of `columns`, which is also saved as `page.html`."""
    pd.DataFrame(columns).to_csv(directory / feed_name, index=False)
    job = BatchScoringJob(directory / feed_name, None)
    report = SituationReport(job, model, load_missing_model)
    job.run(model, report.add_chunk)
    report.write(directory / "page.html", "triage@1")
    return (directory / "page.html").read_text(encoding="utf-8")


def build_place_columns(places):
    """Return the columns of `--locate` for `places`, each a name and coordinates or None."""
    names, latitudes, longitudes = zip(*(place or (None,) * 3 for place in places), strict=True)
    return {"locations": names, "place": names, "latitude": latitudes, "longitude": longitudes}
