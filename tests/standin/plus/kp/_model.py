"""One model of a NEF, played by an ONNX file."""

from types import SimpleNamespace

import numpy as np
import onnxruntime

from ._calls import expect, require
from ._config import IS_V3
from ._enums import ModelTensorDataLayout, ModelTensorShapeInformationVersion
from ._layouts import dense_strides, nchw, strides_730

OUTPUT_RADIX = 8


def _figures(spec):
    return np.broadcast_arrays(np.atleast_1d(spec.get("radix", 7)), np.atleast_1d(spec.get("scale", 1.0)))


def _describe(index, name, shape, spec, chip):
    layout = spec.get("layout", "4W4C8B")
    member = ModelTensorDataLayout.__members__.get("KP_MODEL_TENSOR_DATA_LAYOUT_" + layout)
    require(member, 21, f"This version of PLUS has no layout {layout}.")
    node = SimpleNamespace(index=index, name="" if chip == 520 else name, data_layout=member)
    figures = [
        SimpleNamespace(radix=int(radix), scale=SimpleNamespace(value=float(scale)) if IS_V3 else float(scale))
        for radix, scale in zip(*_figures(spec))
    ]
    if not IS_V3:
        node.shape_npu = nchw(shape)
        node.shape_onnx = list(shape)
        node.quantization_parameters = SimpleNamespace(quantized_fixed_point_descriptor_list=figures)
        return node
    quantization = SimpleNamespace(quantized_axis=spec.get("axis", 1), quantized_fixed_point_descriptor_list=figures)
    node.quantization_parameters = SimpleNamespace(v1=quantization)
    if chip == 730:
        info = SimpleNamespace(
            shape=list(shape), stride_onnx=dense_strides(shape), stride_npu=strides_730(shape, layout)
        )
        node.tensor_shape_info = SimpleNamespace(version=ModelTensorShapeInformationVersion(2), v2=info)
    else:
        axes = list(range(len(shape)))
        info = SimpleNamespace(shape_npu=nchw(shape), shape_onnx=list(shape), axis_permutation_onnx_to_npu=axes)
        node.tensor_shape_info = SimpleNamespace(version=ModelTensorShapeInformationVersion(1), v1=info)
    return node


class Model:
    def __init__(self, spec, chip):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(spec["onnx"], options, providers=["CPUExecutionProvider"])
        self.names = [node.name for node in self.session.get_inputs()]
        self.shapes = [
            [size if isinstance(size, int) else 1 for size in node.shape] for node in self.session.get_inputs()
        ]
        self.inputs = spec.get("inputs") or [{} for _ in self.names]
        expect(len(self.inputs) == len(self.names), "KP_DOUBLE needs one entry for each input of the ONNX.")
        require(len(self.names) <= 5, 21, "A model has five inputs at most.")
        self.layouts = [entry.get("layout", "4W4C8B") for entry in self.inputs]
        # A rotation leaves no output where the graph has it.
        outputs = [node.name for node in self.session.get_outputs()]
        self.output_names = outputs[1:] + outputs[:1]
        # A graph need not declare its output shapes, so one run finds them.
        samples = self.run([np.zeros(shape) for shape in self.shapes])
        output_spec = {"layout": "8W1C16B", "radix": OUTPUT_RADIX}
        self.descriptor = SimpleNamespace(
            id=spec["id"],
            version=0,
            target_chip=f"KL{chip}",
            max_raw_out_size=sum(2 * sample.size for sample in samples),
            input_nodes=[
                _describe(index, *entry, chip) for index, entry in enumerate(zip(self.names, self.shapes, self.inputs))
            ],
            output_nodes=[
                _describe(index, name, sample.shape, output_spec, chip)
                for index, (name, sample) in enumerate(zip(self.output_names, samples))
            ],
        )

    def run(self, integers):
        feeds = {}
        for name, spec, values in zip(self.names, self.inputs, integers):
            radix, scale = _figures(spec)
            factor = (scale * 2.0**radix).reshape([-1] + [1] * (values.ndim - 1 - spec.get("axis", 1)))
            factor = 1 if spec.get("layout") == "RAW_FLOAT" else factor
            feeds[name] = (values / factor).astype(np.float32)
        return self.session.run(self.output_names, feeds)
