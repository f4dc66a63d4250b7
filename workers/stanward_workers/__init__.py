"""Celery workers, and the CmdStan runs that they supervise."""
