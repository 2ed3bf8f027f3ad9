"""Tell that a JSON file is too large without cleaning each of its lines, which takes seconds."""

import json
from pathlib import Path

from npuflow.basics.text import encoding_of

_HEAD = 100_000
_LONGEST_TOKEN = 40  # a number, keyword or escape that the end of the head cuts in two


def is_json_over(path: Path, limit: int) -> bool:
    """`limit` is in characters. A console log that only starts with a brace is no JSON, and may be any size."""
    if path.stat().st_size <= limit:
        return False
    with path.open("rb") as stream:
        encoding = encoding_of(stream.read(_HEAD))
    with path.open(encoding=encoding, errors="replace") as file:
        head = file.read(_HEAD)
        try:
            json.loads(head)
        except json.JSONDecodeError as error:
            only_cut_off = error.pos >= len(head) - _LONGEST_TOKEN or error.msg.startswith("Unterminated string")
            return only_cut_off and len(head) + len(file.read(limit)) > limit
        except (ValueError, RecursionError):
            return False
    return False
