"""How a trial is judged: on labelled data, else by agreement with the float model, else by SNR."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from npuflow.backends.simulator.fixed_point.agreement import EXACT_DB, Agreement
from npuflow.backends.simulator.fixed_point.sensitivity import output_error
from npuflow.calibration.samples import spread_over
from npuflow.findings.fixed_point import ACCEPTABLE_SNR_DB
from npuflow.ir.runtime import Feed, Session
from npuflow.progress import Progress
from npuflow.report.search import Search
from npuflow.review.accuracy import AGREEMENT_PER_POINT
from npuflow.stages.score import float_scorer
from npuflow.stages.scoring_sets import unlabelled_set
from npuflow.stages.staging import Staged
from npuflow.store.input_log import InputLog
from npuflow.tasks.distance import task_distance
from npuflow.tasks.metrics import new_tally
from npuflow.tasks.scoring import Scorer

DEFAULT_MAX_DROP = 1.0
_SAMPLES = {"classify": 200, "detect": 48, "segment": 24}
_SAMPLES_FOR_DISTANCE = 12
_SAMPLES_FOR_SNR = 16


@dataclass(frozen=True)
class Reading:
    score: float
    loss: float
    margin: float
    """How far other samples could move the loss."""
    clean_outputs: bool = False
    """The samples cannot tell whether the loss is within the aim, and every output's SNR is high."""


class Yardstick:
    """It uses calibration samples or half of the labelled ones, so that the report's samples stay unseen."""

    def __init__(self, staged: Staged, inputs: InputLog, open_files: ExitStack, progress: Progress) -> None:
        options = staged.model.request.options
        samples = staged.model.samples
        host = staged.host
        task: Any = host.processing.task
        self._samples = samples
        self._float_model = host.float_model()
        self._scorer: Scorer | None = None
        self.distance = (None if samples.summary.synthetic else task_distance(host.processing)) or output_error
        self._feeds = spread_over(len(samples), _SAMPLES_FOR_DISTANCE)
        allowed = DEFAULT_MAX_DROP if options.max_drop is None else options.max_drop
        self.wanted_snr = ACCEPTABLE_SNR_DB if options.min_snr is None else options.min_snr
        self.search = Search(
            measure="snr", metric="SNR in dB", samples=min(len(samples), _SAMPLES_FOR_SNR), allowed_loss=0
        )
        if task is None or (samples.summary.synthetic and not staged.labelled):
            return
        rows = [samples.rows[index] for index in spread_over(len(samples), options.score_samples or _SAMPLES[task])]
        scoring_set = staged.labelled.half(0).samples if staged.labelled else unlabelled_set(samples, rows, inputs)
        scorer, _ = open_files.enter_context(
            float_scorer(host, scoring_set, inputs, options.cache, progress, doubt=False)
        )
        if staged.labelled or task != "detect" or scorer.float_finds_objects():
            self._scorer = scorer
            self.search = Search(
                measure="accuracy" if staged.labelled else "agreement",
                metric=new_tally(task, labelled=bool(staged.labelled)).metric,
                samples=len(scoring_set.rows),
                allowed_loss=allowed * (1 if staged.labelled else AGREEMENT_PER_POINT[task]),
            )

    def read(self, quantized: Session) -> Reading:
        if self._scorer:
            accuracy = self._scorer.score(quantized, "simulator").accuracy
            unclear = accuracy.drop_low <= self.search.allowed_loss < accuracy.drop
            clean = unclear and self._read_snr(quantized).loss <= 0
            return Reading(accuracy.fixed, accuracy.drop, accuracy.drop_high - accuracy.drop, clean)
        return self._read_snr(quantized)

    def _read_snr(self, quantized: Session) -> Reading:
        outputs: dict[str, Agreement] = defaultdict(Agreement)
        for feed in map(self._samples.feed, spread_over(len(self._samples), _SAMPLES_FOR_SNR)):
            rounded = quantized.run(feed)
            for name, exact in self._float_model.run(feed).items():
                outputs[name].add(exact, rounded[name])
        worst = min(outputs.values(), key=lambda output: EXACT_DB if output.snr_db is None else output.snr_db)
        snr = EXACT_DB if worst.snr_db is None else worst.snr_db
        return Reading(snr, self.wanted_snr - snr, worst.margin_db or 0)

    def meets_aim(self, reading: Reading) -> bool:
        """Labels are noisy, so there a loss near the aim that could as well be none is not worth a slower build."""
        allowed = self.search.allowed_loss
        could_be_none = self.search.measure == "accuracy" and reading.loss <= min(2 * allowed, reading.margin)
        return reading.loss <= allowed or could_be_none or reading.clean_outputs

    @cached_property
    def _exact_outputs(self) -> list[Feed]:
        return [self._float_model.run(self._samples.feed(index)) for index in self._feeds]

    def distances(self, quantized: Session) -> list[float]:
        feeds = map(self._samples.feed, self._feeds)
        return [
            self.distance(feed, exact, quantized.run(feed))
            for feed, exact in zip(feeds, self._exact_outputs, strict=True)
        ]


def clearly_smaller(new: Sequence[float], old: Sequence[float]) -> bool:
    """The simulator is not bit-exact, so a small gain, or one on a few samples only, is not worth a setting."""
    wins = sum(left < right for left, right in zip(new, old, strict=True))
    return sum(new) < 0.8 * sum(old) and wins >= 0.7 * len(old)
