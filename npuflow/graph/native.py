"""The one helper process that runs onnxsim and ONNX's version converter, either of which can abort."""

from npuflow.helper import Helper

native = Helper(preload="npuflow.graph.native_calls")
