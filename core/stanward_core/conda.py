"""Install programs from conda-forge into a folder, without conda."""

import asyncio
import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from stanward_core.errors import StanwardError


def is_installed(prefix: Path) -> bool:
    return (prefix / ".installed").exists()


def ensure_prefix(prefix: Path, packages: Sequence[str], say: Callable[[str], None] = lambda _: None) -> Path:
    """Install `packages` once. Their files name the prefix, so it must never move."""
    name = _plain_name(prefix)
    if not is_installed(prefix):
        say(f"Installing {', '.join(packages)} from conda-forge, in {prefix}")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not is_installed(prefix):
                try:
                    asyncio.run(_install(prefix, name, packages))
                except Exception as error:  # rattler's errors share no base class.
                    raise StanwardError(
                        f"Could not install {packages[0]} from conda-forge: {error}"
                    ) from error
                (prefix / ".installed").touch()
    return name


def activated(prefix: Path) -> dict[str, str]:
    """This process's environment, as the prefix's activation scripts change it."""
    script = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f" >/dev/null; done; env -0'
    start = os.environ | {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    listing = subprocess.run(["bash", "-c", script], env=start, capture_output=True, text=True, check=True)
    return dict(entry.split("=", 1) for entry in listing.stdout.split("\0") if entry)


def _plain_name(prefix: Path) -> Path:
    """A link stands in for a path that is too long for conda's packages, or that make would split."""
    prefix = prefix.absolute()
    if re.fullmatch(r"[A-Za-z0-9_./+-]{1,150}", str(prefix)):
        return prefix
    link = Path(f"/tmp/stanward-{os.geteuid()}-{hashlib.sha256(bytes(prefix)).hexdigest()[:12]}")
    with suppress(FileExistsError):
        link.symlink_to(prefix)
    if not link.is_symlink() or link.lstat().st_uid != os.geteuid() or link.readlink() != prefix:
        raise StanwardError(f"{link} is in the way. Set STANWARD_CACHE to a short path with no spaces.")
    return link


async def _install(prefix: Path, name: Path, packages: Sequence[str]) -> None:
    import rattler  # Slow to import, and needed on the first start alone.

    records = await rattler.solve(
        ["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, alternative_target_prefix=name, show_progress=False)
