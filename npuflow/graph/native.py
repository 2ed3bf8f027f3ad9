"""The one child process that runs onnxsim and ONNX's version converter, either of which can abort."""

from npuflow.basics.child_process import ChildProcess

native = ChildProcess(preload="npuflow.graph.native_calls")
