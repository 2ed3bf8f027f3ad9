"""Everything that reads or changes an ONNX graph."""
