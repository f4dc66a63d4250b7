"""The queues' names, apart from `broker`, which is slow to import."""

FITS = "fits"
PREDICTIONS = "predictions"
QUEUES = (FITS, PREDICTIONS)


def queue_for(kind: str) -> str:
    return PREDICTIONS if kind == "prediction" else FITS
