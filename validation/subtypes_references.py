"""Six public data sets, fitted over HTTP with default settings, against their known maximum log-likelihoods.

    python -m validation.subtypes_references [--data ../shared/data] [--seeds 5] [--method nuts]

The data are those of the R packages poLCA (Linzer and Lewis) and BayesLCA (White and Murphy), as CSV files.
"""

import argparse
import sys
from pathlib import Path

import polars as pl

from benchmarks.report import print_table
from stanward.stack.local import temporary_stack

# How many of the first columns are items, the classes, and the maximum log-likelihood.
REFERENCES = {
    "carcinoma": (7, 3, -293.705),
    "values": (4, 2, -504.468),
    "cheating": (4, 2, -440.027),
    "gss82": (4, 3, -2754.545),
    "election": (12, 3, -16714.66),
    "alzheimer": (6, 2, -749.418),
}


def reference_rows(folder, name):
    return pl.read_csv(folder / f"{name}.csv")[:, : REFERENCES[name][0]].drop_nulls()


def fit_over_http(api, rows, classes, sampler):
    dataset = api.post("/v1/datasets", content=rows.write_csv()).raise_for_status().json()
    model = {"family": "subtypes", "columns": {"items": rows.columns}, "classes": classes}
    body = {"data": {"dataset": dataset["id"]}, "model": model, "sampler": sampler}
    job = api.post("/v1/fits", json=body).raise_for_status().json()
    while job["status"] in ("queued", "running"):
        job = api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=20"}).raise_for_status().json()
    if job["status"] != "succeeded":
        raise RuntimeError(job["error"])
    return job["result"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--method", choices=["nuts", "map"])
    options = parser.parse_args()
    table = []
    with temporary_stack() as stack, stack.client() as api:
        for name, (_, classes, reference) in REFERENCES.items():
            asked = [1, 2, 3, 4, 5] if name == "carcinoma" else classes
            results = [
                fit_over_http(
                    api, reference_rows(options.data, name), asked, {"seed": seed, "method": options.method}
                )
                for seed in range(1, options.seeds + 1)
            ]
            gaps = [abs(result["statistics"]["log_likelihood"] - reference) for result in results]
            table.append(
                {
                    "data": name,
                    "classes asked": asked,
                    "fitted": sorted({result["statistics"]["classes"] for result in results}),
                    "largest gap in log-likelihood": max(gaps),
                    "seeds within 0.01": sum(gap < 0.01 for gap in gaps),
                    "converged": sum(result["diagnostics"]["converged"] for result in results),
                    "mean CPU seconds": sum(r["diagnostics"]["cpu_seconds"] for r in results) / len(results),
                }
            )
    print_table(table)
    sys.exit(any(min(row["seeds within 0.01"], row["converged"]) < options.seeds for row in table))


if __name__ == "__main__":
    main()
