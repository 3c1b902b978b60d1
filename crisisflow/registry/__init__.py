"""Register model versions in MLflow, resolve references to them, and move their aliases."""
