"""A test double of Kneron's optimizer."""

import onnx
from ktc import faults
from onnx import numpy_helper


def optimize(model, skip_check=False, overwrite_input_shapes=None, opt_matmul=False):
    faults.strike("optimize")
    onnx.checker.check_model(model)
    if faults.active("optimizer-moves-results"):
        tensor = model.graph.initializer[0]
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 2, tensor.name))
    return model
