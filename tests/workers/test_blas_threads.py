import os
import subprocess
import sys

# What `stanward serve` loads and does, up to the moment when it would take requests.
SERVE = """
import os, sys, threadpoolctl, uvicorn
import stanward.cli, stanward.stack.schema
from stanward.stack import api

def report(*_):
    print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()}, file=sys.stderr)
    os.write(2, b"a native library's panic")

uvicorn.Server.run = report
api.serve(None, api.Settings(database_url="postgresql:///unused", redis_url="unix:///unused"))
"""


def test_the_api_uses_one_blas_thread_and_silences_native_code():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "4", "OMP_NUM_THREADS": "4"}
    served = subprocess.run([sys.executable, "-c", SERVE], env=environment, capture_output=True, text=True)
    assert served.stderr.strip() == "{1}"
