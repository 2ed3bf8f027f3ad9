"""What several screens have."""

from collections.abc import Sequence

from npuflow.render import summary
from npuflow.render.screen import STYLES, Screen
from npuflow.report import GateResult, Verdict

_LABEL = 12


def show_verdict(
    screen: Screen, verdict: Verdict | None, changes: Sequence[tuple[str, str]] = (), *, with_next_step: bool
) -> None:
    """It stands first for the reader, and last for the one who sees only the end of the output."""
    if verdict is None:
        return
    is_long_repeat = not with_next_step and len(verdict.summary) > screen.width
    sentence = f"{verdict.summary.partition(':')[0]}; the reason is at the top." if is_long_repeat else verdict.summary
    show_answer(screen, sentence, summary.verdict_tone(verdict))
    for label, text in changes:
        screen.paragraph(f"{label}: ", text, "bold", indent=2)
    if with_next_step and verdict.next_step:
        screen.paragraph("Next: ", verdict.next_step, "bold", indent=2, command=verdict.command)


def show_answer(screen: Screen, sentence: str, tone: str, most: int = 4) -> None:
    start = len(screen.lines)
    screen.paragraph("", sentence, most=most)
    for line in screen.lines[start:]:
        line.stylize(f"bold {STYLES[tone]}")


def show_row(screen: Screen, label: str, text: str) -> None:
    screen.paragraph(f"  {label}".ljust(_LABEL), text, "dim", most=4)


def show_gates(screen: Screen, gates: list[GateResult]) -> None:
    if gates:
        screen.gap()
    for gate in gates:
        screen.paragraph(
            f"gate {gate.gate} {'passed' if gate.passed else 'FAILED'}: ",
            gate.message,
            STYLES["good" if gate.passed else "error"],
            indent=2,
        )
