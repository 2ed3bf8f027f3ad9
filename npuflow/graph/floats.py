"""Make every real number in a model float32."""

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from npuflow.ir.graph import all_graphs

_OTHER_FLOATS: dict[int, str] = {
    TensorProto.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
    TensorProto.DOUBLE: "float64",
}


def convert_to_float32(model: ModelProto) -> set[str]:
    """Convert in place, and return the names of the types that were found."""
    found = set()

    def convert(tensor: TensorProto) -> None:
        if tensor.data_type in _OTHER_FLOATS:
            found.add(tensor.data_type)
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))

    for graph in all_graphs(model.graph):
        for tensor in graph.initializer:
            convert(tensor)
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type in _OTHER_FLOATS:
                found.add(value.type.tensor_type.elem_type)
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.HasField("t"):
                convert(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i in _OTHER_FLOATS:
                found.add(attribute.i)
                attribute.i = TensorProto.FLOAT
    return {_OTHER_FLOATS[kind] for kind in found}
