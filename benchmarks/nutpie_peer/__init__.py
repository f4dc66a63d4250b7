"""Sample a Stan program with nutpie.

nutpie compiles through BridgeStan, whose source no package registry has. So CmdStan's own compiler builds
the program with bridge.cpp, and nutpie calls that from Python, which adds a few microseconds to a gradient.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cmdstanpy import write_stan_json

from benchmarks.peers import ONE_THREAD, python_peer
from stanward_core.settings import Settings
from stanward_workers.compile_cache import MAKE_FLAGS
from stanward_workers.toolchain import find_toolchain

HERE = Path(__file__).parent
_RULE = "%.so: %.hpp\n\t$(LINK.cpp) -w -fPIC -shared -include $< $*.cpp $(LDLIBS) -o $@\n"


def sample_with_nutpie(source, data, start=None, chains=4):
    """Each parameter's draws as (chain, draw) by names such as `b.1`; CPU seconds; divergences."""
    library, prefix = _compile(source), find_toolchain(Settings()).prefix
    # The compiler's C++ library may be newer than the system's, which NumPy would load first.
    environment = os.environ | ONE_THREAD | ({"LD_LIBRARY_PATH": str(prefix / "lib")} if prefix else {})
    with tempfile.TemporaryDirectory() as folder:
        write_stan_json(f"{folder}/data.json", data)
        if start:
            write_stan_json(f"{folder}/start.json", start)
        subprocess.run(
            [python_peer(), HERE / "run.py", library, folder, str(chains)], env=environment, check=True
        )
        saved = dict(np.load(f"{folder}/draws.npz"))
    draws = dict(zip(saved["names"].tolist(), np.moveaxis(saved["draws"], -1, 0), strict=True))
    return draws, float(saved["seconds"]), int(saved["divergences"])


def _compile(source):
    settings, bridge = Settings(), (HERE / "bridge.cpp").read_text()
    library = (
        settings.cache / "peers" / f"nutpie-{hashlib.sha256((source + bridge).encode()).hexdigest()[:16]}.so"
    )
    if not library.exists():
        toolchain = find_toolchain(settings)
        with tempfile.TemporaryDirectory() as folder:
            for name, text in {"model.stan": source, "model.cpp": bridge, "rule.mk": _RULE}.items():
                Path(folder, name).write_text(text)
            rules = ["-f", "makefile", "-f", f"{folder}/rule.mk"]
            command = ["make", "-s", *rules, *MAKE_FLAGS, f"{folder}/model.so"]
            subprocess.run(
                command,
                cwd=toolchain.cmdstan,
                env=toolchain.environment(),
                check=True,
                stdout=subprocess.DEVNULL,
            )
            library.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(f"{folder}/model.so", library)
    return library
