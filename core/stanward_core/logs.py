"""Logs as JSON lines, with request and job ids and no patient's values.

An exception's message may quote data or SQL parameters, so only its type and its frames are logged.
"""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_context: ContextVar[dict[str, object] | None] = ContextVar("log_context", default=None)
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure_logging(level: str = "INFO") -> None:
    """Send every log record, warning and uncaught exception of this process to stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("stanward", "stanward_core", "stanward_service", "stanward_workers"):
        logging.getLogger(package).setLevel(level)
    log = logging.getLogger(__name__)
    sys.excepthook = lambda _, error, __: log.critical("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.critical("a thread crashed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda lost: log.error("an error could not be raised", exc_info=lost.exc_value)
    logging.captureWarnings(True)


def silence_native_code() -> None:
    """A compiled library's panic message may quote data. Call this before `configure_logging`."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)


@contextmanager
def log_context(**fields: object) -> Iterator[None]:
    """Add fields, such as `request_id` or `job_id`, to each record logged inside."""
    token = _context.set((_context.get() or {}) | fields)
    try:
        yield
    finally:
        _context.reset(token)


class JsonFormatter(logging.Formatter):
    """Stanward's records keep their `extra` fields. A library's keep only their unfilled message."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
            **(_context.get() or {}),
        }
        if record.name.startswith("stanward"):
            line |= {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info and record.exc_info[1]:
            line["exceptions"] = list(_describe(record.exc_info[1]))
        return json.dumps(line, default=str)


def _message(record: logging.LogRecord) -> str:
    if record.name.startswith("stanward"):
        return record.getMessage()
    if record.name == "py.warnings":
        return ": ".join(record.getMessage().split(": ")[:2])  # The place and the category.
    # Libraries that format a message themselves put the details after its first line.
    return record.msg.strip().partition("\n")[0] if isinstance(record.msg, str) else type(record.msg).__name__


def _describe(error: BaseException | None) -> Iterator[dict[str, object]]:
    for _ in range(5):
        if error is None:
            return
        frames = traceback.walk_tb(error.__traceback__)
        yield {
            "type": f"{type(error).__module__}.{type(error).__qualname__}",
            "frames": [f"{at.f_globals.get('__name__')}:{line} {at.f_code.co_name}" for at, line in frames],
        }
        error = error.__cause__ or error.__context__
