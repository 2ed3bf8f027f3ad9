"""The small runtime that scoring and `run` use, and that `package` ships as `infer.py`."""
