"""Compile each Stan program once per source, CmdStan version and set of flags."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

import stanward_stan
from stanward_core.settings import Settings
from stanward_workers.toolchain import Toolchain, find_toolchain

SOURCES = Path(stanward_stan.__file__).parent
# STAN_NO_RANGE_CHECKS=true would have CmdStan build its main program again, which takes a minute or two.
# So would a precompiled header, and it makes these programs no quicker to compile.
MAKE_FLAGS = (
    "STANCFLAGS=--O1",
    "CXXFLAGS_NO_RANGE_CHECKS=-DSTAN_NO_RANGE_CHECKS",
    "PRECOMPILED_HEADERS=false",
)
COMPILING = "compiling"
"""The stage of a job that waits for its program."""


def programs() -> list[str]:
    return sorted(path.stem for path in SOURCES.glob("*.stan"))


def executable(program: str, settings: Settings, on_wait: Callable[[], None] = lambda: None) -> Path:
    """The compiled form of a program, given by its name or by the path of a .stan file."""
    name, source, toolchain = Path(program).stem, source_of(program), find_toolchain(settings)
    key = hashlib.sha256(repr((source, toolchain, toolchain.version, MAKE_FLAGS)).encode()).hexdigest()
    target = settings.cache / "models" / f"{name}-{key[:16]}"
    while not target.exists():
        on_wait()
        target.parent.mkdir(parents=True, exist_ok=True)
        # One lock for all programs: they share CmdStan's main program, and each takes about 2 GB.
        with suppress(Timeout), FileLock(target.parent / "compile.lock", timeout=1):
            if not target.exists():
                _compile(name, source, toolchain, target)
    return target


def source_of(program: str) -> str:
    return _with_includes(Path(program) if program.endswith(".stan") else SOURCES / f"{program}.stan")


def _with_includes(path: Path) -> str:
    return re.sub(r"#include\s+(\S+)", lambda found: _with_includes(SOURCES / found[1]), path.read_text())


def _compile(name: str, source: str, toolchain: Toolchain, target: Path) -> None:
    started = target.with_name("compile.started")
    if started.exists():
        _discard_shared_objects(toolchain, since=started.stat().st_mtime)
    started.touch()
    # CmdStan's makefiles break on a path with a space.
    parent = "/tmp" if " " in tempfile.gettempdir() else None
    with tempfile.TemporaryDirectory(prefix="stanward-compile-", dir=parent) as folder:
        built = Path(folder) / name
        built.with_suffix(".stan").write_text(source)
        made = subprocess.run(
            ["make", *MAKE_FLAGS, str(built)],
            cwd=toolchain.cmdstan,
            env=toolchain.environment(),
            capture_output=True,
            text=True,
        )
        started.unlink(missing_ok=True)
        if made.returncode:
            raise RuntimeError(f"Compiling {name} failed:\n{made.stderr[-4000:]}")
        shutil.move(built, target.with_suffix(".part"))
    target.with_suffix(".part").replace(target)


def _discard_shared_objects(toolchain: Toolchain, since: float) -> None:
    """A compile that was killed, as by a cancel, may have left half a file that make takes for finished."""
    for path in toolchain.cmdstan.glob("src/cmdstan/*.o"):
        if path.stat().st_mtime >= since:
            path.unlink()


def compile_all(settings: Settings) -> None:
    for program in programs():
        print(executable(program, settings), flush=True)
        time.sleep(0.2)  # A job that is waiting for another program gets the lock first.


if __name__ == "__main__":
    os.nice(5)
    compile_all(Settings())
