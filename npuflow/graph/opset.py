"""Convert a model from a new opset to the newest that the toolchain reads, operator by operator."""

import math

import onnx
from onnx import ModelProto, NodeProto, defs, helper, inliner

from npuflow.basics.errors import InputError, one_line
from npuflow.graph.restating import Site, opset_of, restate
from npuflow.ir.graph import MAX_OPSET, STANDARD_DOMAINS, all_graphs

# They say only how to convert to the 8-bit float types, or in what precision to hold partial results.
_HARMLESS_ATTRIBUTES = ("saturate", "round_mode", "stash_type")
_NEW_VALUES = {("Pad", "mode"): "wrap", ("Resize", "coordinate_transformation_mode"): "half_pixel_symmetric"}
_RENAMED_VALUES = {("GridSample", "mode"): {b"linear": b"bilinear", b"cubic": b"bicubic"}}


def lower_opset(model: ModelProto, label: str) -> tuple[ModelProto, dict[str, list[str]]]:
    """The model at opset 18, and by operator the nodes that had to be spelled out in parts."""
    opset = opset_of(model)
    expanded: dict[str, list[str]] = {}
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.domain in STANDARD_DOMAINS and _is_new(node.op_type, opset):
                expanded.setdefault(node.op_type, []).append(node.name)
    if defined_by_onnx := [("", op) for op in expanded if op not in _EXPANSIONS]:
        # The inliner looks for types among the declared values only.
        weights = model.graph.initializer
        model.graph.value_info.extend(
            helper.make_tensor_value_info(item.name, item.data_type, item.dims) for item in weights
        )
        try:
            model = inliner.inline_selected_functions(
                onnx.shape_inference.infer_shapes(model), defined_by_onnx, inline_schema_functions=True
            )
        except Exception as error:  # onnx raises several unrelated types from C++
            ops = ", ".join(op for _, op in defined_by_onnx)
            raise _cannot_lower(label, f"{ops} cannot be spelled out ({one_line(error)})") from error
    restate(model, {("", op): expansion for op, expansion in _EXPANSIONS.items()})
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.domain in STANDARD_DOMAINS:
                _lower_attributes(node, opset, label)
    for item in model.opset_import:
        if item.domain in STANDARD_DOMAINS:
            item.version = MAX_OPSET
    return model, expanded


def _is_new(op: str, opset: int) -> bool:
    if op == "GroupNormalization":  # its scale went from one per group to one per channel
        return opset >= 21
    return op in _EXPANSIONS or (defs.has(op) and not defs.has(op, MAX_OPSET))


def _lower_attributes(node: NodeProto, opset: int, label: str) -> None:
    op = node.op_type
    if not defs.has(op):
        return  # unknown to ONNX itself; placement reports it
    if not defs.has(op, MAX_OPSET):
        raise _cannot_lower(label, f"{op} (node {node.name!r}) has no form there")
    old = defs.get_schema(op, MAX_OPSET)
    new = defs.get_schema(op, opset)
    if len(node.input) > old.max_input:
        raise _cannot_lower(label, f"{op} (node {node.name!r}) takes fewer inputs there")
    for index in reversed(range(len(node.attribute))):
        attribute = node.attribute[index]
        key = (op, attribute.name)
        value = helper.get_attribute_value(attribute)
        if key in _RENAMED_VALUES:
            attribute.s = _RENAMED_VALUES[key].get(attribute.s, attribute.s)
        elif key in _NEW_VALUES and attribute.s.decode() == _NEW_VALUES[key]:
            raise _cannot_lower(label, f"{op} (node {node.name!r}) has no {_NEW_VALUES[key]!r} there")
        elif attribute.name not in old.attributes:
            known = new.attributes.get(attribute.name)
            default = helper.get_attribute_value(known.default_value) if known else None
            undilated = attribute.name == "dilations" and set(value) <= {1}
            if not (attribute.name in _HARMLESS_ATTRIBUTES or undilated or value == default):
                raise _cannot_lower(label, f"{op} (node {node.name!r}) has no {attribute.name!r} there")
            del node.attribute[index]


def _cannot_lower(label: str, cause: str) -> InputError:
    return InputError(
        f"{label} cannot be converted to opset {MAX_OPSET}, the newest that the toolchain reads: {cause}. "
        f"Export it with opset {MAX_OPSET}, or replace that operator."
    )


def _gelu(site: Site) -> str:
    """Only Mul, Add and one curve: ONNX's own definition needs Div and Pow 3, which chips lack."""
    build, x = site.build, site.node.inputs[0]
    if site.node.attr("approximate") == "tanh":
        gain = math.sqrt(2 / math.pi)
        square = build.add("Mul", build.add("Mul", x, x), build.constant(0.044715 * gain))
        curve = build.add("Tanh", build.add("Mul", x, build.add("Add", square, build.constant(gain))))
    else:
        curve = build.add("Erf", build.add("Mul", x, build.constant(math.sqrt(0.5))))
    gate = build.add("Add", build.add("Mul", curve, build.constant(0.5)), build.constant(0.5))
    build.add("Mul", x, gate)
    return "in parts"


def _swish(site: Site) -> str:
    build, x = site.build, site.node.inputs[0]
    alpha = site.node.attr("alpha", 1.0)
    build.add("Mul", x, build.add("Sigmoid", x if alpha == 1 else build.add("Mul", x, build.constant(alpha))))
    return "in parts"


_EXPANSIONS = {"Gelu": _gelu, "Swish": _swish}
