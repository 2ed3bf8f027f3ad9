"""Replace nodes that would fall off the NPU with equal ones that stay on it."""
