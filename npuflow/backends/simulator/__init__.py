"""An ONNX-level stand-in for the toolchain: placement, lowering and cost; and fixed point."""
