"""A fit's stored form: a zip of JSON, NumPy and Parquet files. Nothing in it is pickled."""

import io
import json
import zipfile

import numpy as np
import polars as pl

from stanward_core.families.registry import FAMILIES
from stanward_core.fit import AnyFit, Fit
from stanward_core.results import Diagnostics

VERSION = 1


def dump_fit(fit: AnyFit) -> bytes:
    header = {
        "version": VERSION,
        "model": fit.model.model_dump(mode="json"),
        "design": fit.design.model_dump(mode="json"),
        "parameters": list(fit.population),
        "patients": fit.patients,
        "diagnostics": fit.diagnostics.model_dump(mode="json"),
        "smallest_group": fit.smallest_group,
        "prior_only": fit.prior_only,
        "frames": list(fit.frames),
        "arrays": list(fit.arrays),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("fit.json", json.dumps(header))
        arrays = {f"arrays/{name}": array for name, array in fit.arrays.items()}
        for name, array in (arrays | {"population": np.stack(list(fit.population.values()))}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
        for name, frame in fit.frames.items():
            frame.write_parquet(parquet := io.BytesIO())
            archive.writestr(f"frames/{name}.parquet", parquet.getvalue())
    return content.getvalue()


def load_fit(content: bytes) -> AnyFit:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        header = json.loads(archive.read("fit.json"))
        if header["version"] > VERSION:
            raise RuntimeError("This fit was stored by a later release of Stanward.")
        family = FAMILIES[header["model"]["family"]]
        return Fit(
            model=family.model_type.model_validate(header["model"]),
            design=family.design_type.model_validate(header["design"]),
            population=dict(zip(header["parameters"], np.load(archive.open("population.npy")), strict=True)),
            patients=header["patients"],
            diagnostics=Diagnostics.model_validate(header["diagnostics"]),
            frames={
                name: pl.read_parquet(archive.read(f"frames/{name}.parquet")) for name in header["frames"]
            },
            arrays={name: np.load(archive.open(f"arrays/{name}.npy")) for name in header["arrays"]},
            smallest_group=header["smallest_group"],
            prior_only=header["prior_only"],
        )
