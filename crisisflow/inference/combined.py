"""Score the same rows with several models, and merge their output columns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from crisisflow.config.columns import ERROR_COLUMN
from crisisflow.inference.base import Predictor, append_columns
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.probabilities import get_probability_column
from crisisflow.inference.triage_manifest import RELEVANCE

if TYPE_CHECKING:
    from crisisflow.locations.locator import Locator

type AnyPredictor = Predictor | CombinedPredictor


class CombinedPredictor:
    """Each of `predictors` reads only its own input fields, and predicts as it does alone.

    The columns of a target that several have are prefixed with `<name>.`, their key in
    `predictors`. `classes`, `targets` and `has_urgency` describe the models that read text, if any
    does, and a shared target is that of the first.
    """

    def __init__(self, predictors: Mapping[str, Predictor]) -> None:
        self.predictors = dict(predictors)
        self.input_fields = frozenset[str]().union(
            *(predictor.input_fields for predictor in predictors.values())
        )
        self._column_mappings = _build_column_mappings(predictors)
        text_names = [name for name in predictors if "text" in predictors[name].input_fields]
        primary_names = text_names or list(predictors)
        self.classes: dict[str, list[str]] = {}
        for name in primary_names:
            for target, classes in predictors[name].classes.items():
                self.classes.setdefault(target, classes)
        self.targets = list(self.classes)
        self.has_urgency = any(predictors[name].has_urgency for name in primary_names)
        # A model that predicts relevance keeps irrelevant posts out of the locator's context.
        self._locating_name = max(
            primary_names, key=lambda name: RELEVANCE in predictors[name].classes
        )

    def create_locator(self, is_streaming: bool = False) -> Locator:
        return self.predictors[self._locating_name].create_locator(is_streaming)

    def predict_rows(
        self,
        table: pd.DataFrame,
        rows: Sequence[InputRow],
        *,
        heatmap_directory: Path | None = None,
        locator: Locator | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Return `table` with each model's labels and scores, `error`, and the optional columns."""
        main_columns = {}
        optional_columns = {}
        errors_by_model = {}
        for name, predictor in self.predictors.items():
            model_rows = [_select_fields(row, predictor.input_fields) for row in rows]
            columns = predictor.predict_columns(
                model_rows,
                heatmap_directory=heatmap_directory,
                locator=locator if name == self._locating_name else None,
                probabilities=probabilities,
            )
            # A post without an image is no error for an image model beside a text model.
            errors_by_model[name] = [
                error if isinstance(error, str) and (row.text or row.images) else None
                for row, error in zip(model_rows, columns.pop(ERROR_COLUMN), strict=True)
            ]
            for column, values in columns.items():
                output_name = self._column_mappings[name].get(column, column)
                if column in predictor.outputs:
                    main_columns[output_name] = values
                else:
                    optional_columns[output_name] = values
        errors = [
            self._merge_errors(row, model_errors)
            for row, *model_errors in zip(rows, *errors_by_model.values(), strict=True)
        ]
        main_columns[ERROR_COLUMN] = pd.array(errors, "str")
        return append_columns(table, main_columns | optional_columns)

    def restore_column_names(self, results: pd.DataFrame) -> pd.DataFrame:
        """Return `results` with no prefix on the first model's columns of each shared output."""
        prefixed_names: dict[str, str] = {}
        for name, predictor in self.predictors.items():
            for column, prefixed_name in self._column_mappings[name].items():
                if column in predictor.outputs:
                    prefixed_names.setdefault(column, prefixed_name)
        results = results.drop(columns=list(prefixed_names), errors="ignore")
        return results.rename(columns={name: column for column, name in prefixed_names.items()})

    def _merge_errors(self, row: InputRow, model_errors: Sequence[str | None]) -> str | None:
        """Join the errors from reading `row`, and each other error after the models that had it."""
        if not (row.text or row.images or row.errors):
            return row.describe_missing_input(self.input_fields)
        names_by_error = defaultdict(list)
        for name, error in zip(self.predictors, model_errors, strict=True):
            if error:
                names_by_error[error].append(name)
        messages = [f"{', '.join(names)}: {error}" for error, names in names_by_error.items()]
        return "; ".join([*row.errors, *messages]) or None


def combine_predictors(predictors: Mapping[str, Predictor]) -> AnyPredictor:
    """Return the only one of `predictors`, or their combination."""
    first_predictor, *others = predictors.values()
    return CombinedPredictor(predictors) if others else first_predictor


def find_predictor(model: AnyPredictor, target: str) -> Predictor | None:
    """Return the first predictor in `model` that has `target`."""
    predictors = model.predictors.values() if isinstance(model, CombinedPredictor) else [model]
    return next((predictor for predictor in predictors if target in predictor.classes), None)


def _select_fields(row: InputRow, input_fields: frozenset[str]) -> InputRow:
    return InputRow(
        row.images if "photos" in input_fields else (),
        row.text if "text" in input_fields else "",
        row.time if "time" in input_fields else None,
        (),
    )


def _build_column_mappings(predictors: Mapping[str, Predictor]) -> dict[str, dict[str, str]]:
    """Return, by model, the prefixed name of each column that belongs to a shared output."""
    counts = Counter(column for predictor in predictors.values() for column in predictor.outputs)
    del counts[ERROR_COLUMN]
    mappings = {}
    for name, predictor in predictors.items():
        columns = [column for column in predictor.outputs if counts[column] > 1]
        for target, classes in predictor.classes.items():
            if counts[target] > 1:
                columns += [f"{target}_words", f"{target}_maps"]
                columns += [get_probability_column(target, class_name) for class_name in classes]
        mappings[name] = {column: f"{name}.{column}" for column in columns}
    return mappings
