"""The cell outputs of a Jupyter notebook, as the console would have shown them."""

import io
import re
from collections.abc import Iterator
from typing import Any

from npuflow.readers.lines import read_lines

# IPython's two ways to write a frame of a traceback.
_FRAME = re.compile(r"(?:File )?(\S{1,500}\.py)(?::\d+,)? in (?:\w+\.)?(\w+)")


def output_lines(notebook: dict[str, Any]) -> Iterator[str]:
    """The cells' source is passed over, because code that prints a message is not that message."""
    for cell in _records(notebook.get("cells")):
        # One line may be spread over several outputs, so a cell's text is joined before it is cut into lines.
        text = "".join(map(_text, _records(cell.get("outputs"))))
        for line in read_lines(io.BytesIO(f"{text}\n".encode(errors="replace"))):
            frame = _FRAME.match(line)
            yield f'File "{frame[1]}", line 0, in {frame[2]}\n' if frame else line


def _text(output: dict[str, Any]) -> str:
    if "traceback" in output:
        return "\n" + _joined(output["traceback"], "\n") + "\n"
    if isinstance(data := output.get("data"), dict):
        return "\n" + _joined(data.get("text/plain"), "") + "\n"
    return _joined(output.get("text"), "")


def _joined(text: object, separator: str) -> str:
    parts = text if isinstance(text, list) else [text]
    return separator.join(part for part in parts if isinstance(part, str))


def _records(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
