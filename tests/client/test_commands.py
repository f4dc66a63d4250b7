import json
import re
from pathlib import Path

import polars as pl
import pytest

from stanward.cli import analyse, exchange, manage

COMMANDS = [name for module in (analyse, exchange, manage) for name in module.group.commands]


@pytest.fixture
def files(stanward):
    assert stanward("example", "progression").code == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(stanward, command):
    assert re.search(rf"Examples?:\n +stanward {command}", stanward(command, "--help").out)


def test_the_operators_commands_are_reached(stanward, stack):
    assert re.search(r"^  up +Start", stanward("--help").out, re.MULTILINE)
    assert stanward("key", "--home", stack.home).out == f"{stack.key}\n"


def test_fit_and_predict_print_tables_and_keep_users_text_as_text(stanward, files, study, quick_model):
    done = stanward(
        "fit", "study.csv", "--model", json.dumps(quick_model), "--name", "\x1b[2J[red]", "--seed", 1
    )
    assert done.code == 0
    assert "\\x1b[2J[red]" in done.out
    assert re.search(r"^Converged", done.out, re.MULTILINE)
    assert re.search(r"^sigma +\d\.\d+", done.out, re.MULTILINE)
    study.new.with_columns(patient=pl.col("patient") + "\x1b[31m").write_csv("coloured.csv")
    forecast = stanward(
        "predict", "\x1b[2J[red]", "coloured.csv", "--times", "200,300", "--out", "forecast.parquet"
    )
    assert {200, 300} <= set(pl.read_parquet("forecast.parquet")["time"])
    assert "\\x1b[31m" in forecast.out
    assert "\x1b" not in done.out + forecast.out + stanward("jobs").out


def test_json_is_the_services_own(stanward, fit, files):
    assert json.loads(stanward("show", fit.id, "--json").out) == fit.document
    assert json.loads(stanward("show", "the example", "--table", "patients", "--json").out) == fit.rows(
        "patients"
    )
    assert fit.id in [job["id"] for job in json.loads(stanward("jobs", "--kind", "fit", "--json").out)]
    assert "progression" in [family["name"] for family in json.loads(stanward("families", "--json").out)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "--model", "model.json"], "absent.csv: No such file"),
        (["fit", "study.csv", "--model", "study.csv"], "not valid JSON"),
        (["fit", "study.csv", "--model", '{"family": "progression"}'], "/model/columns"),
        (["fit", "study.csv", "--model", "model.json", "--plot", "fit.gif"], ".png or .svg"),
        (["fit", "study.csv", "--model", "model.json", "--out", "absent/fit.csv"], "does not exist"),
        (["predict", "nameless", "new.csv"], "no fit has the name"),
        (["predict", "the example", "new.csv", "--times", "soon"], "give numbers"),
        (["export", "the example", "nothing", "out.csv"], "Its tables: parameters"),
        (["erase", "the example"], "erase by id"),
        (["example", "progression"], "exists already"),
    ],
)
def test_bad_input_exits_2_with_the_cause(stanward, fit, files, arguments, message):
    done = stanward(*arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_refused_key_exits_4(stanward, monkeypatch):
    monkeypatch.setenv("STANWARD_API_KEY", "wrong")
    assert stanward("jobs").code == 4


def test_whatever_uses_an_unconverged_fit_exits_3(stanward, unconverged, files, quick_model):
    predict = ["predict", unconverged.id, "new.csv", "--times", "400"]
    for arguments in (
        ["fit", "study.csv", "--model", json.dumps(quick_model), "--draws", 10, "--chains", 2, "--json"],
        ["show", unconverged.id],
        ["export", unconverged.id, "parameters", "parameters.csv"],
        ["export", unconverged.id, "card", "card.json"],
        predict,
        [*predict, "--allow-unconverged"],
    ):
        done = stanward(*arguments)
        assert (done.code, "NOT CONVERGED" in done.err) == (3, True), arguments
    assert re.search(f"{unconverged.id}.*NOT CONVERGED", stanward("jobs", "--limit", 100).out)


def test_a_queued_fit_can_be_cancelled_and_erased(stanward, files):
    queued = stanward(
        "fit", "study.csv", "--model", "model.json", "--draws", 20000, "--chains", 16, "--no-wait", "--json"
    )
    id = json.loads(queued.out)["id"]
    assert "cancelled" in stanward("cancel", id).out
    assert stanward("show", id, "--wait").code == 1
    assert stanward("erase", id).out == "Erased 1 dataset and 1 job.\n"
    assert stanward("show", id).code == 2


def test_export_and_import(stanward, fit):
    for what, file in [
        ("draws", "draws.nc"),
        ("patients", "patients.csv"),
        ("forest", "forest.svg"),
        ("card", "card.json"),
    ]:
        assert stanward("export", fit.id, what, file).code == 0
    assert Path("draws.nc").read_bytes().startswith(b"\x89HDF")
    assert pl.read_csv("patients.csv").height == fit.data["patients"]
    assert "<svg" in Path("forest.svg").read_text()
    assert "(progression, card, succeeded)" in stanward("import", "card.json").out


def test_split_evaluate_compare_and_erase(stanward, files, quick_model):
    split = stanward("split", "study.csv", "--patient", "patient", "--time", "day").out
    parts = dict(re.findall(r"^(\w+) +\d+ +(dataset:\w+)", split, re.MULTILINE))
    for name, correlated in [("tied", True), ("untied", False)]:
        model = json.dumps(quick_model | {"correlated": correlated})
        assert stanward("fit", parts["train"], "--model", model, "--name", name, "--seed", 1).code == 0
    assert re.search(
        r"^mae +\d", stanward("evaluate", "tied", parts["new"], "--history-until", 92).out, re.MULTILINE
    )
    assert "untied" in stanward("compare", "tied", "untied", "--options", '{"refit": false}').out
    assert "Kept 1 job made from it" in stanward("erase", parts["new"]).out
    assert stanward("erase", parts["train"], "--cascade").out == "Erased 1 dataset and 4 jobs.\n"
    assert parts["train"] not in stanward("datasets").out


@pytest.mark.parametrize("option", [("--patient", "absent"), ("--options", "{")])
def test_a_refused_split_leaves_no_upload_behind(stanward, files, option):
    before = stanward("datasets", "--json").out
    assert stanward("split", "study.csv", *option).code == 2
    assert stanward("datasets", "--json").out == before
