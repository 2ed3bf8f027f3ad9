"""Replace groups of nodes, keeping each change only where it runs on the NPU and gives the same results."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from onnx import shape_inference

from npuflow.chips import Chip
from npuflow.chips.placement import place_node
from npuflow.graph.host_part import decode_head
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Graph, Node
from npuflow.ir.names import Namer
from npuflow.ir.runtime import CannotRunError, Session, first_difference, random_feed
from npuflow.report import Rewrite

Records = dict[tuple[str, bool], Rewrite]


class Editor:
    """One sweep over a graph. A node is replaced at most once in a sweep."""

    def __init__(self, graph: Graph, chip: Chip, records: Records) -> None:
        self.graph = graph
        self.chip = chip
        self._records = records
        self._position = {node: index for index, node in enumerate(graph.nodes)}
        self._standing_in: dict[Node, list[Node]] = {}
        self._fragments: list[Graph] = []

    @cached_property
    def namer(self) -> Namer:
        return namer_for(self.graph)

    @cached_property
    def _frozen(self) -> set[Node]:
        return decode_head(self.graph)

    def is_free(self, node: Node) -> bool:
        """Whether it may be replaced: a standard node on real numbers of known shape, outside the decode head."""
        graph = self.graph
        if node.domain or node in self._frozen or node in self._standing_in:
            return False
        tensors = (*graph.data_inputs(node), *node.outputs)
        return all(graph.static_shape(name) and graph.dtype(name).kind == "f" for name in tensors)

    def off_npu(self, node: Node) -> bool:
        return not place_node(self.graph, node, self.chip).on_npu

    def ordered(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._position.__getitem__)

    def regions(self, nodes: Iterable[Node], joins: Callable[[str], bool] = bool) -> Iterator[list[Node]]:
        """The nodes in connected groups, each in execution order. `joins` says which tensors connect."""
        graph = self.graph
        ordered = self.ordered(nodes)
        left = set(ordered)
        for start in ordered:
            if start not in left:
                continue
            left.remove(start)
            found = [start]
            for node in found:
                feeders = [graph.producers.get(name) for name in node.reads if joins(name)]
                readers = [reader for name in node.outputs if joins(name) for reader in graph.consumers.get(name, [])]
                for other in (*feeders, *readers):
                    if other and other in left:
                        left.remove(other)
                        found.append(other)
            yield self.ordered(found)

    def exits(self, nodes: Collection[Node]) -> list[str]:
        """What the nodes write that the rest of the graph needs."""
        graph = self.graph
        inside = set(nodes)
        written = (name for node in self.ordered(nodes) for name in node.outputs)
        return [
            name for name in written if name in graph.output_set or not inside.issuperset(graph.consumers.get(name, []))
        ]

    def keep(
        self, draft: "Draft", name: str, summary: str, outputs: list[str] | None = None, *, final: bool = True
    ) -> bool:
        """Apply and record the draft if it holds. `outputs` are the tensors to compare, by default its exits.

        A draft that is not `final` may be off the NPU, as the rewrites of single nodes come after it.
        """
        old = self.ordered(draft.builders)
        before = self.graph.part(old, outputs or self.exits(old))
        builders = [draft.builders[node] for node in old]
        constants = before.constants | {key: value for build in builders for key, value in build.constants.items()}
        nodes = [node for build in builders for node in build.nodes]
        try:
            after = (
                replace(before, constants=constants).part(nodes, before.outputs, before.inputs).inferred(strict=True)
            )
        except shape_inference.InferenceError:
            return False
        if final and not all(place_node(after, node, self.chip).on_npu for node in nodes):
            return False
        moved = _difference(before, after)
        detail = f"{summary}; undone because {moved}" if moved else summary
        record = Rewrite(name=name, nodes=[], applied=not moved, detail=detail)
        self._records.setdefault((name, not moved), record).nodes += dict.fromkeys(node.origin for node in old)
        if not moved:
            self._standing_in.update({node: draft.builders[node].nodes for node in old})
            self._fragments.append(after)
        return not moved

    def result(self) -> Graph:
        return spliced(self.graph, self._standing_in, self._fragments)


class Draft:
    """A change in the making: for each old node, the nodes that take its place, which may be none."""

    def __init__(self, editor: Editor, old: Iterable[Node]) -> None:
        self._editor = editor
        self.builders: dict[Node, Builder] = {}
        for node in old:
            self.at(node)

    def at(self, node: Node) -> Builder:
        if node not in self.builders:
            self.builders[node] = Builder(self._editor.namer, self._editor.graph.opset, node.name, node.origin)
        return self.builders[node]

    def copy(self, node: Node, inputs: Iterable[str], **attributes: int | list[int]) -> str:
        """The node with other inputs. The first copy keeps its name, by which settings may refer to it."""
        build = self.at(node)
        output = build.add(node.op, *inputs, **attributes)
        new = build.nodes[-1]
        kept = tuple(item for item in node.attributes if item.name not in attributes)
        name = new.name if any(other.name == node.name for other in build.nodes) else node.name
        build.nodes[-1] = replace(new, name=name, attributes=kept + new.attributes)
        return output

    def rename(self, names: dict[str, str]) -> None:
        """Give some of the new tensors other names."""
        for build in self.builders.values():
            for index, node in enumerate(build.nodes):
                inputs = tuple(names.get(name, name) for name in node.inputs)
                build.nodes[index] = replace(node, inputs=inputs, outputs=(names.get(node.output, node.output),))


def spliced(graph: Graph, standing_in: dict[Node, list[Node]], fragments: list[Graph]) -> Graph:
    """The graph with new nodes in the places of old ones. The fragments hold their constants, shapes and types."""
    if not fragments:
        return graph
    nodes = [new for node in graph.nodes for new in standing_in.get(node, [node])]
    parts = (graph, *fragments)
    needed = {*graph.outputs, *(name for node in nodes for name in node.reads)}
    return replace(
        graph,
        nodes=nodes,
        constants={name: value for part in parts for name, value in part.constants.items() if name in needed},
        shapes={name: shape for part in parts for name, shape in part.shapes.items()},
        types={name: kind for part in parts for name, kind in part.types.items()},
    )


def finish_as(build: Builder, tensor: str, name: str) -> None:
    """Make the tensor available under an existing name."""
    if not build.nodes or build.nodes[-1].output != tensor:
        build.add("Identity", tensor)
    build.finish(name)


def sliced(build: Builder, source: str, axis: int, start: int, end: int) -> str:
    return build.add("Slice", source, *(build.integers([value]) for value in (start, end, axis)))


def _difference(old: Graph, new: Graph) -> str | None:
    feed = random_feed(old, spread=4)
    try:
        return first_difference(Session(old.to_model()).run(feed), Session(new.to_model()).run(feed))
    except CannotRunError as error:
        return f"it could not be checked ({error})"
