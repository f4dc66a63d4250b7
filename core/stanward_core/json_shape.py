"""Measuring JSON before it is parsed, when each bracket and comma would become a Python object."""

import numpy as np

from stanward_core import limits
from stanward_core.errors import LimitError

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_BLOCK = 2**20


def check_json_shape(content: bytes, most_values: int) -> None:
    """Raises LimitError for UTF-8 JSON that is nested too deeply or holds too many values."""
    if len(content) <= most_values and content.count(b"[") + content.count(b"{") <= limits.JSON_DEPTH:
        return
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    in_text, depth, values = False, 0, 0
    for start in range(0, len(unescaped), _BLOCK):
        marks = np.frombuffer(unescaped[start : start + _BLOCK].translate(None, _NOT_STRUCTURE), np.uint8)
        quotes = marks == ord('"')
        marks = marks[np.logical_xor.accumulate(quotes) == in_text]
        in_text ^= bool(np.count_nonzero(quotes) % 2)
        opens = (marks == ord("[")) | (marks == ord("{"))
        steps = opens.astype(np.int32) - ((marks == ord("]")) | (marks == ord("}")))
        if depth + steps.cumsum().max(initial=0) > limits.JSON_DEPTH:
            raise LimitError(f"The JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels.")
        depth += int(steps.sum())
        values += int(np.count_nonzero(opens) + np.count_nonzero(marks == ord(",")))
        if values > most_values:
            raise LimitError(
                f"The JSON holds more than the limit of {most_values:,} values. "
                "Upload large tables as CSV or Parquet."
            )
