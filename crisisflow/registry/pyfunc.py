"""MLflow stores a copy of this script with each version, and runs it to load the model."""

from mlflow.models import set_model

from crisisflow.mlflow_model import PostClassifier

set_model(PostClassifier())
