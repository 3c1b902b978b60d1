"""Parse and validate `params.yaml`, and derive the config of each pipeline stage from it."""
