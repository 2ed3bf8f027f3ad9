"""PyTorch exports a 3-D pool of a map with a fifth axis around it. LPRNet uses such pools to drop channels."""

from npuflow.graph.rewrites.edits import Draft, Editor
from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait


def flatten_volume_pools(editor: Editor) -> None:
    graph = editor.graph
    for pool in graph.nodes:
        old = _with_its_views(graph, pool) if pool.op in ("MaxPool", "AveragePool") else []
        if not old or not all(map(editor.is_free, old)):
            continue
        kernel, strides, pads = pool.attr("kernel_shape"), pool.attr("strides", [1] * 3), pool.attr("pads", [0] * 6)
        if kernel[0] > 1 or pads[0] or pads[3] or max(pool.attr("dilations", [1])) > 1:
            continue
        draft = Draft(editor, old)
        build = draft.at(pool)
        source = old[0].inputs[0]
        if strides[0] > 1:
            bounds = 0, graph.static_shape(source)[1], 1, strides[0]
            source = build.add("Slice", source, *(build.integers([value]) for value in bounds))
        window = {"kernel_shape": kernel[1:], "strides": strides[1:], "pads": pads[1:3] + pads[4:], "dilations": [1, 1]}
        draft.copy(pool, [source], **{key: value for key, value in window.items() if pool.attr(key)})
        build.finish(old[-1].output)
        editor.keep(draft, "pool-in-four-axes", "A 3-D pool that is one channel deep as a 2-D pool", final=False)


def _with_its_views(graph: Graph, pool: Node) -> list[Node]:
    """The node that adds an axis before the channels, the pool, and the node that removes the axis."""
    before, after = graph.producers.get(pool.inputs[0]), graph.sole_consumer(pool.output)
    if not (before and after and before.has(Trait.VIEW) and after.has(Trait.VIEW)) or any(pool.outputs[1:]):
        return []
    for inner, outer in ((before.output, before.inputs[0]), (pool.output, after.output)):
        volume, flat = graph.static_shape(inner), graph.static_shape(outer)
        if len(flat) != 4 or volume not in ((1, *flat), (flat[0], 1, *flat[1:])):
            return []
    return [before, pool, after] if graph.sole_consumer(before.output) is pool else []
