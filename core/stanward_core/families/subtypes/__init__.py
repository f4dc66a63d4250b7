"""Latent classes: a mixture of subtypes, with items independent inside each."""
