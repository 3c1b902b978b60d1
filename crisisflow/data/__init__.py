"""Ingest publishers' and users' files into the posts table, and split it into roles and folds."""
