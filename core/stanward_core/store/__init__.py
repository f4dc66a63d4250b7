"""Postgres, the only truth: keys, datasets, jobs, their tables and their fits."""
