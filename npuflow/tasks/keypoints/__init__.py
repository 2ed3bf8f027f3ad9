"""Points with no box. The model is given one object, which fills its input."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from npuflow.basics.errors import InputError
from npuflow.basics.text import plural
from npuflow.datasets.exif import upright_size
from npuflow.datasets.records import Example
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import Keypoints
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Share, Truth

_SURE = 0.3
_MARGIN = 1.25  # around a labelled box, as such models are trained
_FILLS_THE_PICTURE = 0.5
_LEAST_SIZE = 0.5  # of the picture's, so that points which lie close together do not make every error large
Placed = tuple[Keypoints, Framing]


def _each_object(example: Example, processing: Processing) -> list[Example]:
    """A picture of one object is taken whole. From any other, each labelled object is cut out."""
    if example.numbers:
        return [example]
    examples = []
    for box in (box for box in example.boxes if not box.crowd and any(seen for *_, seen in box.points)):
        low, high = np.reshape(box.corners, (2, 2))
        if len(example.boxes) == 1 and np.prod(high - low) > _FILLS_THE_PICTURE:
            return [example]
        shape = np.divide(processing.input_size, upright_size(example.image))
        half = shape * _MARGIN * np.max((high - low) / shape) / 2
        left, top, right, bottom = np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half]).tolist()
        examples.append(replace(example, boxes=(box,), region=(left, top, right, bottom)))
    return examples


def _labelled_points(example: Example, framing: Framing, processing: Processing, *_: object) -> Truth:
    count = processing.description["classes"]
    if example.numbers:  # in pixels, unless all are shares
        points = np.array(example.numbers)[: len(example.numbers) // 2 * 2].reshape(-1, 2)
        points = np.c_[points * (framing.size if points.max() <= 1.5 else 1), np.ones(len(points))]
    else:
        low, high = np.reshape(example.region or (0, 0, 1, 1), (2, 2))
        points = np.array(example.boxes[0].points)
        points[:, :2] = (points[:, :2] - low) / (high - low) * framing.size
    if count and len(points) != count:
        raise InputError(f"{example.image} is labelled with {plural(len(points), 'point')}, and the model has {count}.")
    return Truth((Keypoints(points), framing))


def _credit(result: Placed, truth: Placed) -> tuple[float, float]:
    """Each point that is labelled, or that the float model is sure of, earns 1 less its error."""
    (found, _), (wanted, framing) = result, truth
    counted = (wanted.points[:, 2:] >= _SURE).all(axis=1)
    if not counted.any() or len(found.points) != len(counted):
        return 0, int(counted.sum())
    points = wanted.points[counted, :2]
    size = max(np.ptp(points, axis=0).max(), _LEAST_SIZE * np.sqrt(np.prod(framing.size)))
    errors = np.linalg.norm(found.points[counted, :2] - points, axis=1) / size
    return float((1 - np.minimum(errors, 1)).sum()), len(errors)


def _shown(result: Placed, truth: Placed) -> tuple[float, float]:
    """The points that an application would still draw."""
    sure, still = (
        (own.points[:, 2:] >= least).all(axis=1) for (own, _), least in ((truth, _SURE), (result, _SURE / 1.5))
    )
    return (int((sure & still).sum()) if len(sure) == len(still) else 0), int(sure.sum())


def _lifeless(results: Iterable[Keypoints], _: Processing) -> str | None:
    sure = [(result.points[:, 2:] >= _SURE).all(axis=1).any() for result in results]
    return None if any(sure) else f"is sure of no point in {plural(len(sure), 'sample')}"


TASK = Task(
    labels=["keypoints", "numbers"],
    unit="an error of 1% of the object's size",
    labelled=Measure(lambda _: Share("point accuracy", _credit)),
    truth=_labelled_points,
    counted="point",
    agreement=Measure(lambda _: Share("point agreement", _credit), per_point=1.5),
    checks=[Measure(lambda _: Share("the points that are shown", _shown), per_point=6)],
    lifeless=_lifeless,
    chance=lambda _: 70,
    examples=_each_object,
    in_picture=lambda result, framing: (result, framing),
)
