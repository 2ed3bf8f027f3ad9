"""Which outputs a task's measure sees. The task-free measure judges the others."""

from collections import UserDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from npuflow.ir.graph import Array, Graph
from npuflow.ir.runtime import Feed
from npuflow.runtime.errors import HostError
from npuflow.runtime.processing import Processing

_REORDERING = ("TopK", "NonMaxSuppression", "NonZero", "Unique", "Compress")


class _Watched(UserDict[str, Array]):
    def __init__(self, outputs: Feed, read: set[str]) -> None:
        super().__init__(outputs)
        self._read = read

    def __getitem__(self, name: str) -> Array:
        self._read.add(name)
        return super().__getitem__(name)


def unread_outputs(
    description: dict[str, Any], decode: Callable[[Any], Any] | None, outputs: Feed, graph: Graph
) -> list[str]:
    """Those that the decoder does not look at, unless one that it does look at is computed from them."""
    read: set[str] = set()
    watched: Any = _Watched(outputs, read)
    with suppress(HostError):  # a decoder's error is reported where its results are needed
        if decode:
            Processing(description, decode=lambda _: decode(watched)).result_of(outputs, None, 0.5)
        else:
            Processing(description).result_of(watched, None, 0.5)
    behind = {name for node in graph.ancestors(read) for name in node.outputs}
    return [name for name in outputs if name not in read | behind]


def reorders(graph: Graph) -> bool:
    """Whether the values decide which row each result lands in."""
    return any(node.op in _REORDERING for node in graph.nodes)
