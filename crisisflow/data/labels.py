"""Match the labels in a file to a target's classes, and report those that match none."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from crisisflow.errors import format_suggestion
from crisisflow.heads import split_label_set
from crisisflow.io.columns import normalize_name

type Targets = Mapping[str, list[str]]  # target -> classes
type LabelMap = dict[
    str, dict[str, dict[str, str]]
]  # column -> normalized label -> target -> class

# In a user's table, the multi-label value with no label. A blank cell is unlabeled.
EMPTY_SET_LABEL = "none"


def build_user_label_map(targets: Targets, multi_label: Collection[str] = ()) -> LabelMap:
    """Return the label map of a user's table, which has a column of class names per target."""
    return {
        target: ({EMPTY_SET_LABEL: {target: ""}} if target in multi_label else {})
        | {normalize_label(name): {target: name} for name in classes}
        for target, classes in targets.items()
    }


def normalize_label(label: str) -> str:
    """Normalize case and spacing. `1.0` becomes `1`: pandas writes that in a column with blanks."""
    return re.sub(r"^(_?\d+)\.0+$", r"\1", normalize_name(label))


def normalize_labels(labels: pd.Series) -> pd.Series:
    return labels.map(normalize_label, na_action="ignore")


def list_unknown_label_errors(
    path: Path | str, labels: pd.Series, known_labels: Collection[str], is_multi_label: bool = False
) -> list[str]:
    """Return an error message for the first occurrence of each label not in `known_labels`.

    `labels` is a normalized column of the file `path`, indexed by line number. Nulls are ignored.
    """
    if is_multi_label:
        labels = labels.dropna().map(split_label_set).explode()
    return [
        f"{path}, line {line}: unknown label '{label}' in '{labels.name}'. "
        f"{format_suggestion(label, known_labels)}"
        for line, label in labels.dropna().drop_duplicates().items()
        if label not in known_labels
    ]
