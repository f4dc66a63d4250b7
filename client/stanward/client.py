"""The way in: a connection to one service."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from stanward import datasets, frames
from stanward.address import find_service
from stanward.connection import Connection, route
from stanward.datasets import Data, Dataset
from stanward.errors import InputError, NotFoundError
from stanward.fits import Fit
from stanward.jobs import Job
from stanward.progress import is_watched
from stanward.session import Document, Session, read_document

PAGE_ITEMS = 100


class Example(NamedTuple):
    """A family's simulated study: `fit(data, model)`, then `predict(new, **options)`."""

    data: frames.Frame
    model: dict[str, Any]
    new: frames.Frame
    options: dict[str, Any]


class Client:
    """`url` and `key` default to STANWARD_URL and STANWARD_API_KEY, then to the running local stack's.

    Tables come back in the kind of frame that a job was given; for files, in that of `library`. A service
    that stops answering is retried for `retry_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        library: frames.Library = "polars",
        progress: bool | None = None,
        retry_seconds: float = 60,
    ) -> None:
        self.url, key = find_service(url, key)
        self._connection = Connection(self.url, key, retry_seconds)
        self._session = Session(self._connection, library, is_watched() if progress is None else progress)

    def fit(
        self,
        data: Data,
        model: Document,
        *,
        name: str | None = None,
        seed: int | None = None,
        sampler: Mapping[str, Any] | None = None,
        prior_card: Document | None = None,
        covariate_data: Data | None = None,
        sheet: str | None = None,
        wait: bool = True,
        allow_unconverged: bool = False,
    ) -> Fit:
        """Fit a model, and wait for it. One that does not converge raises NotConvergedError.

        `model` may also be a whole request, with the model under "model"; the arguments override it.
        """
        document = read_document(model)
        request: dict[str, Any] = document if "model" in document else {"model": document}
        request["name"] = name or request.get("name")
        request["sampler"] = {**request.get("sampler", {}), **(sampler or {})}
        if seed is not None:
            request["sampler"]["seed"] = seed
        if prior_card is not None:
            request["model"] = {**request["model"], "prior_card": read_document(prior_card)}
        session = datasets.following(self._session, data)
        job = datasets.submit(
            session, route("fits"), request, sheet, data=data, covariate_data=covariate_data
        )
        return Fit(session, job)._started(wait=wait, allow_unconverged=allow_unconverged)

    def compare(self, fits: Iterable[Fit | str], *, wait: bool = True, **options: Any) -> Job:
        """Rank fits of the same rows by how well they predict what they have not seen."""
        found = [fit if isinstance(fit, Fit) else self.get_fit(fit) for fit in fits]
        job = self._connection.post(route("comparisons"), {"fits": [fit.id for fit in found], **options})
        return Job(found[0]._session, job)._started(wait=wait)

    def import_card(self, card: Document, *, name: str | None = None) -> Fit:
        """Turn another site's model card into a fit that forecasts new patients."""
        job = self._connection.post(route("fits", "imports", name=name), read_document(card))
        return Fit(self._session, job).wait(allow_unconverged=True)

    def upload(self, data: Data, *, name: str | None = None, sheet: str | None = None) -> Dataset:
        """Store a frame or a file (CSV, TSV, XLSX, Parquet, JSON rows)."""
        return datasets.upload(self._session, data, name=name, sheet=sheet)

    def dataset(self, id: str) -> Dataset:
        return Dataset(self._session, self._connection.get(route("datasets", id)))

    def datasets(self, limit: int | None = 100) -> list[Dataset]:
        """Newest first."""
        found = self._connection.each(route("datasets", limit=PAGE_ITEMS), "items")
        return [Dataset(self._session, document) for document in islice(found, limit)]

    def job(self, id_or_name: str) -> Job:
        """The job with this id, or else the newest fit with this name."""
        if not id_or_name:
            raise InputError("The job's id or name is empty.")
        try:
            return self._wrap(self._connection.get(route("jobs", id_or_name)))
        except (NotFoundError, InputError):
            named = self._connection.get(route("jobs", kind="fit", name=id_or_name, limit=1))["items"]
        if named:
            return self._wrap(named[0]).refresh()
        raise NotFoundError(f"No job has the id, and no fit has the name, {id_or_name!r}.")

    def get_fit(self, id_or_name: str) -> Fit:
        """The fit with this id, or else the newest with this name."""
        job = self.job(id_or_name)
        if not isinstance(job, Fit):
            raise InputError(f"{job.id} is not a fit: its kind is {job.kind}.")
        return job

    def jobs(
        self,
        *,
        status: str | None = None,
        kind: str | None = None,
        family: str | None = None,
        limit: int | None = 100,
    ) -> list[Job]:
        """Newest first."""
        path = route("jobs", status=status, kind=kind, family=family, limit=PAGE_ITEMS)
        return [self._wrap(job) for job in islice(self._connection.each(path, "items"), limit)]

    def families(self) -> dict[str, dict[str, Any]]:
        """By name: each family's summary, JSON schema, tables, plots and example."""
        return {family["name"]: family for family in self._connection.get(route("families"))["families"]}

    def example(self, family: str) -> Example:
        families = self.families()
        if family not in families:
            raise NotFoundError(f"There is no family {family!r}. The families: {', '.join(families)}.")
        fit, options = (families[family]["example"][request] for request in ("fit", "prediction"))
        data, new = (
            frames.from_rows(each.pop("data")["rows"], self._session.library) for each in (fit, options)
        )
        return Example(data, fit["model"], new, options)

    def __repr__(self) -> str:
        return f"<Client of {self.url}>"

    def _wrap(self, job: dict[str, Any]) -> Job:
        return (Fit if job["kind"] == "fit" else Job)(self._session, job)
