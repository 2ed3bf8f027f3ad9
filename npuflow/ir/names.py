"""Unique names for nodes, and the way back to the names in the user's file."""

from collections.abc import Iterable

from onnx import GraphProto


class Namer:
    """Hands out names that nothing else has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._last: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._last[wanted] = self._last.get(wanted, 1) + 1
            name = f"{wanted}_{self._last[wanted]}"
        self._taken.add(name)
        return name


class Origins:
    """Names every node uniquely, and later traces nodes that other tools made back to the user's."""

    def __init__(self, graph: GraphProto) -> None:
        given = [node.name for node in graph.node]
        _name_uniquely(graph)
        # A node without a name is known by the tensor that it writes.
        pairs = [(node, name or node.name) for node, name in zip(graph.node, given, strict=True)]
        self._by_name = {(node.name, node.op_type): origin for node, origin in pairs}
        self._by_tensor = {tensor: origin for node, origin in pairs for tensor in node.output}

    def trace(self, graph: GraphProto) -> dict[str, str]:
        """For each node of a later version of the graph, the user's node that it came from."""
        _name_uniquely(graph)
        origins: dict[str, str] = {}
        first_reader: dict[str, str] = {}
        for node in reversed(graph.node):
            written = [name for name in node.output if name]
            origins[node.name] = (
                self._by_name.get((node.name, node.op_type))
                or next((self._by_tensor[name] for name in written if name in self._by_tensor), None)
                or next((first_reader[name] for name in written if name in first_reader), node.name)
            )
            first_reader.update(dict.fromkeys(node.input, origins[node.name]))
        return origins


def _name_uniquely(graph: GraphProto) -> None:
    namer = Namer(node.name for node in graph.node)
    seen = set()
    for node in graph.node:
        if not node.name or node.name in seen:
            node.name = namer.fresh(node.name or next(filter(None, node.output)))
        seen.add(node.name)
