"""Evaluate saved models on a labeled file, for the `evaluate` command."""
