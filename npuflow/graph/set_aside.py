"""Keep from onnxsim the weights that it would leave as they are. Copying them to and fro is most of its time."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from npuflow.ir.graph import SHAPE_OPERAND_ELEMENTS, Array, Graph, subgraphs

# With a constant operand, onnxsim may merge one of these into the weights of a Conv beside it.
_MERGED_INTO_CONV = ("BatchNormalization", "Add", "Sub", "Mul", "Div")
_VALUES_COMPARED = 64


@dataclass(frozen=True)
class SetAside:
    rest: ModelProto
    """The model with those weights as inputs."""
    weights: dict[str, Array]
    order: list[str]
    """The names of all the model's constants, as the file has them."""

    def made_no_difference(self, simplified: ModelProto) -> bool:
        """Simplifying can bring a Conv beside a node that it could have merged, had the weights been there."""
        return self.weights.keys() <= _untouchable_weights(simplified.graph, self.weights)

    def put_back(self, simplified: Graph) -> Graph:
        """The constants get the order that they would have had, so the prepared file is the same to the byte."""
        known = simplified.constants | self.weights
        return replace(
            simplified,
            inputs=[name for name in simplified.inputs if name not in self.weights],
            constants={name: known[name] for name in dict.fromkeys([*self.order, *known]) if name in known},
        )


def set_weights_aside(model: ModelProto) -> SetAside | None:
    graph = model.graph
    if any(True for node in graph.node for _ in subgraphs(node)) or graph.sparse_initializer:
        return None
    untouchable = _untouchable_weights(graph, ()) - {value.name for value in graph.input}
    large = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.data_type == TensorProto.FLOAT
        and len(tensor.dims) > 2
        and math.prod(tensor.dims) > SHAPE_OPERAND_ELEMENTS
    }
    # onnxsim keeps one of two equal constants, so any that begin alike go to it.
    beginnings = {name: (values.shape, values.flat[:_VALUES_COMPARED].tobytes()) for name, values in large.items()}
    counts = Counter(beginnings.values())
    weights = {name: values for name, values in large.items() if name in untouchable and counts[beginnings[name]] == 1}
    if not weights:
        return None
    rest = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    rest.graph.name = graph.name
    rest.graph.node.extend(graph.node)
    rest.graph.input.extend(graph.input)
    rest.graph.input.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, values.shape) for name, values in weights.items()
    )
    rest.graph.output.extend(graph.output)
    rest.graph.initializer.extend(tensor for tensor in graph.initializer if tensor.name not in weights)
    return SetAside(rest, weights, [tensor.name for tensor in graph.initializer])


def _untouchable_weights(graph: GraphProto, absent: Collection[str]) -> set[str]:
    """The constants that serve only as the kernel of one Conv, which has data to work on and nothing to merge."""
    constants = {"", *absent, *(tensor.name for tensor in graph.initializer)}
    readers = Counter(value.name for value in graph.output)
    beside_a_merge: set[str] = set()
    convolutions = []
    for node in graph.node:
        inputs = list(node.input)
        readers.update(inputs)
        if constants.issuperset(inputs):
            constants.update(node.output)
        elif node.op_type == "Conv" and len(inputs) > 1 and inputs[0] not in constants:
            convolutions.append((inputs[0], inputs[1], node.output[0]))
        elif node.op_type in _MERGED_INTO_CONV and not constants.isdisjoint(inputs):
            beside_a_merge.update(inputs, node.output)
    return {
        kernel
        for source, kernel, result in convolutions
        if kernel in constants and readers[kernel] == 1 and beside_a_merge.isdisjoint((source, result))
    }
