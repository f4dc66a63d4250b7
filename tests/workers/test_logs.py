import json
import os
import subprocess
import sys
from multiprocessing import Pipe
from types import SimpleNamespace

from stanward_core.errors import InputError
from stanward_workers.jobs import describe_failure

SCRIPT = """
import logging, os, threading, warnings
from stanward_core.logs import configure_logging, log_context, silence_native_code
silence_native_code()
configure_logging()
patient = "Ms " + "Private"
with log_context(job_id="j1"):
    logging.getLogger("stanward_workers").info("job started", extra={"attempt": 2})
logging.getLogger("library").error("bad row %s", patient, extra={"row": patient})
logging.getLogger("library").error(ValueError(patient))
warnings.warn(f"odd value: {patient}")
os.write(2, patient.encode())
thread = threading.Thread(target=float, args=[patient])
thread.start()
thread.join()
class Leaky:
    def __del__(self):
        float(patient)
Leaky()
try:
    float(patient)
except ValueError as error:
    raise KeyError(patient) from error
"""


def test_every_line_is_json_and_none_quotes_a_value():
    log = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    started, library, _, warning, thread, unraised, crash = map(json.loads, log.splitlines())
    assert "Private" not in log
    assert (started["message"], started["job_id"], started["attempt"]) == ("job started", "j1", 2)
    assert library["message"] == "bad row %s"
    assert "job_id" not in library
    assert warning["message"].endswith("UserWarning")
    assert thread["exceptions"][0]["type"] == unraised["exceptions"][0]["type"] == "builtins.ValueError"
    assert [one["type"] for one in crash["exceptions"]] == ["builtins.KeyError", "builtins.ValueError"]


def test_a_job_shows_only_stanwards_own_errors():
    assert "Private" not in str(describe_failure(ValueError("Ms Private")))
    shown = describe_failure(InputError("Not a number.", column="age", row=3))
    assert shown == {"title": "Bad input", "detail": "Not a number.", "column": "age", "row": 3}


PANICKING_RUNNER = """
import sys
from multiprocessing.connection import Connection
from polars.exceptions import PanicException
from stanward_workers import runner_main
def panic(*_):
    raise PanicException("Ms " + "Private")
runner_main.run_job = panic
runner_main.main(Connection(int(sys.argv[1])))
"""


def test_a_panic_fails_its_job_and_spares_the_runner(tmp_path):
    (tmp_path / "runner").mkdir()
    settings = {"STANWARD_DATABASE_URL": "postgresql:///unused", "TMPDIR": str(tmp_path / "runner")}
    ours, theirs = Pipe()
    command = [sys.executable, "-c", PANICKING_RUNNER, str(theirs.fileno())]
    with subprocess.Popen(command, env=os.environ | settings, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        ours.recv()
        for _ in range(2):
            ours.send(SimpleNamespace(job_id="j1"))
            assert ours.recv().error["title"] == "Internal error"
