"""Distill the text ensembles into one small multi-head network."""
