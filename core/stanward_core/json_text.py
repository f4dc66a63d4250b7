"""Parsing the JSON of a request or a file, and refusing what `json` would let through."""

import json
import re
from typing import Any

from stanward_core.errors import InputError
from stanward_core.json_shape import check_json_shape

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_SPACE = re.compile(r"\S")


def parse_documents(text: str, most_values: int) -> list[Any]:
    """Each of the JSON documents that follow one another in `text`."""
    check_json_shape(text.encode(), most_values)
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeats)
    documents, position = [], 0
    try:
        while start := _NOT_SPACE.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
        if _SURROGATE.search(text):
            json.dumps(documents, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(
            f"The text is not JSON. {error.msg}: line {error.lineno}, character {error.colno}."
        ) from None
    except UnicodeError:
        raise InputError("The JSON holds a broken Unicode escape, which is not valid UTF-8.") from None
    except ValueError:
        raise InputError("The JSON holds a number with too many digits.") from None
    return documents


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        # A dict keeps first appearances in order, so the first difference is the first repeat.
        repeated = next(
            name for (name, _), first in zip(pairs, [*fields, None], strict=False) if name != first
        )
        raise InputError(f"A JSON object has two fields named {repeated[:300]!r}.")
    return fields
