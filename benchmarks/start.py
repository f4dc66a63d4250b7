"""How long the service takes to start, and to give its first fit.

    python -m benchmarks.start

The cold start has an empty cache, so it installs CmdStan and whatever else the machine lacks, and compiles.
Packages that were downloaded before are not downloaded again.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.report import print_table
from stanward import Client
from stanward.stack.local import Stack
from stanward_core.families.progression.simulate import example
from stanward_core.settings import Settings


def measure(label, folder):
    start = time.perf_counter()
    with Stack(folder / "home", Settings(database_url="", redis_url="", cache=folder / "cache")) as stack:
        stack.start()
        serving = time.perf_counter() - start
        Client(stack.url, stack.key, progress=False).fit(example().rows, example().model, seed=1)
        return {
            "start": label,
            "serving after (s)": serving,
            "first fit after (s)": time.perf_counter() - start,
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table([measure(label, Path(folder)) for label in ("cold", "warm")])
