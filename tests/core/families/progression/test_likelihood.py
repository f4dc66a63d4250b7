import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

from stanward_core.families.progression.pointwise import by_patient, by_visit
from stanward_core.families.progression.sampling import PROGRAM, stan_data
from stanward_core.families.progression.schema import ProgressionModel
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.families.progression.study import read_study
from tests.core.families.progression.support import (
    MODEL,
    PLAIN,
    dense_conditional,
    dense_covariance,
    dense_mean,
    study,
)
from validation.calibration.progression import KNOTS, curve_columns

CURVES = {
    "linear": ({"type": "linear"}, lambda day: {}),
    "quadratic": ({"type": "quadratic", "patient_effects": True}, lambda day: {"time^2": day**2}),
    "cosine": (
        {"type": "cosine", "start": 0, "end": 800, "patient_effects": True},
        lambda day: {f"cosine[{k}]": np.cos(k * np.pi * day / 800) for k in (1, 2, 3)},
    ),
    "spline": (
        {"type": "spline", "knots": [100 * knot for knot in KNOTS]},
        lambda day: {name: 100 * each for name, each in curve_columns("spline", day / 100).items()},
    ),
}


def awkward_rows():
    """With a patient seen once, a day measured twice, and a patient who misses day 0."""
    rows = simulate_trial(12, seed=3)
    rows = rows.filter(~((pl.col("patient") == "P00001") & (pl.col("day") > 0)))
    rows = rows.filter(~((pl.col("patient") == "P00002") & (pl.col("day") == 0)))
    return pl.concat([rows, rows[-1].with_columns(pl.col("alsfrs_r") + 1)])


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("serial", "correlated"), [("brownian", True), ("none", True), ("brownian", False)])
def test_stan_and_numpy_match_a_dense_normal(engine, curve, serial, correlated):
    rows, (options, basis) = awkward_rows(), CURVES[curve]
    model = ProgressionModel(**MODEL, curve=options, serial=serial, correlated=correlated)
    read = read_study(model, study(rows), None, prior_only=False)
    terms, data = read.terms, stan_data(read.terms, read.cohort)
    point = np.random.default_rng(1).normal(0, 0.3, data["n_free"])
    natural = data["free_centre"] + data["free_root"] @ point
    first = len(terms.coefficients)
    natural[first : first + len(terms.sds)] = np.exp(natural[first : first + len(terms.sds)])
    if correlated:
        natural[first + 1] = np.hypot(natural[first + 1], natural[-1])
        natural[-1] /= natural[first + 1]
    scale, shift = terms.units()
    draws = terms.population(dict(zip(terms.names, (natural * scale + shift)[:, None], strict=True)))
    values = {name: draw[0] for name, draw in draws.items()}

    patients, visits = [], []
    for own in rows.sort("patient", "day", "alsfrs_r").partition_by("patient", maintain_order=True):
        day, outcome = own["day"].to_numpy().astype(float), own["alsfrs_r"].to_numpy()
        mean = dense_mean(values, day, own["onset_site"][0] == "limb", own["onset_days"][0])
        mean += sum(values[name] * column for name, column in basis(day).items())
        spreads = [
            values[sd] * each for sd, each in zip(terms.effect_sds[2:], basis(day).values(), strict=False)
        ]
        covariance = dense_covariance(values, day, spreads)
        patients.append(stats.multivariate_normal(mean, covariance).logpdf(outcome))
        for visit in range(len(day)):
            order = [*np.delete(np.arange(len(day)), visit), visit]
            left_out = dense_conditional(mean[order], covariance[order][:, order], outcome[order[:-1]])
            visits.append(stats.norm(*left_out).logpdf(outcome[visit])[0])

    in_stan = engine.log_density(PROGRAM, data | {"prior_kind": [0] * len(point)}, {"standard": point})
    assert in_stan - rows.height * np.log(terms.design.outcome_scale) == pytest.approx(
        sum(patients), abs=1e-7
    )
    parameters = terms.parameters(draws)
    np.testing.assert_allclose(by_patient(terms, parameters, read.cohort)[0], patients)
    np.testing.assert_allclose(by_visit(terms, parameters, read.cohort, np.arange(rows.height))[0], visits)
    np.testing.assert_allclose(
        by_visit(terms, parameters, read.cohort, np.array([3, 40]))[0], np.take(visits, [3, 40])
    )


def test_the_spline_is_a_natural_cubic_one_whose_terms_each_add_one_to_the_slope():
    model = ProgressionModel(**PLAIN, curve={"type": "spline", "terms": 3})
    terms = read_study(model, study(simulate_trial(20, seed=1)), None, prior_only=False).terms
    knots = np.array(terms.design.knots)

    def bends(time):
        return terms.columns(terms.typical(time))[:, 2:]

    inside = np.linspace(knots[0], knots[-1], 50)
    np.testing.assert_allclose(
        bends(inside), CubicSpline(knots, bends(knots), bc_type="natural")(inside), atol=1e-9
    )
    np.testing.assert_allclose(np.diff(bends(knots[-1] + np.array([500, 501])), axis=0), 1)
