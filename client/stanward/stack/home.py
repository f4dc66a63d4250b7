"""Where the local stack keeps its data. The client imports this, so it needs the standard library alone."""

import os
from pathlib import Path


def default_home() -> Path:
    return Path(os.environ.get("STANWARD_HOME") or "~/.stanward").expanduser()


def key_file(home: Path | None = None) -> Path:
    """The first API key, which only its owner can read."""
    return (home or default_home()).expanduser() / "api-key"


def url_file(home: Path | None = None) -> Path:
    """The API's address. It exists while the stack runs, and after the stack is killed."""
    return (home or default_home()) / "url"


def lock_file(home: Path | None = None) -> Path:
    """Locked while the stack runs."""
    return (home or default_home()) / "lock"


def is_running() -> bool:
    import fcntl  # Windows lacks it, and runs the client but no stack.

    with lock_file().open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
