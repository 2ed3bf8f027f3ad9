"""Read a NEF without Kneron's SDK."""
