import json
import subprocess
import sys

from stanward_core.errors import InputError
from stanward_workers.jobs import describe_failure

SCRIPT = """
import logging, warnings
from stanward_core.logs import configure_logging, log_context
configure_logging()
patient = "Ms " + "Private"
with log_context(job_id="j1"):
    logging.getLogger("stanward_workers").info("job started", extra={"attempt": 2})
logging.getLogger("library").error("bad row %s", patient, extra={"row": patient})
logging.getLogger("library").error(ValueError(patient))
warnings.warn(f"odd value: {patient}")
try:
    float(patient)
except ValueError as error:
    raise KeyError(patient) from error
"""


def test_every_line_is_json_and_none_quotes_a_value():
    log = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    started, library, _, warning, crash = map(json.loads, log.splitlines())
    assert "Private" not in log
    assert (started["message"], started["job_id"], started["attempt"]) == ("job started", "j1", 2)
    assert library["message"] == "bad row %s"
    assert "job_id" not in library
    assert warning["message"].endswith("UserWarning")
    assert [one["type"] for one in crash["exceptions"]] == ["builtins.KeyError", "builtins.ValueError"]


def test_a_job_shows_only_stanwards_own_errors():
    assert "Private" not in str(describe_failure(ValueError("Ms Private")))
    shown = describe_failure(InputError("Not a number.", column="age", row=3))
    assert shown == {"title": "Bad input", "detail": "Not a number.", "column": "age", "row": 3}
