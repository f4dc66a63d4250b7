"""Find Postgres and Redis: in the settings, on PATH, or else on conda-forge."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from stanward_core.conda import ensure_prefix
from stanward_core.errors import StanwardError
from stanward_core.settings import Settings

OLDEST_POSTGRES, INSTALLED_POSTGRES = 14, 18
OLDEST_REDIS, INSTALLED_REDIS = 6, 8
SHARED_CACHE = Path("/var/cache/stanward")

Say = Callable[[str], None]


def find_postgres(settings: Settings, major: int | None, say: Say) -> Path:
    """`major` is that of an existing data folder, which no other version can open."""

    def suits(program: Path) -> bool:
        version = _major_version(program)
        return (
            (version == major if major else version >= OLDEST_POSTGRES)
            and program.with_name("initdb").exists()
            and (os.geteuid() != 0 or _is_open_to_all(program))
        )

    wanted = (
        f"Postgres {major}, which made the data folder" if major else f"Postgres {OLDEST_POSTGRES} or later"
    )
    if found := _existing(
        "postgres", settings.postgres, suits, f"{wanted}, or Postgres's account cannot run it"
    ):
        return found
    # Under root, Postgres runs as another account, which cannot enter /root.
    cache = SHARED_CACHE if os.geteuid() == 0 and not _is_open_to_all(settings.cache) else settings.cache
    return _installed(cache, "postgresql", major or INSTALLED_POSTGRES, say) / "postgres"


def find_redis(settings: Settings, say: Say) -> Path:
    def suits(program: Path) -> bool:
        return _major_version(program) >= OLDEST_REDIS

    found = _existing("redis-server", settings.redis_server, suits, f"Redis {OLDEST_REDIS} or later")
    return found or _installed(settings.cache, "redis-server", INSTALLED_REDIS, say) / "redis-server"


def _existing(name: str, chosen: Path | None, suits: Callable[[Path], bool], wanted: str) -> Path | None:
    def located(path: str | Path) -> Path:
        # initdb lies beside the real postgres, but Redis acts by the name that it is called by.
        return Path(path).resolve() if name == "postgres" else Path(path).absolute()

    if chosen:
        if not suits(located(chosen)):
            raise StanwardError(f"STANWARD_{name.upper().replace('-', '_')}={chosen} is not {wanted}.")
        return located(chosen)
    on_path = shutil.which(name)
    return located(on_path) if on_path and suits(located(on_path)) else None


def _installed(cache: Path, package: str, major: int, say: Say) -> Path:
    umask = os.umask(0o022)  # Another account may have to run it.
    try:
        return ensure_prefix(cache / f"{package}-{major}", [f"{package}={major}"], say) / "bin"
    finally:
        os.umask(umask)


def _major_version(program: Path) -> int:
    try:
        printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return 0
    found = re.search(r"\d+", printed)
    return int(found[0]) if found else 0


def _is_open_to_all(path: Path) -> bool:
    path = path.resolve()
    return all(part.stat().st_mode & 0o001 for part in (path, *path.parents) if part.exists())
