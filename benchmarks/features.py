"""Time every feature of every family through HTTP, the client and the commands, as studies grow.

    python -m benchmarks.features [FAMILY ...] [--patients 50 500] [--interfaces http client command]
    python -m benchmarks.features --patients 50 --new-patients 10000

"predict many" forecasts as many new patients as the study has. Memory is the peak resident size, during the
feature, of the service's processes together, CmdStan's included.
"""

import argparse
import json
import os
import subprocess
import sysconfig
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.report import print_table
from stanward import Client
from stanward.stack.local import temporary_stack
from stanward_core import limits
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.families.registry import FAMILIES
from stanward_core.families.subtypes.simulate import simulate_study
from validation.viral_studies import infected

# By family: a new study, and what the example's model changes for it.
STUDIES = {
    "progression": lambda patients, seed: (simulate_trial(patients, seed), {}),
    "viral_kinetics": lambda patients, seed: (
        infected(np.random.default_rng(seed), patients),
        {"covariates": []},
    ),
    "subtypes": lambda patients, seed: (
        simulate_study(np.random.default_rng(seed), patients).with_row_index("patient"),
        {},
    ),
}


def write_study(family, patients, new_patients, folder):
    """The training file, and files with the first visits of one new patient and of many."""
    rows, changes = STUDIES[family](patients, seed=patients)
    model = FAMILIES[family].example().model | changes
    patient = model["columns"]["patient"]
    new = (
        STUDIES[family](new_patients or patients, seed=patients + 1)[0]
        .group_by(patient, maintain_order=True)
        .head(3)
    )
    for name, frame in {
        "study": rows,
        "many": new,
        "one": new.filter(pl.col(patient) == new[patient][0]),
    }.items():
        frame.write_csv(folder / f"{name}.csv")
    return model, FAMILIES[family].example().prediction.get("times", [])


def by_http(stack, folder, model, times):
    api = stack.client()

    def upload(name):
        return {"dataset": api.post("/v1/datasets", content=(folder / name).read_bytes()).json()["id"]}

    def run(path, **body):
        wait = {"Prefer": "wait=60"}
        job = api.post(path, json=body, headers=wait).raise_for_status().json()
        while job["status"] in ("queued", "running"):
            job = api.get(f"/v1/jobs/{job['id']}", headers=wait).json()
        assert job["converged"], job["error"] or job["result"]["diagnostics"]
        return job

    data = upload("study.csv")
    yield "upload"
    fit = run("/v1/fits", data=data, model=model, sampler={"seed": 1})
    yield "fit"
    for name in ("one", "many"):
        run(f"/v1/fits/{fit['id']}/predictions", data=upload(f"{name}.csv"), times=times)
        yield f"predict {name}"
    run(f"/v1/fits/{fit['id']}/evaluations", refit=False)
    yield "evaluate"
    for feature, path in {
        "table": f"/v1/jobs/{fit['id']}/tables/patients?format=csv",
        "plot": f"/v1/jobs/{fit['id']}/plots/{fit['result']['plots'][0]}.png",
        "draws": f"/v1/fits/{fit['id']}/draws",
        "card": f"/v1/fits/{fit['id']}/card",
    }.items():
        api.get(path).raise_for_status()
        yield feature


def by_client(stack, folder, model, times):
    client = Client(stack.url, stack.key, progress=False)
    data = client.upload(folder / "study.csv")
    yield "upload"
    fit = client.fit(data, model, seed=1)
    yield "fit"
    for name in ("one", "many"):
        fit.predict(folder / f"{name}.csv", times=times)
        yield f"predict {name}"
    for feature, call in {
        "evaluate": lambda: fit.evaluate(refit=False),
        "table": lambda: fit.table("patients"),
        "plot": lambda: fit.plot().save(folder / "plot.png"),
        "draws": lambda: fit.draws("netcdf"),
        "card": fit.card,
    }.items():
        call()
        yield feature


def by_command(stack, folder, model, times):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"STANWARD_URL": stack.url, "STANWARD_API_KEY": stack.key}

    def run(*arguments):
        program = Path(sysconfig.get_path("scripts"), "stanward")
        return subprocess.check_output(
            [program, *arguments], env=environment, cwd=folder, stderr=subprocess.PIPE
        )

    dataset = json.loads(run("upload", "study.csv", "--json"))["id"]
    yield "upload"
    fit = json.loads(run("fit", f"dataset:{dataset}", "--model", json.dumps(model), "--seed", "1", "--json"))
    yield "fit"
    for feature, (command, *arguments) in {
        "predict one": ["predict", "one.csv", "--options", json.dumps({"times": times})],
        "predict many": ["predict", "many.csv", "--options", json.dumps({"times": times})],
        "evaluate": ["evaluate", "--options", '{"refit": false}'],
        "table": ["export", "patients", "patients.csv"],
        "plot": ["export", fit["result"]["plots"][0], "plot.png"],
        "draws": ["export", "draws", "draws.nc"],
        "card": ["export", "card", "card.json"],
    }.items():
        run(command, fit["id"], *arguments)
        yield feature


INTERFACES = {"http": by_http, "client": by_client, "command": by_command}


@contextmanager
def resident_sizes():
    """A list that gains the service's size in MB five times a second, and the function that measures it."""
    sizes, done = [], threading.Event()

    def size():
        total = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                total += process.memory_info().rss / 2**20
        return total

    def watch():
        while not done.wait(0.2):
            sizes.append(size())

    threading.Thread(target=watch, daemon=True).start()
    yield sizes, size
    done.set()


def measure(stack, family, patients, interface, new_patients=None):
    """Seconds and peak MB, by feature."""
    seconds, megabytes = {}, {}
    with tempfile.TemporaryDirectory() as name, resident_sizes() as (sizes, size):
        folder = Path(name)
        steps = INTERFACES[interface](stack, folder, *write_study(family, patients, new_patients, folder))
        start = time.perf_counter()
        for feature in steps:
            seconds[feature] = time.perf_counter() - start
            megabytes[feature] = max([*sizes, size()])
            sizes.clear()
            start = time.perf_counter()
    return seconds, megabytes


def worst_growth(before, after):
    feature = max(after, key=lambda each: after[each] / before[each])
    return f"{after[feature] / before[feature]:.1f}x, {feature}"


def report(stack, family, options):
    measure(stack, family, 60, "http")  # Libraries are imported on first use.
    rows = []
    for interface in options.interfaces:
        before = None
        for patients in options.patients:
            if family == "viral_kinetics" and patients > limits.PEOPLE_WITH_SWABS:
                continue
            seconds, megabytes = now = measure(stack, family, patients, interface, options.new_patients)
            row = {"patients": patients, "by": interface, **seconds, "MB": round(max(megabytes.values()))}
            if before:
                row |= {
                    "time grew": worst_growth(before[0], seconds),
                    "MB grew": worst_growth(before[1], megabytes),
                }
            rows.append(row)
            before = now
    print(f"{family}, in seconds\n")
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(STUDIES))
    parser.add_argument("--patients", type=int, nargs="+", default=[50, 500, 5000, 50_000])
    parser.add_argument("--new-patients", type=int)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    options = parser.parse_args()
    for family in options.families:
        with temporary_stack() as stack:
            report(stack, family, options)


if __name__ == "__main__":
    main()
