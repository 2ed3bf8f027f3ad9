"""Lines for a terminal: wrapped to its width, with nothing in a name able to steer it."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.text import Text

from npuflow.basics.text import printable

STYLES = {"good": "green", "info": "cyan", "warning": "yellow", "error": "red"}


class Screen:
    def __init__(self, width: int) -> None:
        self.width = max(40, min(width, 120))
        self.lines: list[Text] = []

    def line(self, *parts: tuple[str, str]) -> None:
        self.lines.append(Text.assemble(*((printable(text), style) for text, style in parts)))

    def gap(self) -> None:
        if self.lines and self.lines[-1].plain:
            self.lines.append(Text())

    def paragraph(
        self,
        label: str,
        text: str,
        style: str = "",
        *,
        indent: int | None = None,
        most: int = 6,
        command: str | None = None,
    ) -> None:
        """A label with text hanging from it. A command gets a line of its own, unbroken, for pasting."""
        text = printable(text)
        hang = " " * (len(label) if indent is None else indent)
        wrapped = textwrap.wrap(
            text[: self.width * (most + 1)],
            self.width,
            initial_indent=" " * cell_len(label),
            subsequent_indent=hang,
            break_on_hyphens=False,
            max_lines=most,
            placeholder=" ...",
        ) or [""]
        self.line((label, style), (wrapped[0][cell_len(label) :], ""))
        for line in wrapped[1:]:
            self.line((line, ""))
        if command:
            self.line((hang + command, "bold"))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
        """The first `left` columns are text, of which the widest gives way; the others are right-aligned."""
        cells = [[printable(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        widest = widths.index(max(widths[:left]))
        widths[widest] = max(8, min(widths[widest], self.width - sum(widths) + widths[widest] - 2 * len(widths)))
        for number, row in enumerate(cells):
            shown = []
            for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
                text = cell if cell_len(cell) <= width else "..." + cell[3 - width :]
                padding = " " * (width - cell_len(text))
                shown.append(text + padding if index < left else padding + text)
            self.line((("  " + "  ".join(shown)).rstrip(), "dim" if number == 0 else ""))
