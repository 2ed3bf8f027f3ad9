"""Comparing a quantized model with the float one, on samples."""
