"""Run a set of samples through a float and a quantized model, and compare them in the task's own terms."""

import heapq
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npuflow.calibration.source import Sample, readable_samples
from npuflow.errors import InputError, host_errors
from npuflow.ir.runtime import Feed, Runner
from npuflow.progress import Event, Progress
from npuflow.report import Accuracy, Score
from npuflow.report.accuracy import AccuracySource
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import ClassMap, Result
from npuflow.tasks.metrics import Tally, Truth, new_tally, paired_margin, points_of
from npuflow.tasks.result_file import stored_results, write_result
from npuflow.tasks.truth import difference, float_as_truth, sure_objects
from npuflow.text import listing

LEAST_SCORE = 0.001  # as COCO results are made
_PICTURES_SHOWN = 4


@dataclass(frozen=True)
class ScoringSet:
    rows: Sequence[int]
    load: Callable[[int], Sample]
    truth: Callable[[int, Framing], Truth] | None
    """None without labels."""
    digest: str
    """Identifies the samples and their labels."""
    skipped: list[str] = field(default_factory=list)

    def samples(self) -> Iterator[tuple[int, Sample]]:
        return readable_samples(self.load, self.rows, self.skipped)


@dataclass(frozen=True, order=True)
class Differing:
    amount: float
    row: int
    exact: Result = field(compare=False)
    quantized: Result = field(compare=False)


@dataclass
class Scored:
    accuracy: Accuracy
    differing: list[Differing]
    """The samples that differ most, the worst first."""
    tally: Tally
    float_objects: int | None
    """For a detector: how many objects the float model is sure of."""


def run_samples(
    processing: Processing, runner: Runner, samples: Iterable[tuple[int, Sample]]
) -> Generator[tuple[int, Sample, Feed], None, None]:
    """Each sample with the outputs of the user's model. While it waits, a sample keeps only what the tail reads."""
    waiting: deque[tuple[int, Sample]] = deque()
    kept = processing.tail.inputs if processing.tail else ()

    def feeds() -> Iterator[Feed]:
        for row, sample in samples:
            feed = processing.before_npu(sample.feed)
            waiting.append((row, replace(sample, feed={name: feed[name] for name in kept if name in feed})))
            yield feed

    for npu_outputs in runner.run_all(feeds()):
        row, sample = waiting.popleft()
        yield row, sample, processing.after_npu(sample.feed, npu_outputs)


def results_of(
    processing: Processing, runner: Runner, samples: Iterable[tuple[int, Sample]]
) -> Iterator[tuple[int, Framing, Result]]:
    for row, sample, outputs in run_samples(processing, runner, samples):
        framing = sample.framing or Framing(processing.input_size)
        with host_errors():
            result = processing.result_of(outputs, framing, LEAST_SCORE)
        yield row, framing, result


def for_the_tally(result: Result, framing: Framing) -> Result:
    return result.in_picture(framing) if isinstance(result, ClassMap) else result


class Scorer:
    """The float model runs once, however many quantized ones are scored against it."""

    def __init__(self, processing: Processing, samples: ScoringSet, float_results: Path, progress: Progress) -> None:
        self.processing = processing
        self.samples = samples
        self._float_results = float_results
        self._progress = progress

    def run_float(self, runner: Runner) -> None:
        with self._float_results.open("wb") as file:
            for row, _, result in self._results(runner, "the float model"):
                write_result(file, row, result)

    def float_finds_objects(self) -> bool:
        return any(sure_objects(result) for _, result in stored_results(self._float_results))

    def score(self, runner: Runner | None, source: AccuracySource) -> Scored:
        """Without a runner, the float model is scored against itself."""
        task: Any = self.processing.task
        truth_of = self.samples.truth
        exact_tally = new_tally(task, labelled=truth_of is not None)
        tally = new_tally(task, labelled=truth_of is not None)
        differing: list[Differing] = []
        float_objects = 0
        for row, framing, exact, quantized in self._pairs(runner, source):
            laid_out = for_the_tally(exact, framing)
            truth = truth_of(row, framing) if truth_of else float_as_truth(laid_out)
            exact_tally.add(laid_out, truth)
            tally.add(for_the_tally(quantized, framing), truth)
            float_objects += sure_objects(exact)
            if amount := difference(exact, quantized):
                differing = heapq.nlargest(_PICTURES_SHOWN, [*differing, Differing(amount, row, exact, quantized)])
        if not len(tally):
            raise InputError(f"No sample could be scored. {listing(self.samples.skipped)}.")
        accuracy = self._accuracy(exact_tally, tally, source)
        return Scored(accuracy, differing, tally, float_objects if task == "detect" else None)

    def _results(self, runner: Runner, what: str) -> Iterator[tuple[int, Framing, Result]]:
        for done, item in enumerate(results_of(self.processing, runner, self.samples.samples())):
            self._progress(Event("score", what, done, len(self.samples.rows)))
            yield item

    def _pairs(self, runner: Runner | None, source: str) -> Iterator[tuple[int, Framing, Result, Result]]:
        stored = stored_results(self._float_results)
        if runner is None:
            for row, result in stored:
                yield row, self.samples.load(row).framing or Framing(self.processing.input_size), result, result
            return
        for row, framing, quantized in self._results(runner, f"the quantized model, on the {source}"):
            stored_row, exact = next(stored, (None, quantized))
            if stored_row != row:
                raise InputError("The images changed while they were being scored. Run it again.")
            yield row, framing, exact, quantized

    def _accuracy(self, exact: Tally, tally: Tally, source: AccuracySource) -> Accuracy:
        labelled = self.samples.truth is not None
        drop = points_of(exact) - points_of(tally)
        margin = paired_margin(exact, tally)
        others = exact.other_metrics()
        classes = exact.per_class() if labelled else {}
        fixed_classes = tally.per_class() if labelled else {}
        task: Any = self.processing.task
        return Accuracy(
            task=task,
            metric=tally.metric,
            labelled=labelled,
            samples=len(tally),
            source=source,
            float=points_of(exact),
            fixed=points_of(tally),
            drop=drop,
            # A loss of agreement cannot be negative, so its interval is even in ratio and not in points.
            drop_low=drop - margin if labelled else drop**2 / (abs(drop) + margin),
            drop_high=min(100.0, drop + margin),
            other_metrics=[
                Score(name=name, float=others[name], fixed=value) for name, value in tally.other_metrics().items()
            ],
            per_class=[
                Score(name=self.processing.label(key), float=value, fixed=fixed_classes.get(key, 0))
                for key, value in classes.items()
            ],
            data_sha256=self.samples.digest,
        )
