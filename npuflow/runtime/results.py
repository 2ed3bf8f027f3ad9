"""What a model found in one sample. Each task has its own type, which says how it is put in JSON."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, Callable, ClassVar, Mapping, TypeVar

import numpy as np

from .arrays import Array
from .errors import HostError
from .feed import Framing

Namer = Callable[[int], str]
ResultT = TypeVar("ResultT", bound="Result")
_TYPES: dict[str, type[Result]] = {}


class Result:
    task: ClassVar[str]

    def __init_subclass__(cls, task: str) -> None:
        cls.task = task
        _TYPES[task] = cls

    def above(self: ResultT, least: float) -> ResultT:
        """What an application with this threshold sees."""
        return self

    def describe(self, label: Namer, framing: Framing) -> dict[str, Any]:
        raise NotImplementedError


def result_type(task: str) -> type[Result]:
    if task not in _TYPES:
        raise HostError(f"The task {task!r} is not known. These are: {', '.join(_TYPES)}.")
    return _TYPES[task]


def _scored(scores: Array, class_ids: Array, label: Namer) -> list[dict[str, Any]]:
    return [
        {"score": round(float(score), 4), "class_id": int(class_id), "label": label(class_id)}
        for score, class_id in zip(scores, class_ids)
    ]


@dataclass
class Classes(Result, task="classify"):
    """The likeliest first."""

    scores: Array
    class_ids: Array

    def describe(self, label: Namer, framing: Framing) -> dict[str, Any]:
        return {"classes": _scored(self.scores[:5], self.class_ids, label)}


@dataclass
class Detections(Result, task="detect"):
    """Parallel arrays with a row for each thing found, the surest first."""

    scores: Array
    class_ids: Array
    boxes: Array
    """Corners in the picture's pixels."""

    def above(self, least: float) -> Any:
        kept = self.scores >= least
        return replace(self, **{column.name: getattr(self, column.name)[kept] for column in fields(self)})

    def describe(self, label: Namer, framing: Framing) -> dict[str, Any]:
        rows = zip(self.boxes.tolist(), _scored(self.scores, self.class_ids, label))
        return {"detections": [{"box": [round(side, 1) for side in box], **item} for box, item in rows]}


@dataclass
class ClassMap(Result, task="segment"):
    mask: Array
    """The class of each point of the model's output."""

    def in_picture(self, framing: Framing) -> ClassMap:
        """A class for each pixel of the picture, and -1 where a crop left the pixel out."""
        places = []
        for axis in (1, 0):
            in_input = (np.arange(framing.size[axis]) + 0.5) * framing.scale[axis] + framing.offset[axis]
            index = np.floor(in_input * self.mask.shape[1 - axis] / framing.input_size[axis]).astype(int)
            places.append(np.clip(index, -1, self.mask.shape[1 - axis]) + 1)
        return ClassMap(np.pad(self.mask, 1, constant_values=-1)[places[0]][:, places[1]])

    def describe(self, label: Namer, framing: Framing) -> dict[str, Any]:
        mask = self.in_picture(framing).mask
        shares = np.bincount(mask[mask >= 0]) / mask.size
        present = [int(class_id) for class_id in np.argsort(-shares) if shares[class_id]]
        return {
            "segments": [{"class_id": each, "label": label(each), "share": float(shares[each])} for each in present]
        }


def result_lines(described: Mapping[str, Any]) -> list[str]:
    """A described result in words, one line for each thing found."""
    lines = [
        f"{item['label']} {item['score']:.2f} at " + ", ".join(f"{side:.0f}" for side in item["box"])
        for item in described.get("detections") or ()
    ]
    lines += [f"{item['label']} {item['score']:.2f}" for item in described.get("classes") or ()]
    lines += [f"{item['label']} {item['share']:.1%} of the picture" for item in described.get("segments") or ()]
    lines += [f"output {name}: {'x'.join(map(str, shape))}" for name, shape in (described.get("outputs") or {}).items()]
    return lines or ["nothing found"]
