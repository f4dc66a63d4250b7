"""Is nutpie faster than CmdStan on Stanward's own Stan programs, given the same data and start?

    python -m benchmarks.own_programs [FAMILY ...]

Each samples the family's example. CmdStan has Stanward's settings, and nutpie its own defaults.
"""

import sys

import numpy as np

from benchmarks.nutpie_peer import sample_with_nutpie
from benchmarks.report import print_table, rate
from stanward_core import operations
from stanward_core.families.registry import FAMILIES
from stanward_core.family import StudyData
from stanward_core.inference.diagnostics import mixing_table
from stanward_core.requests import FitRequest
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan
from stanward_workers.compile_cache import source_of


class BothSamplers(CmdStan):
    def sample(self, program, data, nuts):
        start = self.cpu_seconds()
        draws = super().sample(program, data, nuts)
        seconds = self.cpu_seconds() - start
        theirs, their_seconds, _ = sample_with_nutpie(source_of(program), data, nuts.inits[0])
        # The first of each program's parameters is the population's vector.
        population = next(iter(nuts.inits[0]))
        ours = {
            f"{population}.{k + 1}": each
            for k, each in enumerate(np.moveaxis(draws.variables[population], -1, 0))
        }
        self.row = {}
        for sampler, drawn, cost in (("CmdStan", ours, seconds), ("nutpie", theirs, their_seconds)):
            ess = mixing_table({name: drawn[name] for name in ours})["ess_bulk"].min()
            self.row |= {f"{sampler}, CPU seconds": cost, f"{sampler}, rate": rate(ess, cost)}
        return draws


def compare(family):
    example, engine = FAMILIES[family].example(), BothSamplers(cores=1)
    request = FitRequest(
        data={"dataset": "example"}, model=example.model, sampler={"seed": 1, "method": "nuts"}
    )
    fit, _ = operations.run_fit(request, StudyData(table_from_frame(example.rows)), engine)
    return {"program": family, "patients": fit.patients, **engine.row}


if __name__ == "__main__":
    print_table([compare(family) for family in sys.argv[1:] or FAMILIES])
