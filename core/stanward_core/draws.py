"""A fit's population draws, as files for other programs."""

import io
from typing import Literal

import h5netcdf
import numpy as np
import polars as pl

from stanward_core.fit import AnyFit
from stanward_core.tables import to_csv, to_parquet

DrawsFormat = Literal["netcdf", "parquet", "csv"]


def export_draws(fit: AnyFit, format: DrawsFormat) -> bytes:
    chains, draws = next(iter(fit.population.values())).shape
    # A covariate may be called "chain" or "draw".
    named = {f"{name}_" if name in ("chain", "draw") else name: each for name, each in fit.population.items()}
    if format == "netcdf":
        return _netcdf(named, {"chain": chains, "draw": draws}, fit.diagnostics.converged)
    chain, draw = np.indices((chains, draws))
    frame = pl.DataFrame(
        {name: each.ravel() for name, each in ({"chain": chain, "draw": draw} | named).items()}
    )
    return to_csv(frame) if format == "csv" else to_parquet(frame)


def _netcdf(population: dict[str, np.ndarray], sizes: dict[str, int], converged: bool) -> bytes:
    """ArviZ's layout: a group `posterior`, with a variable for each parameter."""
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        group = file.create_group("posterior")
        group.attrs.update(inference_library="stanward", converged=int(converged))
        group.dimensions = sizes
        for dimension, size in sizes.items():
            group.create_variable(dimension, (dimension,), data=np.arange(size))
        for name, draws in population.items():
            # HDF5 reads a slash as a path.
            group.create_variable(name.replace("/", "\N{DIVISION SLASH}"), tuple(sizes), data=draws)
    return content.getvalue()
