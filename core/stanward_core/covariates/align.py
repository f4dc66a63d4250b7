"""Bring each patient's measurements to the times that need them."""

import numpy as np

from stanward_core.arrays import Floats, Ints


def last_times(patient: Ints, time: Floats, patients: int) -> Floats:
    """Each patient's latest time, or minus infinity where there is none."""
    latest = np.full(patients, -np.inf)
    np.fmax.at(latest, patient, time)
    return latest


def align(
    values: Floats, of: Ints, at: Floats, patient: Ints, time: Floats, *, interpolate: bool = False
) -> tuple[Floats, np.ndarray]:
    """The `values` (measurement, term), of patients `of` at times `at`, for each `patient` and `time`.

    A row takes its patient's last measurement up to its time, else the first one after, else NaN.
    A measurement with no time comes before all others. Also says which rows had none up to their time.
    """
    kept = ~np.isnan(values[:, 0])
    if not kept.any():
        return np.full((len(patient), values.shape[1]), np.nan), np.ones(len(patient), dtype=bool)
    # Complex numbers sort by their real part, then by their imaginary one.
    keys = _keys(of[kept], at[kept])
    order = np.argsort(keys, kind="stable")
    keys, values = keys[order], values[kept][order]
    position = np.searchsorted(keys, _keys(patient, time), side="right")
    before, after = np.maximum(position - 1, 0), np.minimum(position, len(keys) - 1)
    has_before = (position > 0) & (keys.real[before] == patient)
    has_after = (position < len(keys)) & (keys.real[after] == patient)
    aligned = np.where(
        has_before[:, None], values[before], np.where(has_after[:, None], values[after], np.nan)
    )
    if interpolate:
        between = has_before & has_after & np.isfinite(keys.imag[before])
        start, end = before[between], after[between]
        share = (time[between] - keys.imag[start]) / (keys.imag[end] - keys.imag[start])
        aligned[between] += share[:, None] * (values[end] - values[start])
    return aligned, ~has_before


def _keys(patient: Ints, time: Floats) -> np.ndarray:
    keys = patient.astype(complex)
    keys.imag = np.where(np.isnan(time), -np.inf, time)
    return keys
