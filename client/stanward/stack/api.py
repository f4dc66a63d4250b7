"""Serve the API on a socket that is already listening."""

import os
import socket
import sys

import psutil

from stanward_core.errors import StanwardError
from stanward_core.logs import configure_logging, silence_native_code
from stanward_core.settings import Settings
from stanward_workers.machine import ONE_BLAS_THREAD

EVERY_ADDRESS = ("0.0.0.0", "::")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise StanwardError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allowing(host: str, settings: Settings) -> Settings:
    """Whoever listens on an address means it to be used, so its names pass the check of `Host`."""
    names = [host]
    if host in EVERY_ADDRESS:
        cards = psutil.net_if_addrs().values()
        internet = (socket.AF_INET, socket.AF_INET6)
        names = [
            socket.gethostname(),
            *(one.address for card in cards for one in card if one.family in internet),
        ]
    return settings.model_copy(update={"allowed_hosts": [*settings.allowed_hosts, *map(str.lower, names)]})


def serve(listener: socket.socket, settings: Settings) -> None:
    os.environ.update(ONE_BLAS_THREAD)  # Before NumPy loads, which is when it reads them.
    import uvicorn

    from stanward_service.app import create_app

    silence_native_code()
    configure_logging(settings.log_level)
    os.environ.update(settings.environment())
    config = uvicorn.Config(
        create_app(),
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        # Longer than clients keep an idle connection, so that the two never close it at the same moment.
        timeout_keep_alive=75,
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), Settings())
