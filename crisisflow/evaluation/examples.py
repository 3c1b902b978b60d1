"""Select the example predictions of a report, and add their attributions."""

from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from crisisflow.data.private_posts import is_private
from crisisflow.inference.base import Predictor
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.occlusion import TOKEN_PATTERN, compute_occlusion_attributions
from crisisflow.io.html import encode_image
from crisisflow.io.redaction import redact_text

_MAX_ERROR_COUNT = 12
_ERRORS_PER_CELL = 4
_MAX_CORRECT_COUNT = 3
_MAX_IMAGE_COUNT = 2


def select_confident_errors(posts: pd.DataFrame) -> pd.DataFrame:
    """Select the most confident errors, round-robin over the cells of the confusion matrix."""
    errors = _rank_by_confidence(posts[posts["predicted"] != posts["label"]])
    round_indices = errors.groupby(["label", "predicted"]).cumcount() // _ERRORS_PER_CELL
    return errors.loc[round_indices.sort_values(kind="stable").index[:_MAX_ERROR_COUNT]]


def select_confident_correct(posts: pd.DataFrame) -> pd.DataFrame:
    """Select the most confident correct predictions on public posts, at most one per class."""
    has_label = posts["label"] != ""  # the empty set of a multi-label target has no attributions
    correct_posts = posts[(posts["predicted"] == posts["label"]) & has_label & ~is_private(posts)]
    return _rank_by_confidence(correct_posts).drop_duplicates("label").head(_MAX_CORRECT_COUNT)


def build_example_rows(
    posts: pd.DataFrame, target: str, predictor: Predictor
) -> list[dict[str, Any]]:
    """Return the records of `posts`, with highlighted `text` and `heatmaps` as data URIs.

    The report is stored in MLflow, so a private post gets neither.
    """
    # The posts can have images although the model has no image member.
    image_count = _MAX_IMAGE_COUNT if "photos" in predictor.input_fields else 0
    rows = [
        InputRow.from_text(text, tuple(Path(image["path"]) for image in images[:image_count]))
        for text, images in zip(posts["text"], posts["photos"], strict=True)
    ]
    attributions: list[list[str]] = [[] for _ in rows]
    if "text" in predictor.input_fields:
        labels = {target: list(posts["predicted"])}
        attributions = compute_occlusion_attributions(
            predictor.predict_row_proba, predictor.classes, rows, labels
        )[target]

    records = posts.assign(is_private=is_private(posts)).fillna({"event": ""}).to_dict("records")
    examples = []
    for record, row, words in zip(records, rows, attributions, strict=True):
        text = None
        heatmaps = []
        if not record["is_private"]:
            text = highlight_words(redact_text(record["text"]), words)
            if row.images:
                heatmaps = predictor.compute_heatmaps(row, record["predicted"])
        examples.append(record | {"text": text, "heatmaps": list(map(encode_image, heatmaps))})
    return examples


def highlight_words(text: str, words: list[str]) -> Markup:
    """Escape `text` as HTML, and wrap each case-insensitive match of `words` in `<mark>`."""
    highlighted_words = {word.casefold() for word in words}
    fragments = []
    offset = 0
    for match in TOKEN_PATTERN.finditer(text):
        if match[0].casefold() in highlighted_words:
            fragments += [text[offset : match.start()], Markup("<mark>%s</mark>") % match[0]]
            offset = match.end()
    return Markup().join([*fragments, text[offset:]])


def _rank_by_confidence(posts: pd.DataFrame) -> pd.DataFrame:
    """Sort by descending score, and keep one post of each duplicate group."""
    ranked_posts = posts.sort_values("predicted_score", ascending=False, kind="stable")
    return ranked_posts.drop_duplicates("group")
