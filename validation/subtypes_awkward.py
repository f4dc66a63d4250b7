"""Awkward studies under default settings: each converges to the truth, or says plainly why it cannot.

python -m validation.subtypes_awkward
"""

import numpy as np

from benchmarks.report import print_table
from benchmarks.subtypes_studies import fit_frame, of_present
from stanward_core.errors import InputError
from stanward_core.families.subtypes.labels import order_like
from stanward_core.families.subtypes.simulate import simulate_study
from stanward_workers.cmdstan import CmdStan

THREE = (0.5, 0.3, 0.2)
# Patients, shares, items, the values that a probability may take, and the classes asked for.
STUDIES = {
    "a 2% class": (2000, (0.6, 0.38, 0.02), 14, (0.15, 0.85), 3),
    "a 2% class among 200": (200, (0.6, 0.38, 0.02), 12, (0.15, 0.85), 3),
    "40 items": (1000, THREE, 40, (0.2, 0.5, 0.8), 3),
    "40 items, 60 patients": (60, THREE, 40, (0.2, 0.5, 0.8), 3),
    "8 patients": (8, THREE, 8, (0.15, 0.85), 3),
    "no noise": (200, THREE, 16, (0.0, 1.0), 3),
    "equal shares": (500, (1 / 3,) * 3, 10, (0.15, 0.85), 3),
    "rare findings": (2000, (0.7, 0.3), 12, (0.005, 0.02, 0.3), 2),
    "no classes, two asked for": (300, (1.0,), 6, (0.3, 0.6), 2),
    "two classes, three asked for, 2,000 patients": (2000, (0.6, 0.4), 10, (0.15, 0.85), 3),
    "two classes, four asked for": (300, (0.6, 0.4), 8, (0.15, 0.85), 4),
}


def outcome(engine, patients, shares, count, values, classes):
    rng = np.random.default_rng(patients + count)
    truth, items = rng.choice(values, (len(shares), count)), [f"item_{number}" for number in range(count)]
    rows = simulate_study(rng, patients, shares, truth, items)
    try:
        fit, result = fit_frame(rows, engine, items, classes=classes)
    except InputError as error:
        return {"says": f"Refused. {error.detail}"}
    diagnostics = fit.diagnostics
    found = {
        "converged": diagnostics.converged,
        "by": diagnostics.method,
        "CPU seconds": diagnostics.cpu_seconds,
    }
    if classes == len(shares):
        truth = truth[:, [items.index(item.name) for item in fit.design.items]]
        order = order_like(truth, of_present(result), np.zeros(classes))
        found["RMSE"] = float(np.sqrt(np.mean((of_present(result)[order] - truth) ** 2)))
        lower, upper = (of_present(result, end)[order].round(2) for end in ("lower", "upper"))
        found["95% coverage, to 2 places"] = float(
            np.mean((lower <= truth.round(2)) & (upper >= truth.round(2)))
        )
        found["smallest share"] = result.tables["classes"]["share"].min()
    return found | {"says": " ".join(dict.fromkeys(fit.diagnostics.warnings[-2:]))}


def main():
    engine = CmdStan()
    print_table([{"study": name, **outcome(engine, *study)} for name, study in STUDIES.items()])


if __name__ == "__main__":
    main()
