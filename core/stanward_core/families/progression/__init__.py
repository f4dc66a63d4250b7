"""Progression: a linear mixed model of repeated measurements, with Brownian drift."""
