"""Time every feature of every family through HTTP, the client and the commands, as studies grow.

    python -m benchmarks.features [--patients 50 500 5000] [--interfaces http client command] [FAMILY ...]

Memory is the peak resident size of the largest process of the service, CmdStan's included.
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
from stanward_core.families.progression.simulate import simulate_trial
from stanward_core.families.registry import FAMILIES
from stanward_core.families.subtypes.simulate import simulate_study
from stanward_core.families.viral_kinetics.simulate import simulate

# By family: a new study, and what the example's model changes for it.
STUDIES = {
    "progression": lambda patients, seed: (simulate_trial(patients, seed), {}),
    "viral_kinetics": lambda patients, seed: (
        simulate(np.random.default_rng(seed), patients, onset=(0, 3)),
        {"covariates": []},
    ),
    "subtypes": lambda patients, seed: (
        simulate_study(np.random.default_rng(seed), patients).with_row_index("patient"),
        {},
    ),
}


def write_study(family, patients, folder):
    """The training file, and files with the first visits of one new patient and of many."""
    rows, changes = STUDIES[family](patients, seed=patients)
    model = FAMILIES[family].example().model | changes
    patient = model["columns"]["patient"]
    new = STUDIES[family](patients, seed=patients + 1)[0].group_by(patient, maintain_order=True).head(3)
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
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.2):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    sizes.append(process.memory_info().rss / 2**20)

    threading.Thread(target=watch, daemon=True).start()
    yield sizes
    done.set()


def measure(stack, family, patients, interface):
    row = {"family": family, "patients": patients, "by": interface}
    with tempfile.TemporaryDirectory() as folder, resident_sizes() as sizes:
        steps = INTERFACES[interface](stack, Path(folder), *write_study(family, patients, Path(folder)))
        start = time.perf_counter()
        for feature in steps:
            row[feature], start = time.perf_counter() - start, time.perf_counter()
    return row | {"MB": round(max(sizes))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(STUDIES))
    parser.add_argument("--patients", type=int, nargs="+", default=[50, 500, 5000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    given = parser.parse_args()
    started = time.perf_counter()
    with temporary_stack() as stack:
        print(f"Started on a new database in {time.perf_counter() - started:.1f} s. Times are in seconds.\n")
        measure(stack, "progression", 50, "http")  # The API imports its plotting library on first use.
        for family in given.families:
            print_table([measure(stack, family, n, way) for n in given.patients for way in given.interfaces])
