"""The engine: runs compiled Stan programs through cmdstanpy."""

import logging
import re
import resource
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from cmdstanpy import CmdStanModel
from pydantic_core import to_json
from stanio.json import process_dictionary

from stanward_core.arrays import Floats
from stanward_core.errors import InferenceError
from stanward_core.inference.engine import Draws, Laplace, Nuts, Values
from stanward_core.settings import Settings
from stanward_workers.compile_cache import COMPILING, executable
from stanward_workers.machine import usable_cores

# cmdstanpy logs CmdStan's console, which may quote patients' values.
logging.getLogger("cmdstanpy").disabled = True

_ITERATION = re.compile(r"Iteration:\s+(\d+)")


class _Program(CmdStanModel):
    """cmdstanpy reports progress to tqdm alone, and asks the executable for its build on every run."""

    on_line: Callable[[str, int], None] | None = None
    turn: Callable[[], AbstractContextManager[None]] = nullcontext
    was_killed = False
    _build: dict[str, str] | None = None

    def exe_info(self) -> dict[str, str]:
        self._build = self._build or super().exe_info()
        return self._build

    def _run_cmdstan(self, runset: Any, idx: int, *args: Any, **options: Any) -> None:
        with self.turn():
            if not self.was_killed:
                options["progress_hook"] = self.on_line
                super()._run_cmdstan(runset, idx, *args, **options)
                self.was_killed |= -runset._retcodes[idx] in (signal.SIGKILL, signal.SIGTERM)


@cache
def _load(path: Path) -> _Program:
    return _Program(exe_file=path)


class CmdStan:
    def __init__(
        self,
        settings: Settings | None = None,
        cores: int | None = None,
        on_progress: Callable[[str, float], None] | None = None,
    ) -> None:
        self.settings = settings or Settings()
        self.cores = cores or self.settings.cores or usable_cores()
        self.free_cores: Callable[[], int] = lambda: self.cores
        """How many chains may run at this moment. A worker lowers it while other jobs run."""
        self.on_progress = on_progress
        self._compiling_seconds = 0.0
        self._reported = ("starting", 0.0)
        self._chains = 0
        self._chain_ended = threading.Condition()

    def sample(self, program: str, data: Values, nuts: Nuts) -> Draws:
        fits = nuts.windows and sum(nuts.windows) <= nuts.warmup
        first, metric, last = nuts.windows if nuts.windows and fits else (None, None, None)
        with self._running(program, data) as (model, data_file, folder):
            model.on_line = self._iteration_counter(nuts)
            run = model.sample(
                data_file,
                chains=nuts.chains,
                parallel_chains=min(self.cores, nuts.chains),
                seed=nuts.seed,
                inits=[dict(nuts.inits[chain % len(nuts.inits)]) for chain in range(nuts.chains)],
                iter_warmup=nuts.warmup,
                iter_sampling=nuts.draws,
                adapt_delta=nuts.adapt_delta,
                max_treedepth=nuts.max_treedepth,
                metric=nuts.metric,
                inv_metric=nuts.inv_metric,
                step_size=nuts.step_size,
                adapt_init_phase=first,
                adapt_metric_window=metric,
                adapt_step_size=last,
                refresh=max(1, (nuts.warmup + nuts.draws) // 25),
                output_dir=folder,
                show_progress=False,
            )
            return Draws(
                {
                    name: draws.reshape(nuts.chains, nuts.draws, *draws.shape[1:])
                    for name, draws in run.stan_variables().items()
                },
                divergences=int(run.method_variables()["divergent__"].sum()),
            )

    def laplace(self, program: str, data: Values, init: Values, *, draws: int, seed: int) -> Laplace:
        with self._running(program, data) as (model, data_file, folder):
            mode = _find_mode(model, data_file, init, folder)
            run = model.laplace_sample(
                data_file, mode, draws, seed=seed, output_dir=folder, sig_figs=12, save_diagnostics=True
            )
            method = run.method_variables()
            return Laplace(
                mode=_as_arrays(mode.stan_variables()),
                covariance=_covariance(run.hessian),
                variables=run.stan_variables(),
                log_ratios=method["log_p__"] - method["log_q__"],
            )

    def log_density(self, program: str, data: Values, parameters: Values) -> float:
        with self._running(program, data) as (model, data_file, _):
            return float(model.log_prob(dict(parameters), data_file, jacobian=False, sig_figs=17)["lp__"][0])

    def progress(self, stage: str, fraction: float = 0) -> None:
        self._reported = (stage, fraction)
        if self.on_progress:
            self.on_progress(stage, fraction)

    def cpu_seconds(self) -> float:
        usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(used.ru_utime + used.ru_stime for used in usage) - self._compiling_seconds

    @contextmanager
    def _running(self, program: str, data: Values) -> Iterator[tuple[_Program, str, str]]:
        before, reported = self.cpu_seconds(), self._reported
        model = _load(executable(program, self.settings, lambda: self.progress(COMPILING)))
        model.on_line, model.turn, model.was_killed = None, self._turn, False
        if self._reported != reported:
            self.progress(*reported)
        self._compiling_seconds += self.cpu_seconds() - before
        with tempfile.TemporaryDirectory(prefix="stanward-") as folder:
            data_file = f"{folder}/data.json"
            # cmdstanpy's own writer runs in pure Python, and takes many times as long.
            Path(data_file).write_bytes(to_json(process_dictionary(data), inf_nan_mode="constants"))
            try:
                yield model, data_file, folder
            except RuntimeError as error:
                raise InferenceError(
                    "The sampler could not run on this model and data. Look for extreme values or priors."
                ) from error
            finally:
                if model.was_killed:  # No fault of the model's, so a family must not take it for one.
                    raise ChildProcessError("CmdStan was killed from outside.")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._chain_ended:
            while self._chains and self._chains >= self.free_cores():
                self._chain_ended.wait(0.25)
            self._chains += 1
        try:
            yield
        finally:
            with self._chain_ended:
                self._chains -= 1
                self._chain_ended.notify()

    def _iteration_counter(self, nuts: Nuts) -> Callable[[str, int], None]:
        done = [0] * nuts.chains

        def count(line: str, chain: int) -> None:
            if found := _ITERATION.match(line):
                done[chain] = int(found[1])
                self.progress("sampling", sum(done) / (nuts.chains * (nuts.warmup + nuts.draws)))

        return count


def _find_mode(model: _Program, data_file: str, init: Values, folder: str) -> Any:
    # A line search that stalls next to the mode counts as a failure, but its point is still good.
    return model.optimize(
        data_file,
        jacobian=True,
        algorithm="lbfgs",
        init_alpha=1e-8,  # On a large study the usual first step overflows, which ends the search.
        inits=init,
        seed=1,
        output_dir=f"{folder}/mode",
        sig_figs=15,
        require_converged=False,
    )


def _as_arrays(variables: Values) -> dict[str, Floats]:
    return {name: np.asarray(value, dtype=float) for name, value in variables.items()}


def _covariance(hessian: Floats | None) -> Floats | None:
    """None where the point is not a maximum."""
    if hessian is None or not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).max() >= 0:
        return None
    covariance = np.linalg.inv(-hessian)
    return (covariance + covariance.T) / 2
