"""The local stack: Postgres, Redis, workers and the API as child processes."""
