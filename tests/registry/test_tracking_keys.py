"""MLflow accepts the keys that contain a class name."""

import pytest
from mlflow.utils.validation import _validate_metric_name, _validate_param_name

from crisisflow.registry.tracking import build_logged_params, select_logged_metrics


@pytest.mark.parametrize("name", ["food_&_water_(urgent)", "-1", "n/a", "a/../b", "बाढ़", "etc..."])
def test_class_name_gives_valid_keys(name):
    (param_key,) = build_logged_params({"relabel": {name: "other"}})
    (metric_key,) = select_logged_metrics({"per_class": {name: {"recall": 0.5}}})
    _validate_param_name(param_key)
    _validate_metric_name(metric_key)
