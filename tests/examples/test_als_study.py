import numpy as np
import polars as pl

from examples.als_study import run_study, show
from stanward import Client
from stanward_core.families.progression.simulate import simulate_trial


def test_the_study_runs_on_a_file_with_its_own_names(stack, tmp_path, capsys):
    rows = simulate_trial(48, seed=1).rename({"alsfrs_r": "Total"})
    number, rng = rows["patient"].rank("dense").to_numpy() - 1, np.random.default_rng(1)
    rows = rows.with_columns(
        fvc=rng.normal(3, 1, 48)[number],
        riluzole=pl.Series(rng.choice(["yes", "no"], 48)[number]),
        arm=pl.Series(rng.choice(["active", "placebo"], 48)[number]),
    )
    rows.write_csv(file := tmp_path / "trial.csv")
    results = run_study(
        Client(stack.url, stack.key), file, {"alsfrs_r": "Total"}, exclude=["age", "arm", "riluzole"]
    )
    show(results)
    assert min(results, key=lambda each: each["loo"]["rank"])["name"] == "recommended"
    assert all(each["history_gain"] > 0 for each in results)
    assert "ignore that selection" in capsys.readouterr().out
