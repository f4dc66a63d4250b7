"""Run by the peers' Python: sample a compiled Stan model with nutpie's defaults, and save the draws."""

import ctypes
import sys
import time
from pathlib import Path

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

library, folder = ctypes.PyDLL(sys.argv[1]), Path(sys.argv[2])
library.parameter_names.restype = ctypes.c_char_p
library.log_density.restype = ctypes.c_double
size = library.load((folder / "data.json").read_bytes())
names = library.parameter_names().decode().split()
point, gradient, values, centre = np.zeros(size), np.zeros(size), np.zeros(len(names)), np.zeros(size)
at_point, at_gradient, at_values, at_centre = (
    ctypes.c_void_p(array.ctypes.data) for array in (point, gradient, values, centre)
)
if (folder / "start.json").exists():
    library.unconstrain((folder / "start.json").read_bytes(), at_centre)


def log_density(x):
    point[:] = x
    return library.log_density(at_point, at_gradient), gradient


def constrain(x):
    point[:] = x
    library.constrain(at_point, at_values)
    return {"parameters": values.copy()}


def start(seed):
    return centre + np.random.default_rng(seed).uniform(-1, 1, size) * (0.1 if centre.any() else 2)


model = from_pyfunc(
    size,
    lambda: log_density,
    lambda *_: constrain,
    [np.dtype("float64")],
    [values.shape],
    ["parameters"],
    make_initial_point_fn=start,
)
began = time.process_time()
trace = nutpie.sample(model, chains=int(sys.argv[3]), cores=1, seed=1, progress_bar=False, save_warmup=False)
np.savez(
    folder / "draws.npz",
    seconds=time.process_time() - began,
    divergences=trace.sample_stats["diverging"].values.sum(),
    names=names,
    draws=trace.posterior["parameters"].values,
)
