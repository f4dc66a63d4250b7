"""Redo the published ALS study on a file: fit its five models and the recommended one, and compare them.

    python examples/als_study.py FILE [--column alsfrs_r=ALSFRS_Total ...] [--exclude COLUMN ...]

It needs a running service (`stanward up`). The requests are in examples/als/.
"""

import argparse
import json
from pathlib import Path

from stanward import Client, StanwardError
from stanward.text import format_table, printable

REQUESTS = sorted(Path(__file__).with_name("als").glob("*.json"))
FIRST_DAYS = 92
PARTS = {"later": "later", "new": "new", "new_with_history": f"new, after day {FIRST_DAYS}"}
SCORES = {"mae": "MAE", "crps": "CRPS", "coverage": "95% coverage", "mae_plus_width": "MAE + width"}


def renamed(part, names):
    if isinstance(part, dict):
        return {key: renamed(value, names) for key, value in part.items()}
    if isinstance(part, list):
        return [renamed(value, names) for value in part]
    return names.get(part, part)


def run_study(client, file, names=(), exclude=()):
    """Each model's scores, and the covariates that its horseshoe kept."""
    dataset = client.upload(file)
    requests = [renamed(json.loads(path.read_text()), dict(names)) for path in REQUESTS]
    roles = requests[0]["model"]["columns"]
    columns = {column["name"].casefold(): column["name"] for column in dataset.document["columns"]}
    how = {"column": "split"} if "split" in columns else {"patient": roles["patient"], "time": roles["time"]}
    parts = dataset.split(**how)
    taken = {name.casefold() for name in (*roles.values(), "split", *exclude)}
    for request in requests:
        del request["data"]
        if "shrinkage" in request["model"]:
            request["model"]["covariates"] = [name for key, name in columns.items() if key not in taken]

    # Everything is queued before anything is awaited, so that every worker is kept busy.
    fits = [client.fit(parts["train"], request, wait=False) for request in requests]
    fits = [fit.wait() for fit in fits]
    held_out = {
        "later": (parts["later"], {"known": True}),
        "new": (parts["new"], {}),
        "new_with_history": (parts["new"], {"history_until": FIRST_DAYS}),
    }
    scores = [
        {name: fit.evaluate(data, wait=False, **options) for name, (data, options) in held_out.items()}
        for fit in fits
    ]
    loo = {row["fit"]: row for row in client.compare(fits).rows("comparison")}
    return [
        {
            "name": fit.name,
            "fit": fit.statistics,
            "loo": loo[fit.id],
            **{name: job.wait().statistics for name, job in jobs.items()},
            "history_gain": history_gain(jobs["new"], jobs["new_with_history"]),
        }
        for fit, jobs in zip(fits, scores, strict=True)
    ]


def history_gain(without, with_history):
    """How much a new patient's first visits lower the MAE of their later ones."""
    scored = {row["patient"] for row in with_history.rows("scores")}
    errors = [
        abs(row["observed"] - row["median"])
        for row in without.rows("scores")
        if row["time"] > FIRST_DAYS and row["patient"] in scored
    ]
    return 1 - with_history.statistics["mae"] / (sum(errors) / len(errors))


def cells(result):
    column = {
        "training MAE": f"{result['fit']['training_mae']:.3f}",
        "elpd (LOO) behind the best": "{elpd_diff:.0f} ± {elpd_diff_se:.0f}".format(**result["loo"]),
        "WAIC": f"{result['loo']['waic']:.0f}",
    }
    for part, title in PARTS.items():
        column |= {f"{title}: {label}": f"{result[part][score]:.3f}" for score, label in SCORES.items()}
    return column | {f"MAE saved by the first {FIRST_DAYS} days": f"{result['history_gain']:.0%}"}


def show(results):
    columns = {result["name"]: cells(result) for result in results}
    labels = next(iter(columns.values()))
    print(format_table([{"": row} | {name: each[row] for name, each in columns.items()} for row in labels]))
    for result in results:
        if "selected" in (fit := result["fit"]):
            note = " Its LOO and WAIC ignore that selection." if fit["after_selection"] else ""
            print(f"\n'{result['name']}' selected: {printable(fit['selected']) or 'nothing'}.{note}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="a column `split` (train, later, new) is followed if present")
    parser.add_argument("--column", action="append", default=[], metavar="OURS=YOURS", help="a column's name")
    parser.add_argument(
        "--exclude", nargs="+", default=[], metavar="COLUMN", help="no candidate for the horseshoe"
    )
    options = parser.parse_args()
    try:
        names = [pair.partition("=")[::2] for pair in options.column]
        show(run_study(Client(), options.file, names, options.exclude))
    except (StanwardError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
