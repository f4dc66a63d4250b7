"""Compile each Stan program once per source, CmdStan version and set of flags."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

import stanward_stan
from stanward_core.settings import Settings
from stanward_workers.toolchain import Toolchain, find_toolchain

SOURCES = Path(stanward_stan.__file__).parent
MAKE_FLAGS = ("STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true", "PRECOMPILED_HEADERS=true")


def programs() -> list[str]:
    return sorted(path.stem for path in SOURCES.glob("*.stan"))


def executable(program: str, settings: Settings) -> Path:
    """The compiled form of a program, given by its name or by the path of a .stan file."""
    path = Path(program) if program.endswith(".stan") else SOURCES / f"{program}.stan"
    toolchain = find_toolchain(settings)
    source = _with_includes(path)
    key = hashlib.sha256(repr((source, toolchain, toolchain.version, MAKE_FLAGS)).encode()).hexdigest()
    target = settings.cache / "models" / f"{path.stem}-{key[:16]}"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        # One lock for all programs: they share CmdStan's precompiled header, and each takes 1.6 GB.
        with FileLock(target.parent / "compile.lock"):
            if not target.exists():
                _compile(path.stem, source, toolchain, target)
    return target


def _with_includes(path: Path) -> str:
    return re.sub(r"#include\s+(\S+)", lambda found: _with_includes(SOURCES / found[1]), path.read_text())


def _compile(name: str, source: str, toolchain: Toolchain, target: Path) -> None:
    # CmdStan's makefiles break on a path with a space, which a home folder may have.
    with tempfile.TemporaryDirectory(prefix="stanward-compile-") as folder:
        built = Path(folder) / name
        built.with_suffix(".stan").write_text(source)
        made = subprocess.run(
            ["make", *MAKE_FLAGS, str(built)],
            cwd=toolchain.cmdstan,
            env=toolchain.environment(),
            capture_output=True,
            text=True,
        )
        if made.returncode:
            raise RuntimeError(f"Compiling {name} failed:\n{made.stderr[-4000:]}")
        shutil.move(built, target.with_suffix(".part"))
    target.with_suffix(".part").replace(target)
