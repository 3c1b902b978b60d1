"""Build the columns that `--explain` adds: word attributions and heatmap paths."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from crisisflow.files import hash_values, write_atomically
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.occlusion import compute_occlusion_attributions
from crisisflow.types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_JPEG_QUALITY = 85
_FILE_HASH_LENGTH = 16


class ExplainableModel(Protocol):
    classes: dict[str, list[str]]
    targets: list[str]
    input_fields: frozenset[str]

    def predict_row_proba(self, rows: Sequence[InputRow]) -> dict[str, Array]: ...

    def compute_heatmaps(self, row: InputRow, label: str) -> list[Image]: ...


class Explainer:
    """Explains the predictions of `model`. The first heatmap creates `heatmap_directory`."""

    def __init__(self, model: ExplainableModel, heatmap_directory: Path) -> None:
        self.model = model
        self._heatmap_directory = heatmap_directory

    def explain_rows(
        self, rows: Sequence[InputRow], result_columns: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the explanation columns for `rows`, whose labels are in `result_columns`."""
        labels = {
            target: [label if isinstance(label, str) else None for label in result_columns[target]]
            for target in self.model.targets
        }
        # Duplicate rows are explained once. A row with no label for the first target has none.
        first_labels = labels[self.model.targets[0]]
        index_by_row = {
            row: index for index, row in enumerate(rows) if first_labels[index] is not None
        }
        unique_labels = {
            target: [target_labels[index] for index in index_by_row.values()]
            for target, target_labels in labels.items()
        }
        columns = {}
        for name, cells in self._compute_cells(list(index_by_row), unique_labels).items():
            cell_by_row = dict(zip(index_by_row, cells, strict=True))
            columns[name] = pd.array([cell_by_row.get(row) or None for row in rows], "str")
        return columns

    def _compute_cells(
        self, rows: list[InputRow], labels: Mapping[str, Sequence[str | None]]
    ) -> dict[str, list[str]]:
        model = self.model
        cells = {}
        if "text" in model.input_fields:
            attributions = compute_occlusion_attributions(
                model.predict_row_proba, model.classes, rows, labels
            )
            for target, word_lists in attributions.items():
                cells[f"{target}_words"] = [", ".join(words) for words in word_lists]
        if "photos" in model.input_fields:
            target = model.targets[0]
            cells[f"{target}_maps"] = [
                "|".join(map(self._save_heatmap, model.compute_heatmaps(row, str(label))))
                for row, label in zip(rows, labels[target], strict=True)
            ]
        return cells

    def _save_heatmap(self, heatmap: Image) -> str:
        """Write `heatmap` to a file named by its content, and return the path."""
        content_hash = hash_values(heatmap.tobytes().hex())[:_FILE_HASH_LENGTH]
        path = self._heatmap_directory / f"{content_hash}.jpg"
        with write_atomically(path) as temporary_path:
            heatmap.save(temporary_path, "jpeg", quality=_JPEG_QUALITY)
        return str(path)
