"""The runner process: take a claim from the worker, run the job, report, and wait for the next."""

import gc
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from polars.exceptions import PanicException

from stanward_core.logs import configure_logging, log_context, silence_native_code
from stanward_core.settings import Settings
from stanward_core.store.database import Database
from stanward_workers.cmdstan import CmdStan
from stanward_workers.jobs import describe_failure, run_job
from stanward_workers.runner import Done, Progress
from stanward_workers.scratch import job_folder, share_of

log = logging.getLogger("stanward_workers.runner")


def main(pipe: Connection) -> None:
    settings = Settings()
    silence_native_code()
    configure_logging(settings.log_level)
    _yield_to_the_service()
    database = Database(settings.database_url, connections=1)
    own_folder = Path(tempfile.gettempdir())
    sending = threading.Lock()

    def report(stage: str, fraction: float) -> None:
        with sending:  # Each chain reports from its own thread.
            pipe.send(Progress(stage, float(fraction)))

    gc.freeze()
    done = Done()
    while True:
        pipe.send(done)
        claim = pipe.recv()
        with log_context(job_id=claim.job_id), _temporary_files_in(own_folder) as folder:
            engine = CmdStan(settings, on_progress=report)
            engine.free_cores = partial(share_of, engine.cores, folder)
            try:
                run_job(database, claim, engine)
                done = Done()
            except ChildProcessError:
                log.warning("CmdStan was killed")
                return  # The worker queues the job again.
            except (Exception, PanicException) as error:
                done = Done(describe_failure(error))


@contextmanager
def _temporary_files_in(own_folder: Path) -> Iterator[Path]:
    made_at_import = [path for path in own_folder.iterdir() if path.is_dir()]
    with job_folder(own_folder) as folder:
        os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
        yield folder
    for path in made_at_import:  # cmdstanpy writes start values to a folder of its own.
        shutil.rmtree(path)
        path.mkdir()


def _yield_to_the_service() -> None:
    """If the machine runs short of CPU or memory, a job suffers before the API or Postgres does."""
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The worker has gone.
        main(Connection(int(sys.argv[1])))
