"""A log's lines as the program wrote them, whatever the terminal, shell or CI added. Memory stays bounded."""

import codecs
import math
import re
from collections.abc import Iterator
from typing import IO

from npuflow.basics.text import encoding_of

MAX_LINE = 1_000_000  # characters; a longer line comes in pieces
_CHUNK = 1 << 18

_ESCAPES = re.compile(
    r"(?:\x1b|\\x1b|\\033|\^\[|←)\[[0-9;?]{0,40}[A-Za-z]|\x1b[(\]][^\x07\n]{0,200}[\x07B]|[\ufeff\0\x1a]"
)
# Text with none of these needs no search for escapes.
_ESCAPE_MARKS = ("\x1b", "\\x1b", "\\033", "^[", "←", "\ufeff", "\0", "\x1a", "\u00a0")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_STAMP = rf"(?:(?:\d{{4}}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{{2}} [ \d]\d )?{_CLOCK}(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?)"
_PREFIX = re.compile(
    rf"(?:[ \t]{{0,80}}(?:(?:[^\t]{{1,100}}\t){{0,2}}(?:\[{_STAMP}\]|{_STAMP}(?: \d\d[OE]\+?)?):?"  # CI time stamps
    r"|\w[\w.-]{0,80} {1,80}\||\w[\w.-]{0,80}[-_]\d{1,3}\|"  # a Compose service
    r"|#\d{1,4} \d{1,6}\.\d{1,3})(?: |\t|$)){1,3}"  # BuildKit
)


def read_lines(stream: IO[bytes], limit: int | None = None) -> Iterator[str]:
    """Each line ends in a newline, unless it is cut off or is a piece of an overlong one."""
    decoder = None
    carried = ""
    left = math.inf if limit is None else limit
    while data := stream.read(int(min(_CHUNK, left))):
        left -= len(data)
        decoder = decoder or codecs.getincrementaldecoder(encoding_of(data))(errors="replace")
        try:
            text = carried + decoder.decode(data)
        except UnicodeError:  # a byte order mark that the rest does not bear out
            return
        # A progress bar's returns end lines too, so that what it was overwritten with is read.
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        *lines, carried = text.split("\n")
        if any(mark[0] in text and mark in text for mark in _ESCAPE_MARKS):  # one character is the quicker to find
            lines = list(map(_without_escapes, lines))
        yield from [_without_prefix(line) + "\n" for line in lines]
        if len(carried) > MAX_LINE:
            yield carried
            carried = ""
    if carried:
        yield _without_prefix(_without_escapes(carried))


def _without_escapes(line: str) -> str:
    return _ESCAPES.sub("", line).replace("\u00a0", " ")  # as text copied from a web page has


def _without_prefix(line: str) -> str:
    # Every prefix holds one of these characters, which are far quicker to look for.
    prefix = _PREFIX.match(line) if ":" in line or "|" in line or "#" in line else None
    return line[prefix.end() :] if prefix else line


_NUMBER = re.compile(r"\s*([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)(?:\s|ms|$)")


def number(text: object) -> float | None:
    """The finite number that a cell starts with; None for `NaN`, `<NA>` and the like."""
    match = _NUMBER.match(str(text))
    return float(match[1]) if match else None


def whole(text: object) -> int | None:
    value = number(text)
    return None if value is None else int(value)
