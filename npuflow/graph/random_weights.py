"""A copy of a graph that can be shown to others, because its learned values are gone."""

from dataclasses import replace

import numpy as np

from npuflow.ir.graph import Array, Graph

# Their float operands say what the node does, and are not learned.
_SETTINGS_OF = ("Resize", "Upsample", "Clip", "Pad", "Pow", "Range", "NonMaxSuppression")


def with_random_weights(graph: Graph) -> Graph:
    random = np.random.default_rng(0)

    def disguised(name: str, value: Array) -> Array:
        readers = graph.consumers.get(name, ())
        is_setting = value.ndim == 0 or all(node.op in _SETTINGS_OF for node in readers)
        if value.dtype.kind != "f" or is_setting:
            return value
        # A variance or a divisor must stay positive.
        drawn = random.uniform(0.5, 1.5, value.shape) if np.all(value > 0) else random.normal(0, 0.1, value.shape)
        return drawn.astype(value.dtype)

    return replace(graph, constants={name: disguised(name, value) for name, value in graph.constants.items()})
