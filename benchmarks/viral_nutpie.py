"""Run by the peers' Python: sample a Stan program with nutpie's defaults, and save the draws."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import nutpie

program, given, saved = sys.argv[1:]
given = json.loads(Path(given).read_text())
model = nutpie.compile_stan_model(filename=program).with_data(**given["data"])
start = time.process_time()
trace = nutpie.sample(
    model,
    chains=4,
    cores=1,
    seed=1,
    progress_bar=False,
    init_mean=np.array(given["start"]),
    save_warmup=False,
)
np.savez(
    saved,
    seconds=time.process_time() - start,
    divergences=trace.sample_stats["diverging"].values.sum(),
    **{name: trace.posterior[name].values for name in given["names"]},
)
