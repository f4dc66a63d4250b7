"""What can be done with a finished fit."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from stanward.connection import route
from stanward.datasets import Data, following, submit
from stanward.jobs import Job

DrawsFormat = Literal["netcdf", "parquet", "csv"]


class Fit(Job):
    def predict(
        self,
        data: Data,
        *,
        times: Iterable[float] | None = None,
        thresholds: Iterable[float] | None = None,
        known: bool = False,
        covariate_data: Data | None = None,
        sheet: str | None = None,
        wait: bool = True,
        **options: Any,
    ) -> Job:
        """Forecast the patients in `data`, given their rows that have an outcome.

        They are new patients unless `known`. `options` are the request's other fields, such as `level`,
        `seed`, `scenarios` and `allow_unconverged`.
        """
        request = {
            "times": None if times is None else list(times),
            "thresholds": None if thresholds is None else list(thresholds),
            "known": known,
            **options,
        }
        return self._use("predictions", request, data, covariate_data, sheet, wait)

    def evaluate(
        self,
        data: Data | None = None,
        *,
        known: bool = False,
        history_until: float | None = None,
        covariate_data: Data | None = None,
        sheet: str | None = None,
        wait: bool = True,
        **options: Any,
    ) -> Job:
        """LOO and WAIC on the training data, or scores on held-out `data`."""
        request = {"known": known, "history_until": history_until, **options}
        return self._use("evaluations", request, data, covariate_data, sheet, wait)

    def card(
        self, path: str | os.PathLike[str] | None = None, *, allow_unconverged: bool = False
    ) -> dict[str, Any]:
        """The model card, which holds no patient's data. It is also written to `path`, if given."""
        allow = "true" if allow_unconverged else None
        content = self._session.connection.download(route("fits", self.id, "card", allow_unconverged=allow))
        self._warn_if_unconverged()
        if path is not None:
            Path(path).expanduser().write_bytes(content)
        return json.loads(content)

    def draws(self, format: DrawsFormat = "netcdf") -> bytes:
        """The posterior draws, as a file's content."""
        self._warn_if_unconverged()
        return self._session.connection.download(route("fits", self.id, "draws", format=format))

    def to_arviz(self) -> Any:
        """The posterior draws, opened by ArviZ, which is installed separately."""
        import arviz

        return arviz.from_netcdf(io.BytesIO(self.draws()))

    def _use(
        self,
        collection: str,
        request: dict[str, Any],
        data: Data | None,
        covariate_data: Data | None,
        sheet: str | None,
        wait: bool,
    ) -> Job:
        session = following(self._session, data)
        path = route("fits", self.id, collection)
        document = submit(session, path, request, sheet, data=data, covariate_data=covariate_data)
        return Job(session, document)._started(wait=wait)
