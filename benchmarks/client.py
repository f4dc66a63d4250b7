"""What the client and the commands add to a fit, and how the page's opening grows with the cohort.

A fit's own time varies by more than is added to it, so the addition is taken from the time spent outside
the job: the whole call, less the job's time from creation to end by the service's clock.
"""

import argparse
import json
import os
import subprocess
import sysconfig
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import pandas as pd
import polars as pl

from benchmarks.report import print_table
from stanward import Client
from stanward.stack.local import temporary_stack
from stanward_core.families.progression.simulate import example, simulate_trial
from tests.web.browser import chromium, section, sign_in, wait_for_plot

MODEL = example().model


def interfaces(stack, api, file):
    """Each fits the file's rows, and returns the finished job."""
    pandas_frame, polars_frame = pd.read_csv(file), pl.read_csv(file)
    # An installed package has its bytecode, which a checkout gets on the first run.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"STANWARD_URL": stack.url, "STANWARD_API_KEY": stack.key}
    program = Path(sysconfig.get_path("scripts"), "stanward")
    subprocess.run([program, "jobs"], env=environment, check=True, capture_output=True)

    def bare():
        dataset = api.post("/v1/datasets", content=file.read_bytes()).json()
        request = {"data": {"dataset": dataset["id"]}, "model": MODEL, "sampler": {"seed": 1}}
        return api.post("/v1/fits", json=request, headers={"Prefer": "wait=60"}).json()

    def client(data):
        return lambda: Client(stack.url, stack.key, progress=False).fit(data, MODEL, seed=1).document

    def command():
        arguments = [program, "fit", file, "--model", json.dumps(MODEL), "--seed", "1", "--json"]
        return json.loads(subprocess.check_output(arguments, env=environment))

    return {
        "bare HTTP": bare,
        "client, polars": client(polars_frame),
        "client, pandas": client(pandas_frame),
        "stanward fit": command,
    }


def time_fits(stack, patients, repeats):
    with tempfile.TemporaryDirectory() as folder, stack.client() as api:
        simulate_trial(patients, seed=1).write_csv(file := Path(folder, "study.csv"))
        ways = interfaces(stack, api, file)
        ways["bare HTTP"]()
        whole, outside = ({name: [] for name in ways} for _ in range(2))
        for _ in range(repeats):
            for name, fit in ways.items():
                start = time.perf_counter()
                job = fit()
                whole[name].append(time.perf_counter() - start)
                created, finished = (datetime.fromisoformat(job[at]) for at in ("created_at", "finished_at"))
                outside[name].append(whole[name][-1] - (finished - created).total_seconds())
    added = {name: median(outside[name]) - median(outside["bare HTTP"]) for name in ways}
    return [
        {
            f"{patients} patients, by": name,
            "seconds": median(whole[name]),
            "outside the job, ms": 1000 * median(outside[name]),
            "added": f"{added[name] / median(whole['bare HTTP']):.1%}",
        }
        for name in ways
    ]


def time_pages(stack, sizes, repeats):
    """Until the verdict, the estimates, the forecast form and the first plot are all shown."""
    client = Client(stack.url, stack.key, progress=False)
    warm_up, *fits = (client.fit(simulate_trial(size, seed=1), MODEL, seed=1) for size in (30, *sizes))
    with chromium() as browser:
        page = browser.new_page()
        sign_in(page, stack.url, stack.key)

        def open_page(fit):
            page.goto("about:blank")
            start = time.perf_counter()
            page.goto(f"{stack.url}/#/fits/{fit.id}")
            page.get_by_role("button", name="Forecast", exact=True).wait_for()
            wait_for_plot(section(page, "Plots"))
            return time.perf_counter() - start

        open_page(warm_up)
        first, *later = ([open_page(fit) for fit in fits] for _ in range(1 + repeats))
    again = [median(seconds) for seconds in zip(*later, strict=True)]
    return [
        {"page opened": when, **{f"{n} patients, s": s for n, s in zip(sizes, seconds, strict=True)}}
        | {"ratio": seconds[1] / seconds[0]}
        for when, seconds in (("first", first), ("again", again))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=500)
    parser.add_argument("--page-patients", type=int, nargs=2, default=[50, 5000])
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with temporary_stack() as stack:
        print_table(time_fits(stack, given.patients, given.repeats))
        print_table(time_pages(stack, given.page_patients, given.repeats))
