"""A flat, indexed view of a static ONNX graph that is cheap to copy with changes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from npuflow.ir.operators import Trait, operator_row

Array = NDArray[Any]
Shape = tuple[int, ...]  # -1 marks a size that depends on the data

MAX_IR_VERSION = 8  # the limits of the toolchain's onnx 1.13
MAX_OPSET = 18
STANDARD_DOMAINS = ("", "ai.onnx")


SHAPE_OPERAND_ELEMENTS = 1024  # shape inference reads no constant larger than this


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origin: str
    """The node's name in the user's file."""
    attributes: tuple[AttributeProto, ...] = ()
    domain: str = ""
    captures: tuple[str, ...] = ()
    """Outer tensors that its subgraphs read."""
    reads: tuple[str, ...] = field(init=False, repr=False)
    _traits: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """Every pass over a graph asks for these two, so they are worked out once."""
        object.__setattr__(self, "reads", tuple(filter(None, self.inputs + self.captures)))
        object.__setattr__(self, "_traits", 0 if self.domain else operator_row(self.op).traits.value)

    @classmethod
    def from_proto(cls, proto: NodeProto, origin: str) -> "Node":
        # Copies, so that the node does not keep the whole model's weights alive.
        attributes = tuple(AttributeProto.FromString(item.SerializeToString()) for item in proto.attribute)
        domain = "" if proto.domain in STANDARD_DOMAINS else proto.domain
        inputs = tuple(proto.input)
        outputs = tuple(proto.output)
        return cls(proto.name, proto.op_type, inputs, outputs, origin, attributes, domain, captures(proto))

    def to_proto(self) -> NodeProto:
        proto = helper.make_node(self.op, self.inputs, self.outputs, self.name, domain=self.domain or None)
        proto.attribute.extend(self.attributes)
        return proto

    def attr(self, name: str, default: Any = None) -> Any:
        for attribute in self.attributes:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        return default

    def has(self, traits: Trait) -> bool:
        """Whether its operator has any of these traits."""
        return self._traits & traits._value_ != 0

    def input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are in execution order and have unique names."""

    nodes: Sequence[Node]
    inputs: Sequence[str]
    outputs: Sequence[str]
    constants: dict[str, Array]
    shapes: dict[str, Shape]
    types: dict[str, int]
    opsets: dict[str, int]
    metadata: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_model(cls, model: ModelProto, origins: dict[str, str] | None = None) -> "Graph":
        proto = model.graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.initializer}
        nodes = []
        for node in proto.node:
            if node.op_type == "Constant" and (value := _constant_value(node)) is not None:
                constants[node.output[0]] = value
            else:
                nodes.append(Node.from_proto(node, (origins or {}).get(node.name, node.name)))
        graph = cls(
            nodes,
            [value.name for value in proto.input if value.name not in constants],
            [value.name for value in proto.output],
            constants,
            *_declared_tensors(proto),
            {"" if item.domain in STANDARD_DOMAINS else item.domain: item.version for item in model.opset_import},
            {item.key: item.value for item in model.metadata_props},
        )
        return graph.inferred()

    def to_model(self, *, weights: bool = True) -> ModelProto:
        """The ONNX model. Without `weights`, large constants become inputs, which suits shape inference."""
        domains = {"", *(node.domain for node in self.nodes)}
        nested = any(node.captures for node in self.nodes)
        opsets = [helper.make_opsetid(*item) for item in self.opsets.items() if nested or item[0] in domains]
        model = ModelProto(ir_version=MAX_IR_VERSION, producer_name="npuflow", opset_import=opsets)
        helper.set_model_props(model, self.metadata)
        proto = model.graph
        proto.name = "main"
        proto.node.extend(node.to_proto() for node in self.nodes)
        proto.input.extend(map(self._declare, self.inputs))
        proto.output.extend(map(self._declare, self.outputs))
        edges = {*self.inputs, *self.outputs}
        proto.value_info.extend(
            self._declare(name) for name in self.producers if name in self.types and name not in edges
        )
        for name, value in self.constants.items():
            if name not in self.consumers and name not in edges:
                continue
            if weights or value.size <= SHAPE_OPERAND_ELEMENTS:
                proto.initializer.append(numpy_helper.from_array(value, name))
            else:
                proto.input.append(self._declare(name))
        return model

    def inferred(self, *, strict: bool = False) -> "Graph":
        """The graph with every shape and type that ONNX can work out."""
        if not strict and all(self.size(name) and name in self.types for name in (*self.producers, *self.outputs)):
            return self
        model = onnx.shape_inference.infer_shapes(self.to_model(weights=False), strict_mode=strict)
        shapes, types = _declared_tensors(model.graph)
        return replace(self, shapes=self.shapes | shapes, types=self.types | types)

    def part(self, nodes: Iterable[Node], outputs: Sequence[str], inputs: Sequence[str] = ()) -> "Graph":
        """Some of the nodes as a graph. Its inputs are `inputs`, then whatever else they read."""
        nodes = list(nodes)
        inside = {name for node in nodes for name in node.outputs}
        wanted = [*(name for node in nodes for name in node.reads), *outputs]
        constants = {name: self.constants[name] for name in wanted if name in self.constants}
        outer = [name for name in wanted if name not in inside and name not in constants]
        names = {*inside, *outer, *inputs}
        return Graph(
            nodes,
            list(dict.fromkeys([*inputs, *outer])),
            list(outputs),
            constants,
            {name: self.shapes[name] for name in names if name in self.shapes},
            {name: self.types[name] for name in names if name in self.types},
            self.opsets,
            self.metadata,
        )

    @property
    def opset(self) -> int:
        return self.opsets[""]

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.reads):
                found[name].append(node)
        return dict(found)

    @cached_property
    def output_set(self) -> frozenset[str]:
        return frozenset(self.outputs)

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {name: self.static_shape(name) for name in self.inputs}

    def shape(self, name: str) -> Shape | None:
        return self.constants[name].shape if name in self.constants else self.shapes.get(name)

    def static_shape(self, name: str) -> Shape:
        """The shape, or () when any part of it is unknown."""
        shape = self.shape(name)
        return shape if shape and min(shape) >= 0 else ()

    def size(self, name: str) -> int:
        """Elements in the tensor; 0 when unknown."""
        shape = self.shape(name)
        return math.prod(shape) if shape is not None and (not shape or min(shape) >= 0) else 0

    def type(self, name: str) -> int:
        if name in self.constants:
            return int(helper.np_dtype_to_tensor_dtype(self.constants[name].dtype))
        return self.types.get(name, TensorProto.UNDEFINED)

    def dtype(self, name: str) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.type(name) or TensorProto.FLOAT))

    def data_inputs(self, node: Node) -> list[str]:
        """What the node reads that is not constant."""
        return [name for name in node.reads if name not in self.constants]

    def operand(self, node: Node, index: int, attribute: str = "") -> list[Any] | None:
        """A constant operand, whether this opset makes it an input or an attribute."""
        if node.input(index) in self.constants:
            return list(self.constants[node.input(index)].reshape(-1).tolist())
        value = node.attr(attribute)
        return None if value is None else np.atleast_1d(value).tolist()

    def sole_consumer(self, name: str) -> Node | None:
        """The one node that reads a tensor which nothing else needs."""
        readers = self.consumers.get(name, [])
        return readers[0] if len(readers) == 1 and name not in self.output_set else None

    def silu_of(self, name: str) -> list[Node]:
        """The Sigmoid and the Mul of x × Sigmoid(x), where nothing else needs x or its Sigmoid."""
        readers = self.consumers.get(name, [])
        is_silu = [node.op for node in readers] == ["Sigmoid", "Mul"] and name not in self.output_set
        return readers if is_silu and self.sole_consumer(readers[0].output) is readers[1] else []

    def ancestors(self, tensors: Iterable[str], stop: Collection[Node] = ()) -> set[Node]:
        """The nodes that these tensors depend on, not looking at or beyond those in `stop`."""
        found: set[Node] = set()
        pending = list(tensors)
        while pending:
            node = self.producers.get(pending.pop())
            if node and node not in found and node not in stop:
                found.add(node)
                pending.extend(node.reads)
        return found

    def ordered(self, nodes: Collection[Node]) -> list[Node]:
        return [node for node in self.nodes if node in nodes]

    def macs(self, node: Node) -> int:
        if not node.has(Trait.WEIGHTED):
            return 0
        left = self.static_shape(node.input(0))
        right = self.static_shape(node.input(1))
        if not left or not right:
            return 0
        if node.op == "Conv":
            return self.size(node.output) * math.prod(right[1:])
        if node.op == "ConvTranspose":
            return math.prod(left) * math.prod(right[1:])
        return self.size(node.output) * left[0 if node.attr("transA") else -1]

    def _declare(self, name: str) -> onnx.ValueInfoProto:
        shape = self.shape(name)
        if not self.type(name):
            return onnx.ValueInfoProto(name=name)
        sizes = None if shape is None else [size if size >= 0 else None for size in shape]
        return helper.make_tensor_value_info(name, self.type(name), sizes)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and every graph nested in it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def captures(node: NodeProto) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for graph in subgraphs(node):
        local = {item.name for item in graph.input} | {item.name for item in graph.initializer}
        local.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in (*inner.input, *captures(inner))]
        read += [item.name for item in graph.output]
        names.update(dict.fromkeys(name for name in read if name and name not in local))
    return tuple(names)


def declared_shape(value: onnx.ValueInfoProto) -> Shape | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return tuple(max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in dims)


def _declared_tensors(graph: GraphProto) -> tuple[dict[str, Shape], dict[str, int]]:
    shapes = {}
    types = {}
    for value in (*graph.value_info, *graph.output, *graph.input):
        if value.type.tensor_type.elem_type:
            types[value.name] = value.type.tensor_type.elem_type
        if (shape := declared_shape(value)) is not None:
            shapes[value.name] = shape
    return shapes, types


def _constant_value(node: NodeProto) -> Array | None:
    for attribute in node.attribute:
        if attribute.name == "value":
            return numpy_helper.to_array(attribute.t)
        if attribute.name.startswith(("value_float", "value_int")):
            kind = np.float32 if "float" in attribute.name else np.int64
            return np.array(helper.get_attribute_value(attribute), dtype=kind)
    return None
