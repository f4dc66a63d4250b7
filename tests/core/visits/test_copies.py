import numpy as np
import polars as pl
import pytest

from stanward_core.tables import table_from_frame
from stanward_core.visits import VisitModel, read_visits
from stanward_core.visits.copies import find_copies

MODEL = VisitModel(family="any", columns={"patient": "id", "time": "day", "outcome": "y"})
Y, VISIT = pl.col("y"), ["id", "day"]


def measured(sigma, times=1, decimals=0, seed=0, patients=100):
    """Eight visits each, with `times` measurements at every one."""
    rng, visit = np.random.default_rng(seed), np.arange(8 * patients).repeat(times)
    y = rng.uniform(15, 40, 8 * patients)[visit] + sigma * rng.normal(size=len(visit))
    return pl.DataFrame({"id": visit // 8, "day": visit % 8, "y": y.round(decimals)})


def kept(*parts, by_patient=False, limit=np.inf):
    visits = read_visits(table_from_frame(pl.concat(parts)), MODEL)
    y = visits.table.numbers("y")
    copies = find_copies(visits, y, by_patient=by_patient, censored=y >= limit)
    rows = pl.DataFrame({"id": np.array(visits.ids, int)[visits.patient], "day": visits.time, "y": y})
    return rows.filter(~copies).cast({"day": int}).sort(pl.all())


def noise(rows):
    return rows.group_by(VISIT).agg(Y.var())["y"].mean() ** 0.5


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("copied", [0.01, 0.1, 1])
def test_a_real_repeat_does_not_save_the_copies(decimals, copied):
    rows = measured(1.2, decimals=decimals)
    real, copies = rows[5].with_columns(Y + 1), rows.sample(fraction=copied, seed=1)
    assert kept(rows, copies, real).equals(kept(rows, real))
    assert kept(rows, real).height == rows.height + 1


@pytest.mark.parametrize("sigma", [0.2, 0.3, 0.5, 1.2, 4])
@pytest.mark.parametrize("times", [2, 3, 10])
@pytest.mark.parametrize("scale", [Y, Y.log(), Y + 0.5 * (pl.col("id") % 10 == 0)])
def test_honest_ties_of_whole_scores_stay(sigma, times, scale):
    for seed, patients in enumerate([5, 20, 100]):
        rows = measured(sigma, times, seed=seed, patients=patients).with_columns(scale)
        assert kept(rows).height == rows.height


def test_honest_ties_stay_where_some_patients_are_steadier_than_others():
    steady, noisy = measured(0.2, 2, patients=50), measured(2, 2, patients=50).with_columns(pl.col("id") + 50)
    assert kept(steady, noisy).height == steady.height + noisy.height


def test_retested_negatives_stay_beside_a_few_copies():
    rows = measured(1, decimals=6).with_columns(Y.clip(upper_bound=30))
    negatives = rows.filter(Y == 30)
    left = kept(rows, negatives, rows.filter(Y < 30)[:2], limit=30)
    assert left.filter(Y < 30).equals(rows.filter(Y < 30))
    assert left.filter(Y == 30).height == pytest.approx(2 * negatives.height, abs=3)
    one_positive = pl.DataFrame({"id": 0, "day": [0, 1, 2], "y": [30.0, 30, 21]})
    assert kept(one_positive, one_positive, limit=30).height == 6


@pytest.mark.parametrize("decimals", [1, 3])
def test_replicates_with_copies_keep_their_noise(decimals):
    rows = measured(1.2, 2, decimals)
    assert kept(rows, rows).equals(kept(rows, rows, rows))
    assert kept(rows, rows).equals(rows.sort(pl.all()))
    assert noise(kept(rows, rows.sample(fraction=0.3, seed=1))) == pytest.approx(noise(rows), rel=0.05)


def test_censored_ties_are_no_sign_of_copies_but_go_with_them():
    once, twice = (measured(1, times, 6).with_columns(Y.clip(upper_bound=30)) for times in (1, 2))
    assert kept(twice, limit=30).height == twice.height
    assert kept(once, once[::3], limit=30).equals(once)
    negatives = kept(twice, twice[::3], limit=30).filter(Y == 30).height
    assert negatives == pytest.approx(twice.filter(Y == 30).height, rel=0.05)


def test_a_forecast_judges_each_patient_alone():
    pasted, replicated = measured(1, patients=1), measured(1, 2, patients=50).filter(pl.col("id") > 0)
    assert kept(pasted, pasted, replicated, by_patient=True).filter(id=0).equals(pasted)
