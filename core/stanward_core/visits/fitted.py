"""The visits of a request that uses a fit, and how they relate to the fit's own."""

from collections.abc import Sequence

import numpy as np

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.fit import AnyFit
from stanward_core.options import FitUse
from stanward_core.tables import Table
from stanward_core.visits.reading import read_visits
from stanward_core.visits.visits import Visits


def read_for_fit(fit: AnyFit, table: Table, options: FitUse, *, for_prediction: bool = True) -> Visits:
    """On the fit's clock. Its design must say whether it is `dated`."""
    return read_visits(
        table,
        fit.model,
        origins=fit.frames.get("origins") if options.known else None,
        dated=fit.design.dated,
        date_order=options.date_order,
        for_prediction=for_prediction,
    )


def places_in_fit(
    fit: AnyFit, visits: Visits, has_outcome: Flags, ids: Sequence[str], patient: Ints, time: Floats
) -> Ints:
    """Each patient's index in `ids`. Refuses a stranger, and a visit that the fit already holds.

    `patient` and `time` are those of the fit's visits.
    """
    columns, index = fit.model.columns, {each: place for place, each in enumerate(ids)}
    places = np.array([index.get(each, -1) for each in visits.ids], dtype=np.int64)
    own = places[visits.patient]
    visits.table.refuse(own < 0, columns.patient, 'the fit does not hold this patient. Leave out "known".')
    theirs = np.isin(patient, places)
    held = np.isin(own + 1j * visits.time, patient[theirs] + 1j * time[theirs])
    visits.table.refuse(
        held & has_outcome, columns.time, "the fit already has this patient's visit at this time."
    )
    return places
