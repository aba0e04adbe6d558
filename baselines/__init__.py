"""Comparison estimators, one a file."""
