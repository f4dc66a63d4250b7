"""Find CmdStan and its compiler, or install them from conda-forge."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stanward_core.conda import activated, ensure_prefix
from stanward_core.errors import StanwardError
from stanward_core.settings import Settings

OLDEST_CMDSTAN = (2, 37)


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    prefix: Path | None = None

    @property
    def version(self) -> tuple[int, ...]:
        found = re.search(r"CMDSTAN_VERSION := ([\d.]+)", (self.cmdstan / "makefile").read_text())
        return tuple(int(part) for part in found.group(1).split(".")) if found else (0,)

    def environment(self) -> dict[str, str]:
        """The variables under which `make` finds the compiler."""
        return activated(self.prefix) if self.prefix else dict(os.environ)


def find_toolchain(settings: Settings, say: Callable[[str], None] = lambda _: None) -> Toolchain:
    if settings.cmdstan:
        chosen = Toolchain(settings.cmdstan)
        if not _usable(chosen):
            raise StanwardError(f"STANWARD_CMDSTAN={settings.cmdstan} is not CmdStan 2.37 or later.")
        return chosen
    if "CMDSTAN" in os.environ and _usable(found := Toolchain(Path(os.environ["CMDSTAN"]))):
        return found
    prefix = ensure_prefix(settings.cache / "cmdstan-2.39", ["cmdstan=2.39"], say)
    return Toolchain(prefix / "bin" / "cmdstan", prefix)


def _usable(toolchain: Toolchain) -> bool:
    return (toolchain.cmdstan / "makefile").is_file() and toolchain.version >= OLDEST_CMDSTAN
