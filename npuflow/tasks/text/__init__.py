"""A line of characters."""

from collections.abc import Iterable

import numpy as np

from npuflow.basics.errors import InputError
from npuflow.basics.text import plural
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import Text
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Share, Truth

_SURE = 0.5  # a line that the float model only guesses at says nothing of the quantized one


def edit_distance(left: str, right: str) -> int:
    steps = np.arange(len(right) + 1)
    row = steps
    letters = np.array(list(map(ord, right)))
    for done, letter in enumerate(left, 1):
        row = np.r_[done, np.minimum(row[1:] + 1, row[:-1] + (letters != ord(letter)))]
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return int(row[-1])


def _characters(result: Text, truth: Text) -> tuple[float, float]:
    if result.numbered and not truth.numbered:
        raise InputError("The model's alphabet is not known. Give it with --labels FILE, one character a line.")
    read, wanted = ("".join(map(chr, line.class_ids)) if line.numbered else line.text for line in (result, truth))
    longest = max(len(read), len(wanted)) * (truth.score >= _SURE)
    return max(0, longest - edit_distance(read, wanted)), longest


def _line(result: Text, truth: Text) -> tuple[float, float]:
    counts = truth.score >= _SURE and bool(truth.text or result.text)
    return counts and result.text == truth.text, counts


class _Reading(Share):
    def __init__(self, what: str) -> None:
        super().__init__(f"character {what}", _characters)
        self._lines = Share(f"line {what}", _line)

    def add(self, result: Text, truth: Truth) -> None:
        super().add(result, truth)
        self._lines.add(result, truth)

    def other_metrics(self) -> dict[str, float]:
        return {self._lines.metric: self._lines.score()}


def _lifeless(results: Iterable[Text], _: Processing) -> str | None:
    texts = [result.text if result.score >= _SURE else "" for result in results]
    return None if any(texts) else f"reads nothing in {plural(len(texts), 'sample')}"


TASK = Task(
    labels=["text"],
    unit="a point of character accuracy",
    labelled=Measure(lambda _: _Reading("accuracy")),
    truth=lambda example, *_: Truth(Text(example.text)),
    counted="character",
    agreement=Measure(lambda _: _Reading("agreement"), per_point=1.5),
    checks=[Measure(lambda _: Share("whole lines", _line), per_point=10)],
    lifeless=_lifeless,
    chance=lambda _: 20,
    samples_to_tell=8,
)
