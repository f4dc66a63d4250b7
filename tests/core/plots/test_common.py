from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from stanward_core import limits
from stanward_core.errors import InputError
from stanward_core.family import PlotSource
from stanward_core.fit import Fit
from stanward_core.plots import style
from stanward_core.plots.common import PLOTS

AWKWARD = ["$cost_$", "<script>", "_âge\x07", "体重"]


def source_of(population, **tables):
    model = SimpleNamespace(columns=SimpleNamespace(time="week"))
    return PlotSource(Fit(model, None, population, patients=10, diagnostics=None), tables.__getitem__)


def texts(figure):
    return {text.strip() for text in ElementTree.fromstring(style.render(figure, "svg")).itertext()}


def normal(mean=0.0, sd=1.0, shape=(4, 200)):
    return np.random.default_rng(0).normal(mean, sd, shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["forest", "trace", "rank"])
def test_users_names_stay_text(name):
    shown = texts(PLOTS[name](source_of({each: normal() for each in AWKWARD})))
    assert {"$cost_$", "<script>", "_âge\ufffd", "体重"} <= shown


@pytest.mark.parametrize("name", ["forest", "trace", "rank"])
def test_a_parameter_that_never_moves_is_drawn(name):
    assert "stuck" in texts(PLOTS[name](source_of({"stuck": np.zeros((1, 4))})))


def test_the_forest_prints_each_interval_and_says_when_scales_differ():
    even = np.linspace(0, 1, 4001).reshape(1, -1)
    alike = texts(PLOTS["forest"](source_of({"a": 4 * even, "b": 2 * even - 1})))
    assert "2.0  (0.1 to 3.9)" in alike
    assert "Each row has a scale of its own" not in alike
    assert "Each row has a scale of its own" in texts(
        PLOTS["forest"](source_of({"a": 400 * even, "b": even}))
    )


def test_of_many_parameters_the_trace_shows_the_worst():
    population = {f"p{index}": normal() for index in range(30)} | {"apart": normal() + np.arange(4)[:, None]}
    figure = PLOTS["trace"](source_of(population))
    assert (len(figure.axes), figure.axes[0].get_title("left")) == (12, "apart")


def test_calibration_shows_coverage_by_horizon():
    horizons = {
        "horizon_from": [0.0, 4.0],
        "horizon_to": [4.0, 9.0],
        "visits": [3, 1],
        "coverage": [1.0, 0.5],
    }
    tables = {
        "calibration": pl.DataFrame(horizons).with_columns(level=0.9),
        "scores": pl.DataFrame({"pit": [0.05, 0.07, 0.5, 1.0]}),
    }
    figure = PLOTS["calibration"](source_of({}, **tables))
    assert list(figure.axes[0].lines[1].get_ydata()) == [1.0, 0.5]
    assert [bar.get_height() for bar in figure.axes[1].patches] == [2, 0, 0, 0, 0, 1, 0, 0, 0, 1]
    assert {"4 to 9", "How far ahead (week)", "Outcomes inside their 90% interval"} <= texts(figure)


def test_patients_are_picked_evenly_or_as_asked():
    ids = [str(number) for number in range(101)]
    assert style.pick_patients(ids, [], most=3) == ["0", "50", "100"]
    assert style.pick_patients(ids, ["7", "3", "7"]) == ["7", "3"]
    assert style.pick_patients(ids, ids[: limits.PLOTTED_PATIENTS]) == ids[: limits.PLOTTED_PATIENTS]
    with pytest.raises(InputError, match="number 2 is not"):
        style.pick_patients(ids, ["7", "007"])
