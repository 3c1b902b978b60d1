"""Masking, hyperparameter search, cross-validation and ensembling. None trains on test posts."""
