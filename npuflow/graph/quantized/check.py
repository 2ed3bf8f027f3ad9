"""Hold a restored float graph to its quantized original, layer by layer.

The outputs alone cannot tell: rounding moves them by an unknown amount, and often it is what broke the original.
So each restored layer is given the original's own inputs, and must round to the original's result.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from npuflow.graph.quantized.restore import Rounding
from npuflow.graph.restating import opset_of
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Graph, Node
from npuflow.ir.names import Namer
from npuflow.ir.runtime import Session, random_feed

_OURS = "npuflow.restored/"
_MOST_ERROR = 0.02  # of a tensor's values, beyond one step; some processors saturate sums of 8-bit products


def first_layer_that_differs(original: ModelProto, restored: ModelProto, roundings: list[Rounding]) -> str | None:
    both = deepcopy(original)
    both.ir_version = restored.ir_version
    both.graph.ClearField("output")
    both.graph.ClearField("value_info")
    build = Builder(Namer([]), opset_of(original), _OURS + "check", "")
    inputs = {value.name for value in restored.graph.input}
    by_tensor = {rounding.tensor: rounding for rounding in roundings}
    sums = {}

    def ours(name: str) -> str:
        return name if not name or name in inputs else _OURS + name

    for proto in restored.graph.node:
        node = Node.from_proto(proto, "")
        node = replace(node, name="", inputs=tuple(map(ours, node.inputs)), outputs=tuple(map(ours, node.outputs)))
        if rounding := by_tensor.get(proto.output[0]):
            theirs, sums[rounding] = _compared(build, node.inputs[0], rounding, node.inputs[0] in inputs)
            node = replace(node, inputs=(theirs,))
        build.nodes.append(node)
    weights = {ours(tensor.name): numpy_helper.to_array(tensor) for tensor in restored.graph.initializer}
    both.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in (weights | build.constants).items()
    )
    both.graph.node.extend(node.to_proto() for node in build.nodes)
    names = [name for pair in sums.values() for name in pair]
    both.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    results = Session(both).run(random_feed(Graph.from_model(restored))) if names else {}
    wrong = (
        rounding for rounding, (error, size) in sums.items() if np.any(results[error] > _MOST_ERROR * results[size])
    )
    return next((rounding.node or rounding.tensor for rounding in wrong), None)


def _compared(build: Builder, real: str, rounding: Rounding, is_input: bool) -> tuple[str, tuple[str, str]]:
    """The original's real values, then the sum of the errors and the sum that it is held against."""
    theirs = rounding.tensor
    mine = real
    if rounding.operands:
        theirs = build.add("DequantizeLinear", theirs, *rounding.operands)
        mine = build.add("DequantizeLinear", build.add("QuantizeLinear", real, *rounding.operands), *rounding.operands)
    if rounding.starts_at_zero and not is_input:  # a missing Relu must show
        mine = build.add("Sub", mine, build.add("Relu", build.add("Neg", real)))
    error = build.add("Abs", build.add("Sub", mine, theirs))
    size = build.add("Abs", theirs)
    for step in rounding.operands[:1]:
        error = build.add("Relu", build.add("Sub", error, step))
        size = build.add("Add", size, step)
    totals = [build.add("ReduceSum", build.add("Cast", part, to=TensorProto.FLOAT)) for part in (error, size)]
    return theirs, (totals[0], totals[1])
