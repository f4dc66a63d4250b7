"""Install the programs that Stanward is compared with, and run them as their users would."""

import subprocess
import sys
import tempfile
from pathlib import Path

from stanward_core.conda import activated, ensure_prefix
from stanward_core.settings import Settings

# poLCA is built for an older R than the rest, so it has a prefix of its own.
R_PACKAGES = {
    "brms": ["r-brms", "r-rstanarm", "r-cmdstanr", "r-jsonlite"],
    "polca": ["r-polca", "r-jsonlite"],
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def rscript(peer, script, *arguments):
    """Run R code, or the file at a Path, and return what it printed."""
    prefix = ensure_prefix(Settings().cache / "peers" / peer, R_PACKAGES[peer])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "peer.R"
        file.write_text(script.read_text() if isinstance(script, Path) else script)
        command = [prefix / "bin" / "Rscript", file, *map(str, arguments)]
        ran = subprocess.run(command, env=activated(prefix) | ONE_THREAD, capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(f"{peer} failed:\n{ran.stderr[-3000:]}")
    return ran.stdout


def python_peer():
    """The Python of an environment with nutpie and StepMix."""
    folder = Settings().cache / "peers" / "python"
    python = folder / "bin" / "python"
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "nutpie[stan]", "stepmix"], check=True)
        (folder / ".installed").touch()
    return python
