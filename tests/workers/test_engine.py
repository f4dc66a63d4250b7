import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cmdstanpy import CmdStanModel

from stanward_core import operations
from stanward_core.families.progression.simulate import example, simulate_trial
from stanward_core.family import StudyData
from stanward_core.requests import FitRequest
from stanward_core.settings import Settings
from stanward_core.tables import table_from_frame
from stanward_workers.cmdstan import CmdStan
from stanward_workers.compile_cache import executable

# Stands in for CmdStan's, which also builds a shared object once.
MAKEFILE = """CMDSTAN_VERSION := 2.39.0
%: %.stan src/cmdstan/main.o
\tcat src/cmdstan/main.o $< > $@; echo built >> builds
src/cmdstan/main.o:
\tsleep 0.05; echo whole > $@
"""


@pytest.mark.parametrize("free", [1, 3])
def test_no_more_chains_run_than_there_are_free_cores(free, monkeypatch):
    running, counts, run_cmdstan = [], [], CmdStanModel._run_cmdstan

    def counted(*arguments, **options):
        running.append(None)
        counts.append(len(running))
        time.sleep(0.2)
        run_cmdstan(*arguments, **options)
        running.pop()

    monkeypatch.setattr(CmdStanModel, "_run_cmdstan", counted)
    engine = CmdStan(cores=4)
    engine.free_cores = lambda: free
    request = FitRequest(data={"dataset": "trial"}, model=example().model | {"serial": "none"})
    operations.run_fit(request, StudyData(table_from_frame(simulate_trial(40, seed=1))), engine)
    assert max(counts) == free


@pytest.fixture
def compile_program(tmp_path):
    (tmp_path / "src" / "cmdstan").mkdir(parents=True)
    (tmp_path / "makefile").write_text(MAKEFILE)
    (tmp_path / "model.stan").write_text("first")
    settings = Settings(cmdstan=tmp_path, cache=tmp_path / "cache")
    return lambda *_: executable(str(tmp_path / "model.stan"), settings)


def test_a_program_is_compiled_once_for_each_source(tmp_path, compile_program):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(compile_program, range(3)))) == 1
    (tmp_path / "model.stan").write_text("second")
    assert compile_program().read_text() == "whole\nsecond"
    assert (tmp_path / "builds").read_text().count("built") == 2


def test_an_interrupted_compile_does_not_spoil_the_next(tmp_path, compile_program, monkeypatch):
    def interrupted(*_, **__):
        (tmp_path / "src" / "cmdstan" / "main.o").write_text("half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            compile_program()
    assert compile_program().read_text() == "whole\nfirst"
