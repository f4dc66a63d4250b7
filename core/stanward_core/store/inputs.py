"""Loading what a job works on. Ownership was checked when the job was accepted."""

from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.orm import Session

from stanward_core import fit_format, tables
from stanward_core.errors import ConflictError
from stanward_core.family import StudyData
from stanward_core.fit import Fit
from stanward_core.store.models import Dataset, Job, StoredFit


def load_dataset(session: Session | Connection, dataset_id: str) -> tables.Table:
    content = session.scalar(select(Dataset.content).where(Dataset.id == dataset_id))
    if content is None:
        raise ConflictError("The dataset has been erased.")
    return tables.load_table(content)


def load_study(session: Session | Connection, request: dict[str, Any]) -> StudyData | None:
    """The tables that a stored request names. None for a request with no data."""
    data, covariates = (
        load_dataset(session, source["dataset"]) if source else None
        for source in (request.get("data"), request.get("covariate_data"))
    )
    return None if data is None else StudyData(data, covariates)


def load_fit(session: Session | Connection, fit_id: str) -> Fit[Any, Any]:
    content = session.scalar(select(StoredFit.content).where(StoredFit.job_id == fit_id))
    if content is None:
        raise ConflictError("The fit has been erased.")
    return fit_format.load_fit(content)


def fit_names(session: Session | Connection, fit_ids: list[str]) -> dict[str, str | None]:
    return {row.id: row.name for row in session.execute(select(Job.id, Job.name).where(Job.id.in_(fit_ids)))}
