"""Scoring fits: cross-validation, held-out forecasts, comparisons and splits."""
