"""The MLflow model. Registered versions import `crisisflow.mlflow_model.PostClassifier` by name.

Moving this module or renaming the class breaks every stored version.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from crisisflow.config.columns import FieldPaths
from crisisflow.inference.inputs import RowReader, to_table
from crisisflow.inference.loading import load_predictor
from crisisflow.io.image_sources import decode_base64_images
from crisisflow.io.record_tables import get_post_columns

PROBABILITIES_PARAMETER = "probabilities"


class PostClassifier(PythonModel):
    _skip_type_hint_validation = True  # `log_model` passes an explicit signature

    def load_context(self, context: PythonModelContext) -> None:
        self.predictor = load_predictor(Path(context.artifacts["model"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        table = _to_input_table(model_input)
        columns = get_post_columns(table, FieldPaths())
        reader = RowReader(self.predictor.input_fields)
        posts = columns.read_posts(table, reader.post_fields)
        reader.validate_columns(columns, table, posts)
        # Images must be base64: over HTTP, a path would expose the server's files.
        posts = [
            post if post.image is None else post._replace(image=decode_base64_images(post.image))
            for post in posts
        ]
        predictions = self.predictor.predict_rows(
            table[[]],
            reader.build_rows(posts),
            probabilities=bool(params and params.get(PROBABILITIES_PARAMETER)),
        )
        # MLflow's server returns the predictions as JSON, which has no NaN.
        return predictions.astype(object).where(predictions.notna(), None)


def _to_input_table(model_input: Any) -> pd.DataFrame:
    """Also accept records, a string or columns. MLflow's server wraps values in arrays."""
    posts = model_input if isinstance(model_input, pd.Series) else _unwrap_arrays(model_input)
    if isinstance(posts, dict) and all(isinstance(cells, list) for cells in posts.values()):
        return pd.DataFrame(posts, dtype=object)
    return to_table([posts] if isinstance(posts, str) else posts)


def _unwrap_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap_arrays(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_unwrap_arrays, value))
    return value.tolist() if isinstance(value, np.ndarray | pd.Series) else value
