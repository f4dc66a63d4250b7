"""Uploading a CSV file against reading it with a library, and how the API answers meanwhile.

python -m benchmarks.upload [--rows 250000 500000 1000000] [--repeats 5]
"""

import argparse
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.report import print_table
from benchmarks.service import Client
from stanward.stack.local import temporary_stack
from stanward_core.tables import dump_table, read_table

VISITS = 10


def study_file(rows):
    rng = np.random.default_rng(rows)
    patient = np.arange(rows) // VISITS
    frame = pl.DataFrame(
        {
            "patient": "P" + pl.Series(patient).cast(pl.String).str.zfill(6),
            "day": np.arange(rows) % VISITS * 30 + rng.integers(0, 20, rows),
            "score": rng.normal(30, 8, rows).round(2),
            "site": pl.Series(["limb", "bulbar"]).gather(patient % 2),
            "age": rng.normal(60, 9, rows).round(1)[patient],
            "fvc": rng.normal(3, 1, rows).round(3),
        }
    )
    return frame.write_csv().encode()


def milliseconds(action):
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def measure(stack, rows, repeats):
    content, client = study_file(rows), Client(stack)
    table = read_table(content)

    def upload():
        assert json.loads(client.send("/v1/datasets", content))["rows"] == rows

    steps = {
        "polars": lambda: pl.read_csv(content),
        "pandas": lambda: pd.read_csv(io.BytesIO(content)),
        "read and validate": lambda: read_table(content).describe(),
        "pack for storage": lambda: dump_table(table),
        "whole upload": upload,
    }
    upload()
    # In turns, so that a change in the machine's load falls on all alike.
    turns = [[milliseconds(step) for step in steps.values()] for _ in range(repeats)]
    times = dict(zip(steps, map(median, zip(*turns, strict=True)), strict=True))
    return {
        "rows": f"{rows:,}",
        **{f"{step} (ms)": taken for step, taken in times.items()},
        "read and validate / polars": times["read and validate"] / times["polars"],
        "upload / polars": times["whole upload"] / times["polars"],
        "upload / pandas": times["whole upload"] / times["pandas"],
        "upload per row (µs)": 1000 * times["whole upload"] / rows,
        "slowest listing meanwhile (ms)": slowest_answer(stack, upload),
    }


def slowest_answer(stack, upload):
    other = Client(stack)
    times = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(upload)
        while not times or not running.done():
            times.append(other.time("/v1/datasets?limit=1"))
            time.sleep(0.005)
        running.result()
    return max(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 500_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with temporary_stack(workers=0) as stack:
        print_table([measure(stack, rows, options.repeats) for rows in options.rows])


if __name__ == "__main__":
    main()
