"""Try the float model with the few common scalings and channel orders, to see whether the one in use is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npuflow.findings.accuracy import BETTER_PREPROCESSING, FINDS_NOTHING
from npuflow.findings.entry import Fix
from npuflow.ir.graph import Array
from npuflow.ir.runtime import Runner
from npuflow.preprocessing import channel_terms, describe_scaling, scaling_of
from npuflow.report import Finding, Preprocessing
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import Result
from npuflow.tasks.metrics import Tally, new_tally, paired_margin, points_of
from npuflow.tasks.scoring import ScoringSet, for_the_tally, results_of
from npuflow.tasks.truth import sure_objects
from npuflow.text import plural

_IMAGENET = {"norm": "yolo", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_SCALINGS: list[dict[str, Any]] = [{"norm": "yolo"}, {"norm": "none"}, _IMAGENET, {"norm": "tensorflow"}]
_CAFFE = {"norm": "none", "mean": [103.94, 116.78, 123.68], "color": "bgr"}
# Samples for each round, and the rivals that go on from it. A picture with boxes says more than one with a class.
_ROUNDS = {"classify": ((16, 4), (64, 1), (400, 1)), "detect": ((4, 4), (12, 1), (48, 1))}
_CLEARLY_BETTER = 2.0  # points
_PICTURES_TO_FIND_IN = 6
_MOST_PLAUSIBLE_OBJECTS = 40  # in one picture; a model that is fed far too much sees objects everywhere


class Rivals:
    def __init__(
        self, processing: Processing, float_model: Runner, current: Preprocessing, samples: ScoringSet
    ) -> None:
        self._processing = processing
        self._float_model = float_model
        self._current = current
        self._samples = samples
        self._form = processing.formats[current.input]

    def better_on_labels(self) -> Finding | None:
        """A race in which the weak drop out early. The winner must beat the current one beyond the noise."""
        task: Any = self._processing.task
        assert self._samples.truth
        racing = [(rival, new_tally(task, labelled=True)) for rival in (self._current, *self._rivals())]
        done = 0
        for count, survivors in _ROUNDS.get(task, _ROUNDS["detect"]):
            for rival, tally in racing:
                for row, framing, result in self._results(rival, self._samples.rows[done:count]):
                    tally.add(for_the_tally(result, framing), self._samples.truth(row, framing))
            current = racing[0][1]
            if not len(current):
                return None
            ranked = sorted(racing[1:], key=lambda entry: -_standing(entry[1]))
            racing[1:] = [entry for entry in ranked[:survivors] if not done or _standing(entry[1]) > _standing(current)]
            done = count
        if len(racing) == 1:
            return None
        winner, tally = racing[1]
        gain = points_of(tally) - points_of(current)
        if gain < max(_CLEARLY_BETTER, paired_margin(tally, current)):
            return None
        return BETTER_PREPROCESSING.finding(
            current=points_of(current),
            better=points_of(tally),
            metric=tally.metric,
            description=_words(winner),
            count=plural(len(tally), "sample"),
            fix=_change_to(winner, self._current),
        )

    def one_that_finds_objects(self) -> Preprocessing | None:
        """Without labels the channel order cannot be judged, so it follows the custom of the model's family."""
        color = "bgr" if self._processing.description["decoder"] == "yolox" else self._current.color
        for rival in (rival for rival in self._rivals() if rival.color == color):
            counts = [
                sure_objects(result) for *_, result in self._results(rival, self._samples.rows[:_PICTURES_TO_FIND_IN])
            ]
            if np.count_nonzero(counts) >= max(1, len(counts) / 2) and np.mean(counts) < _MOST_PLAUSIBLE_OBJECTS:
                return rival
        return None

    def finds_nothing(self, scored: int) -> Finding:
        count = plural(scored, "sample")
        if rival := self.one_that_finds_objects():
            return FINDS_NOTHING.finding(
                count=count,
                alternative=f", and does find objects with {_words(rival)}",
                fix=_change_to(rival, self._current),
            )
        return FINDS_NOTHING.finding(count=count, alternative="")

    def _rivals(self) -> list[Preprocessing]:
        channels = self._form.channels
        changes = [scaling | {"color": color} for color in ("rgb", "bgr") for scaling in _SCALINGS] + [_CAFFE]
        if channels != 3:
            changes = [scaling | {"color": "rgb"} for scaling in _SCALINGS if "mean" not in scaling]
        rivals = [self._current.model_copy(update={"mean": None, "std": None} | change) for change in changes]
        own = channel_terms(self._current, channels)
        return [rival for rival in rivals if not np.allclose(channel_terms(rival, channels), own, rtol=1e-2)]

    def _results(self, rival: Preprocessing, rows: Sequence[int]) -> Iterator[tuple[int, Framing, Result]]:
        name = self._current.input
        samples = (
            (row, replace(sample, feed=sample.feed | {name: self._as_if(rival, sample.feed[name])}))
            for row, sample in replace(self._samples, rows=rows).samples()
        )
        return results_of(self._processing, self._float_model, samples)

    def _as_if(self, rival: Preprocessing, fed: Array) -> Array:
        """The tensor that gives the user's model the rival's values, even through an embedded normalization."""
        channels = self._form.channels
        fed_terms = own_terms = channel_terms(self._current, channels)
        if self._current.embedded:
            fed_terms = [(at, *scaling_of(self._current.device_mode)) for at in range(channels)]
        planes = np.moveaxis(fed, -1 if self._form.channels_last else 1, 0)
        pixels = {
            source: (plane - offset) / gain for plane, (source, gain, offset) in zip(planes, fed_terms, strict=True)
        }
        wanted = [pixels[source] * gain + offset for source, gain, offset in channel_terms(rival, channels)]
        disguised = {
            source: (plane - offset) / gain for plane, (source, gain, offset) in zip(wanted, own_terms, strict=True)
        }
        refed = [disguised[source] * gain + offset for source, gain, offset in fed_terms]
        return np.stack(refed, -1 if self._form.channels_last else 1).astype(fed.dtype)


def _standing(tally: Tally) -> float:
    """All of a tally's metrics together, which ties less often on a few samples."""
    return points_of(tally) + sum(tally.other_metrics().values())


def _words(preprocessing: Preprocessing) -> str:
    return f"{preprocessing.color.upper()}, {describe_scaling(preprocessing)}"


def _change_to(rival: Preprocessing, current: Preprocessing) -> Fix:
    wanted = rival.model_dump(include={"norm", "mean", "std", "color"})
    changes = {key: value for key, value in wanted.items() if value != getattr(current, key)}
    if current.origins.get("scaling") == "model":
        changes["norm"] = rival.norm
    if current.embedded and not (rival.mean or rival.color == "bgr" or rival.norm == "none"):
        changes["embed_norm"] = None
    return Fix("If the model was trained that way, say so.", changes)
