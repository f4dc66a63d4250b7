"""Install programs from conda-forge into a folder, without conda."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from stanward_core.errors import StanwardError


def is_installed(prefix: Path) -> bool:
    return (prefix / ".installed").exists()


def ensure_prefix(prefix: Path, packages: Sequence[str], say: Callable[[str], None] = lambda _: None) -> Path:
    """Install `packages` once. Their files name the prefix, so it must never move."""
    if not is_installed(prefix):
        say(f"Installing {', '.join(packages)} from conda-forge, in {prefix}")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not is_installed(prefix):
                try:
                    asyncio.run(_install(prefix, packages))
                except Exception as error:  # rattler's errors share no base class.
                    raise StanwardError(
                        f"Could not install {packages[0]} from conda-forge: {error}"
                    ) from error
                (prefix / ".installed").touch()
    return prefix


def activated(prefix: Path) -> dict[str, str]:
    """This process's environment, as the prefix's activation scripts change it."""
    script = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f" >/dev/null; done; env -0'
    start = os.environ | {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    listing = subprocess.run(["bash", "-c", script], env=start, capture_output=True, text=True, check=True)
    return dict(entry.split("=", 1) for entry in listing.stdout.split("\0") if entry)


async def _install(prefix: Path, packages: Sequence[str]) -> None:
    import rattler  # Slow to import, and needed on the first start alone.

    records = await rattler.solve(
        ["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)
