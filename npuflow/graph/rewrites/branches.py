"""Branches that are stacked, weighed and summed, as in split attention, without the fifth axis."""

from functools import partial, reduce

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import Draft, Editor, finish_as, sliced
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait

_MAX_BRANCHES = 8
_ONE_AXIS_OPSET = 13  # before it, a Softmax runs over all the axes from the named one on


def softmax_to_sigmoid(context: RewriteContext) -> None:
    """A Softmax over two values as Sigmoids of their difference"""
    build = context.build
    rank = len(context.shape)
    axis = context.node.attr("axis", -1 if build.opset >= _ONE_AXIS_OPSET else 1) % rank
    if context.shape[axis] != 2 or (build.opset < _ONE_AXIS_OPSET and axis != rank - 1):
        return
    halves = [sliced(build, context.source, axis, start, start + 1) for start in (0, 1)]
    build.add("Concat", *_softmax_of_two(build, halves), axis=axis)


def unstack_branches(editor: Editor) -> None:
    """Each tensor of five axes becomes one map for each entry of its second axis."""
    graph = editor.graph

    def is_stack(name: str) -> bool:
        return name not in graph.constants and len(graph.static_shape(name)) == 5

    touching = (node for node in graph.nodes if any(map(is_stack, (*node.inputs, *node.outputs))))
    for region in editor.regions(touching, is_stack):
        if all(node.has(Trait.MOVES) or node.op == "Concat" for node in region) or not all(map(editor.is_free, region)):
            continue
        if not any(map(editor.off_npu, region)) or any(map(is_stack, editor.exits(region))):
            continue
        draft = Draft(editor, region)
        stacks: dict[str, list[str]] = {}
        for node in region:
            if not (maps := _maps_for(graph, draft, node, stacks)):
                break
            stacks[node.output] = maps
            if not is_stack(node.output):
                finish_as(draft.at(node), maps[0], node.output)
        else:
            editor.keep(draft, "stack-to-branches", "Stacked branches weighed and summed one by one, with four axes")


def _maps_for(graph: Graph, draft: Draft, node: Node, stacks: dict[str, list[str]]) -> list[str] | None:
    build = draft.at(node)
    shape = graph.static_shape(node.output)
    sources = graph.data_inputs(node)
    if not sources or (len(shape) == 5 and shape[1] > _MAX_BRANCHES):
        return None
    if node.has(Trait.VIEW) and len(graph.static_shape(sources[0])) < 5:
        batch, count, channels, rows, columns = shape
        source = sources[0]
        if graph.static_shape(source) != (batch, count * channels, rows, columns):
            source = build.reshape(source, (batch, count * channels, rows, columns))
        starts = range(0, count * channels, channels)
        return [sliced(build, source, 1, start, start + channels) for start in starts] if count > 1 else [source]
    if not all(name in stacks for name in sources):
        return None
    first = stacks[sources[0]]
    if node.op in ("ReduceSum", "ReduceMean") and graph.operand(node, 1, "axes") in ([1], [-4]):
        total = reduce(partial(build.add, "Add"), first)
        return [total if node.op == "ReduceSum" else build.batch_norm(total, 1 / len(first), 0, shape[-3])]
    if len(sources) < len(node.inputs):
        return None
    if node.op == "Concat" and node.attr("axis") in (1, -4):
        return [branch for name in sources for branch in stacks[name]]
    if node.op == "Softmax" and node.attr("axis") in (1, -4) and len(first) == 2 and graph.opset >= _ONE_AXIS_OPSET:
        return _softmax_of_two(build, first)
    if node.has(Trait.POINTWISE):
        operands = [stacks[name] * (shape[1] // len(stacks[name])) for name in sources]
        return [draft.copy(node, inputs) for inputs in zip(*operands, strict=True)]
    return None


def _softmax_of_two(build: Builder, pair: list[str]) -> list[str]:
    return [build.add("Sigmoid", build.add("Sub", *operands)) for operands in (pair, pair[::-1])]
