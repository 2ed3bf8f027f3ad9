"""Turn inputs into constants, so that whatever depends only on them folds away."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from npuflow.basics.errors import InputError, suggest
from npuflow.basics.text import command, dimensions, listing, plural
from npuflow.graph.inputs import with_batch_of_one
from npuflow.graph.load import check_shape
from npuflow.ir.graph import Array


def pin_inputs(
    model: ModelProto, pins: Mapping[str, Sequence[float]], shapes: Mapping[str, Sequence[int]], label: str
) -> list[str]:
    """Change the model in place, and return what was done."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in weights}
    steps = []
    for name, numbers in pins.items():
        if name not in inputs:
            hint = suggest(name, inputs) or f" Its inputs are {', '.join(inputs)}."
            raise InputError(f"{label} has no input {name!r} to pin.{hint}")
        values = _typed(inputs[name], numbers, label)
        shape = _shape(inputs[name], shapes.get(name), len(numbers), label)
        constant = np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)
        graph.initializer.append(numpy_helper.from_array(constant, name))
        graph.input.remove(inputs[name])
        model.ir_version = max(model.ir_version, 4)  # before that, a constant had to be an input too
        steps.append(f"Pinned input {name} to {listing(map(str, numbers))}")
    if pins and len(pins) == len(inputs):
        raise InputError(f"--pin names every input of {label}, so there is nothing to compile. Leave one free.")
    return steps


def _typed(value: ValueInfoProto, numbers: Sequence[float], label: str) -> Array:
    kind = value.type.tensor_type.elem_type
    dtype: np.dtype[Any] = np.dtype(helper.tensor_dtype_to_np_dtype(kind) if kind else object)
    if dtype.kind not in "biuf":
        raise InputError(f"{label}: input {value.name!r} is not a tensor of plain numbers, so it cannot be pinned.")
    for number in numbers:
        if dtype.kind == "f":
            fits = abs(number) <= float(np.finfo(dtype).max)
        elif dtype.kind == "b":
            fits = number in (0, 1)
        else:
            fits = number == int(number) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
        if not fits:
            raise InputError(f"{label}: input {value.name!r} is {dtype}, which cannot hold {number}. Change --pin.")
    return np.array(numbers, dtype)


def _shape(value: ValueInfoProto, given: Sequence[int] | None, count: int, label: str) -> tuple[int, ...]:
    shape = tuple(given) if given else with_batch_of_one(value)
    if shape is None:
        return () if count == 1 else (count,)
    if min(shape, default=1) < 1:
        flag = command("--input-shape", f"{value.name}={dimensions([max(size, 1) for size in shape])}")
        raise InputError(
            f"{label}: the pinned input {value.name!r} has dynamic axes. Add, with your own sizes:\n{flag}"
        )
    check_shape(value.name, shape, label)
    if count not in (1, math.prod(shape)):
        raise InputError(
            f"{label}: input {value.name!r} holds {plural(math.prod(shape), 'value')}, but --pin gives {count}. "
            "Give one number for all, or one for each."
        )
    return shape
