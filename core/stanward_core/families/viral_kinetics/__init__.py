"""Ct values over an infection: a linear rise to a peak, then a linear decline."""
