import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stanward import (
    AccessError,
    Client,
    ConflictError,
    ConvergenceWarning,
    InputError,
    JobError,
    NotFoundError,
)
from stanward.jobs import Job

IDS = ["007", "07", "7"]


@pytest.fixture(scope="module")
def new(study):
    """Three patients whose ids are one number, with the same visits."""
    one = study.new.filter(pl.col("patient") == study.new["patient"][0])
    return pl.concat(one.with_columns(patient=pl.lit(id)) for id in IDS)


def test_every_kind_of_data_gives_the_same_forecast_in_its_own_kind_of_frame(fit, new, tmp_path):
    new.write_csv(tmp_path / "new.csv")
    expected = fit.predict(new, times=[180]).table()
    assert expected["patient"].unique().sort().to_list() == IDS
    for data in (tmp_path / "new.csv", str(tmp_path / "new.csv"), new.to_dicts()):
        assert fit.predict(data, times=range(180, 181)).table("predictions").equals(expected)
    for data in (new.to_pandas(), new.to_pandas().set_index("patient")):
        table = fit.predict(data, times=np.array([180])).table()
        pd.testing.assert_frame_equal(table, expected.to_pandas(), check_dtype=False)


def test_an_empty_row_does_not_turn_pandas_ids_into_decimals(fit, study):
    data = study.new.to_pandas().assign(patient=7).reindex([0, 1, 2])
    assert set(fit.predict(data, times=[180]).table()["patient"]) == {"7"}


def test_rows_may_hold_nan_and_numpy_numbers(fit, study, new):
    outcome = study.model["columns"]["outcome"]
    row = new.row(0, named=True) | {"day": np.int64(90)}
    with_nan, *others = (fit.predict([row | {outcome: empty}]).rows() for empty in (np.nan, pd.NA, None))
    assert others == [with_nan] * 2
    assert with_nan[0]["time"] == 90


def test_a_table_is_whole_however_it_is_read(fit, new):
    forecast = fit.predict(new, times=range(200, 300))
    assert forecast.table().height >= 300
    assert forecast.rows() == forecast.table().to_dicts()
    assert forecast.csv().count(b"\n") == forecast.table().height + 1


def test_arviz_opens_the_draws_and_its_summary_matches_ours(fit):
    import arviz

    draws = fit.to_arviz()
    theirs = arviz.summary(draws, round_to="none")
    ours = fit.table("parameters").to_pandas().set_index("name")
    assert sorted(theirs.index) == sorted(ours.index)
    theirs = theirs.loc[ours.index].rename(columns={"r_hat": "rhat"})
    for column in ("mean", "sd", "rhat", "ess_bulk", "ess_tail"):
        np.testing.assert_allclose(theirs[column], ours[column], rtol=1e-6, err_msg=column)
    assert (
        pl.read_parquet(fit.draws("parquet"))["sigma"].to_list()
        == draws.posterior["sigma"].values.ravel().tolist()
    )


def test_plots_come_as_svg_and_png(fit, tmp_path):
    plot = fit.plot("forest")
    plot.save(tmp_path / "forest.PNG")
    assert (tmp_path / "forest.PNG").read_bytes().startswith(b"\x89PNG")
    assert ">sigma<" in plot.svg()
    patient = fit.rows("patients")[1]["patient"]
    assert patient in fit.plot(patients=[patient]).svg()
    with pytest.raises(NotFoundError, match=r"no plot 'pie'.*forest"):
        fit.plot("pie")


def test_an_error_has_the_services_message_and_leaves_no_rows_behind(client, study, quick_model):
    outcome = quick_model["columns"]["outcome"]
    data = study.data.to_pandas().astype({outcome: object})
    data.loc[4, outcome] = "unwell"
    before = len(client.datasets(limit=None))
    with pytest.raises(InputError, match=outcome) as raised:
        client.fit(data, quick_model)
    assert (raised.value.status, raised.value.column, raised.value.row) == (422, outcome, 5)
    assert len(client.datasets(limit=None)) == before


def test_a_wrong_key_is_refused(stack):
    with pytest.raises(AccessError, match="unknown"):
        Client(stack.url, "wrong").jobs()


def test_an_unconverged_fit_cannot_be_missed(client, unconverged, study):
    assert "NOT CONVERGED" in repr(unconverged)
    listed = next(job for job in client.jobs(kind="fit") if job.id == unconverged.id)
    assert "NOT CONVERGED" in repr(listed)
    for read in (listed.table, listed.rows, listed.draws, lambda: listed.statistics):
        with pytest.warns(ConvergenceWarning):
            read()
    with pytest.warns(ConvergenceWarning):
        assert "NOT CONVERGED" in unconverged.plot("forest").svg()
    with pytest.raises(ConflictError, match="allow_unconverged"):
        unconverged.predict(study.new, times=[180])
    with pytest.warns(ConvergenceWarning):
        forecast = unconverged.predict(study.new, times=[180], allow_unconverged=True)
    assert "NOT CONVERGED" in repr(forecast)


def test_lost_replies_make_one_dataset_and_one_job(stack, study, quick_model, monkeypatch, capsys):
    client = Client(stack.url, stack.new_key("bad line"), progress=True, library="pandas")
    opener, answered = client._connection._opener, set()
    really_open = opener.open

    def lose_first_replies(request, timeout):
        reply = really_open(request, timeout=timeout)
        if request.method == "POST" and request.full_url not in answered:
            answered.add(request.full_url)
            reply.close()
            raise ConnectionResetError
        return reply

    monkeypatch.setattr(opener, "open", lose_first_replies)
    fit = client.fit(study.data, quick_model, seed=1)
    assert len(answered) == 2
    assert ([job.id for job in client.jobs()], len(client.datasets())) == ([fit.id], 1)
    assert "\r[" in capsys.readouterr().err
    assert isinstance(client.job(fit.id).table(), pd.DataFrame)
    fit.erase()
    assert (client.jobs(), client.datasets()) == ([], [])


def test_waiting_can_time_out_and_a_job_can_be_cancelled(client, study):
    slow = client.fit(study.data, study.model, sampler={"draws": 20_000, "chains": 16}, wait=False)
    with pytest.raises(TimeoutError):
        slow.wait(timeout=0)
    with pytest.raises(ConflictError, match="no result"):
        slow.table()
    with pytest.raises(JobError, match="cancelled"):
        slow.cancel().wait()


def test_an_interrupt_cancels_the_fit(client, study, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Job, "_poll", interrupt)
    with pytest.raises(KeyboardInterrupt):
        client.fit(study.data, study.model, name="interrupted", sampler={"draws": 20_000, "chains": 16})
    assert client.get_fit("interrupted").status == "cancelled"


@pytest.mark.parametrize("was_sent", [False, True])
def test_an_interrupted_request_leaves_nothing_behind(stack, study, monkeypatch, was_sent):
    client = Client(stack.url, stack.new_key(f"interrupted {was_sent}"))
    really_post = client._connection.post

    def post(path, body):
        if path != "/v1/fits":
            return really_post(path, body)
        if was_sent:
            really_post(path, body)
        raise KeyboardInterrupt

    monkeypatch.setattr(client._connection, "post", post)
    with pytest.raises(KeyboardInterrupt):
        client.fit(study.data, study.model)
    assert (client.jobs(), client.datasets()) == ([], [])


def test_split_fit_evaluate_and_compare(client, study, quick_model):
    parts = client.upload(study.data.to_pandas()).split(patient="patient", time="day", seed=1)
    assert sum(part.rows for part in parts.values()) == study.data.height
    plain = client.fit(parts["train"], quick_model, name="plain", seed=1)
    curved = client.fit(parts["train"], quick_model | {"curve": "quadratic"}, name="curved", seed=1)
    scored = plain.evaluate(parts["later"], known=True)
    scores = scored.table("scores")
    assert (
        scored.statistics["coverage"] == scores["observed"].between(scores["lower"], scores["upper"]).mean()
    )
    assert "Calibration" in scored.plot("calibration").svg()
    ranking = client.compare([plain, "curved"], refit=False).table()
    assert set(ranking["fit"]) == {plain.id, curved.id}


def test_a_card_becomes_a_fit_and_a_prior(client, fit, study, tmp_path):
    card = fit.card(tmp_path / "card.json")
    imported = client.import_card(tmp_path / "card.json", name="imported")
    ours, theirs = (each.predict(study.new, **study.options).table()["mean"] for each in (fit, imported))
    np.testing.assert_allclose(theirs, ours, atol=0.3)
    borrowing = client.fit(study.data, study.model, prior_card=card, wait=False).cancel()
    assert borrowing.document["request"]["model"]["prior_card"]["posterior"] == card["posterior"]


def test_importing_the_commands_loads_nothing_heavy():
    code = "import sys, stanward.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"httpx", "numpy", "pandas", "polars", "pydantic", "rich", "celery", "sqlalchemy"}
