"""Samplers side by side on one study: their rates, and whether their answers agree."""

from dataclasses import dataclass, field

import polars as pl

from benchmarks.report import rate

CHAINS = 4
_GROWTH = 1.08
"""A peer's time grows about as this power of the number of patients, or faster."""


@dataclass(frozen=True)
class Run:
    program: str
    chains: int
    cpu_seconds: float
    parameters: pl.DataFrame
    """With name, mean, sd, rhat and ess_bulk. Those that bear Stanward's names are compared."""
    seconds: float | None = None

    @property
    def ess(self):
        return self.parameters["ess_bulk"].min()

    @property
    def rate(self):
        return rate(self.ess, self.cpu_seconds)


@dataclass
class Budget:
    """CPU seconds for one peer on one study, judged from the last study. A rate hardly depends on chains."""

    seconds: float
    _last: dict = field(default_factory=dict)

    def chains(self, peer, patients):
        before, each = self._last.get(peer, (patients, 0))
        each *= (patients / before) ** _GROWTH
        return next((chains for chains in (CHAINS, 1) if chains * each <= self.seconds), 0)

    def record(self, run, patients):
        self._last[run.program] = patients, run.cpu_seconds / run.chains


def standings(ours, peers, patients, budget, variants=()):
    """Table rows. `peers` maps a name to a function from a number of chains to its Run."""
    rows = [_row(run, patients) for run in (ours, *variants)]
    for peer, start in peers.items():
        if not (chains := budget.chains(peer, patients)):
            rows.append({"patients": patients, "program": peer, "chains": "too slow to run"})
            continue
        theirs = start(chains)
        budget.record(theirs, patients)
        both = ours.parameters.join(theirs.parameters, on="name")
        gap = ((both["mean"] - both["mean_right"]) / both["sd"]).abs()
        # Default priors differ a little, and each mean has its Monte Carlo error.
        allowed = 0.25 + 3 * (1 / both["ess_bulk"] + 1 / both["ess_bulk_right"]).sqrt()
        leads = {f"lead of {run.program}": run.rate / theirs.rate for run in (ours, *variants)}
        agreement = {"compared": both.height, "largest gap, SDs": gap.max(), "agrees": (gap < allowed).all()}
        rows.append(_row(theirs, patients) | leads | agreement)
    return rows


def _row(run, patients):
    return {
        "patients": patients,
        "program": run.program,
        "chains": run.chains,
        "seconds": run.seconds,
        "CPU seconds": run.cpu_seconds,
        "R-hat": f"{run.parameters['rhat'].max():.3f}",
        "ESS": run.ess,
        "rate": run.rate,
    }
