"""Which service to talk to, and with which key."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from stanward.errors import AccessError, InputError, UnreachableError
from stanward.stack.home import is_running, key_file, url_file


def find_service(url: str | None, key: str | None) -> tuple[str, str]:
    """The URL and the key: as given, else from the environment, else those of the running local stack."""
    local_url = _read(url_file()) if url_file().exists() and is_running() else ""
    key = (key or os.environ.get("STANWARD_API_KEY") or "").strip()
    url = (url or os.environ.get("STANWARD_URL") or local_url).strip().rstrip("/")
    if not url and not key:
        raise UnreachableError(
            "No local Stanward is running. Start one with `stanward up` (if it has --home, set "
            "STANWARD_HOME too), or set STANWARD_URL and STANWARD_API_KEY."
        )
    url = url or "http://127.0.0.1:8000"
    origin = _origin(url)
    # The file's key goes to its own stack alone: another local port may be a tunnel, or another account's.
    if not key and local_url and origin == _origin(local_url):
        url, key = local_url, _read(key_file())
    if not key:
        raise AccessError(
            f"There is no API key for {url}. Set STANWARD_API_KEY; `stanward key` prints it on the "
            "service's machine. The key file is used only while its own stack runs at that address."
        )
    if not (key.isascii() and key.isprintable()):
        raise AccessError("The API key has characters that no key has. Copy it again.")
    return url, key


def _origin(url: str) -> tuple[str, str, int | None]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc:
            return parts.scheme, "127.0.0.1" if parts.hostname == "localhost" else parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError("The service's URL must look like http://127.0.0.1:8000 or https://host.")


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""
