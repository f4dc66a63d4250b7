"""Loaded fits, kept so that a small prediction need not read and unpack its draws."""

import threading
from collections import OrderedDict
from typing import Any

from stanward_core.fit import Fit
from stanward_core.store.database import Database
from stanward_core.store.inputs import load_fit

MOST_BYTES = 256 * 2**20
_OVERHEAD_BYTES = 2**20


class FitCache:
    """It grants no access: each request first finds its owner's job in Postgres."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._fits: OrderedDict[str, tuple[Fit[Any, Any], int]] = OrderedDict()
        self._loading: dict[str, object] = {}
        self._lock = threading.Lock()

    def get(self, fit_id: str) -> Fit[Any, Any]:
        with self._lock:
            if fit_id in self._fits:
                self._fits.move_to_end(fit_id)
                return self._fits[fit_id][0]
            self._loading[fit_id] = this_load = object()
        try:
            with self._database.reader() as connection:
                fit = load_fit(connection, fit_id)
            with self._lock:
                if self._loading.get(fit_id) is this_load:  # Else it may have been erased meanwhile.
                    self._keep(fit_id, fit)
            return fit
        finally:
            with self._lock:
                if self._loading.get(fit_id) is this_load:
                    del self._loading[fit_id]

    def forget(self, fit_id: str) -> None:
        with self._lock:
            self._fits.pop(fit_id, None)
            self._loading.pop(fit_id, None)

    def forget_all(self) -> None:
        with self._lock:
            self._fits.clear()
            self._loading.clear()

    def _keep(self, fit_id: str, fit: Fit[Any, Any]) -> None:
        self._fits[fit_id] = fit, size_of(fit)
        while len(self._fits) > 1 and sum(size for _, size in self._fits.values()) > MOST_BYTES:
            self._fits.popitem(last=False)


def size_of(fit: Fit[Any, Any]) -> int:
    arrays = sum(array.nbytes for array in (*fit.population.values(), *fit.arrays.values()))
    return _OVERHEAD_BYTES + arrays + sum(int(frame.estimated_size()) for frame in fit.frames.values())
