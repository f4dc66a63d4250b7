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
        self._lock = threading.Lock()

    def get(self, fit_id: str) -> Fit[Any, Any]:
        with self._lock:
            if fit_id in self._fits:
                self._fits.move_to_end(fit_id)
                return self._fits[fit_id][0]
        with self._database.reader() as connection:
            fit = load_fit(connection, fit_id)
        with self._lock:
            self._fits[fit_id] = fit, size_of(fit)
            while len(self._fits) > 1 and sum(size for _, size in self._fits.values()) > MOST_BYTES:
                self._fits.popitem(last=False)
        return fit

    def forget(self, fit_id: str) -> None:
        with self._lock:
            self._fits.pop(fit_id, None)


def size_of(fit: Fit[Any, Any]) -> int:
    arrays = sum(array.nbytes for array in (*fit.population.values(), *fit.arrays.values()))
    return _OVERHEAD_BYTES + arrays + sum(int(frame.estimated_size()) for frame in fit.frames.values())
