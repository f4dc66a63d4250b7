"""The Python client of a Stanward service. See docs/client.md."""

from stanward.client import Client, Example
from stanward.datasets import Dataset
from stanward.errors import (
    AccessError,
    ConflictError,
    ConvergenceWarning,
    InputError,
    JobError,
    LimitError,
    NotConvergedError,
    NotFoundError,
    ServiceError,
    StanwardError,
    UnreachableError,
)
from stanward.fits import Fit
from stanward.jobs import Job
from stanward.plots import Plot

__all__ = [
    "AccessError",
    "Client",
    "ConflictError",
    "ConvergenceWarning",
    "Dataset",
    "Example",
    "Fit",
    "InputError",
    "Job",
    "JobError",
    "LimitError",
    "NotConvergedError",
    "NotFoundError",
    "Plot",
    "ServiceError",
    "StanwardError",
    "UnreachableError",
]
