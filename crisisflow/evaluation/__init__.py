"""Metrics, plots, reports, promotion checks and drift detection for trained models."""
