"""Try the rewrites, keeping each only where the chip gains and the results stay the same."""

from dataclasses import replace

from onnx import shape_inference

from npuflow.chips import Chip
from npuflow.chips.placement import place_node
from npuflow.graph.host_part import decode_head
from npuflow.graph.rewrites import arithmetic, branches, layout, pools, selection, whole_graph
from npuflow.graph.rewrites.context import RewriteContext, Rewriter
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Graph, Node
from npuflow.ir.runtime import CannotRunError, Session, first_difference, random_feed
from npuflow.report import Rewrite

_VIEW = (selection.shuffle_to_conv, layout.view_to_reshape)

# For each operator, in order of preference.
REWRITES: dict[str, tuple[Rewriter, ...]] = {
    "Abs": (arithmetic.abs_to_relus,),
    "AveragePool": (
        pools.mean_to_global_pool,
        pools.global_pool_in_steps,
        pools.pool_without_flags,
        pools.average_pool_to_conv,
    ),
    "Clip": (arithmetic.clip_from_zero,),
    "Conv": (selection.conv_stride_in_steps,),
    "DepthToSpace": (selection.selection_to_conv,),
    "Div": (arithmetic.divide_to_multiply, arithmetic.scale_to_batch_norm),
    "Flatten": (layout.view_to_reshape,),
    "Gather": (selection.selection_to_conv,),
    "GlobalAveragePool": (pools.global_pool_in_steps,),
    "HardSigmoid": (arithmetic.hard_sigmoid_to_clip,),
    "HardSwish": (arithmetic.hard_swish_to_parts,),
    "LayerNormalization": (arithmetic.layer_norm_to_parts,),
    "MatMul": (arithmetic.matmul_to_gemm, arithmetic.matmul_to_rank_4),
    "MaxPool": (pools.pool_without_flags,),
    "Mul": (arithmetic.scale_to_batch_norm,),
    "Pow": (arithmetic.power_to_products,),
    "ReduceMax": (pools.reduce_keeping_axes,),
    "ReduceMean": (pools.mean_to_global_pool, pools.global_pool_in_steps, pools.reduce_keeping_axes),
    "ReduceSum": (pools.reduce_keeping_axes,),
    "Reshape": _VIEW,
    "Resize": (pools.resize_from_corner,),
    "Slice": (selection.focus_to_conv, selection.selection_to_conv),
    "Softmax": (branches.softmax_to_sigmoid,),
    "SpaceToDepth": (selection.selection_to_conv,),
    "Split": (layout.split_to_slices, layout.split_to_convs),
    "Squeeze": _VIEW,
    "Sum": (arithmetic.sum_to_adds,),
    "Transpose": (layout.view_to_reshape, layout.transpose_in_swaps),
    "Unsqueeze": _VIEW,
}


def rewrite_graph(graph: Graph, chip: Chip) -> tuple[Graph, list[Rewrite]]:
    """The decode head is left for the cut. A Split is replaced wherever only the compiler's goodwill places it."""
    graph, folded = whole_graph.before_nodes(graph, chip)
    frozen = decode_head(graph)
    namer = namer_for(graph)
    standing_in: dict[Node, list[Node]] = {}
    fragments: list[Graph] = []
    records: dict[tuple[str, bool], Rewrite] = {}
    for node in graph.nodes:
        if node in frozen or node in standing_in or node.domain or node.op not in REWRITES:
            continue
        if (place_node(graph, node, chip).on_npu and (node.op != "Split" or chip.documents("Split"))) or not _is_static(
            graph, node
        ):
            continue
        for rewriter in REWRITES[node.op]:
            context = RewriteContext(graph, node, Builder(namer, graph.opset, node.name, node.origin), chip)
            old = rewriter(context)
            if not old or any(item in frozen or item in standing_in for item in old):
                continue
            new = _fragment(context, old)
            if new is None:
                continue
            moved = _difference(graph.part(old, new.outputs), new)
            name = rewriter.__name__.replace("_", "-")
            summary = str(rewriter.__doc__)
            detail = f"{summary}; undone because {moved}" if moved else summary
            record = records.setdefault(
                (name, not moved), Rewrite(name=name, nodes=[], applied=not moved, detail=detail)
            )
            record.nodes += dict.fromkeys(item.origin for item in old)
            if not moved:
                standing_in.update({item: [] for item in old[:-1]} | {old[-1]: list(new.nodes)})
                fragments.append(new)
                break
    return whole_graph.after_nodes(_spliced(graph, standing_in, fragments), chip, [*folded, *records.values()])


def _is_static(graph: Graph, node: Node) -> bool:
    tensors = (*graph.data_inputs(node), node.output)
    return len(tensors) > 1 and all(graph.static_shape(name) and graph.dtype(name).kind == "f" for name in tensors)


def _fragment(context: RewriteContext, old: list[Node]) -> Graph | None:
    """The new nodes as a graph, if every one of them runs on the NPU."""
    graph = context.graph
    build = context.build
    outputs = [name for name in old[-1].outputs if name]
    known = graph.part(old, outputs)
    fragment = replace(known, constants=known.constants | build.constants).part(build.nodes, outputs)
    try:
        fragment = fragment.inferred(strict=True)
    except shape_inference.InferenceError:
        return None
    # Some rules look at what follows a node.
    readers = [reader for name in outputs for reader in graph.consumers.get(name, [])]
    in_place = replace(fragment, nodes=[*build.nodes, *readers], outputs=list(graph.output_set.intersection(outputs)))
    return fragment if all(place_node(in_place, node, context.chip).on_npu for node in build.nodes) else None


def _difference(old: Graph, new: Graph) -> str | None:
    feed = random_feed(old, spread=4)
    try:
        return first_difference(Session(old.to_model()).run(feed), Session(new.to_model()).run(feed))
    except CannotRunError as error:
        return f"it could not be checked ({error})"


def _spliced(graph: Graph, standing_in: dict[Node, list[Node]], fragments: list[Graph]) -> Graph:
    if not fragments:
        return graph
    constants = dict(graph.constants)
    shapes = dict(graph.shapes)
    types = dict(graph.types)
    for fragment in fragments:
        constants.update(fragment.constants)
        shapes.update(fragment.shapes)
        types.update(fragment.types)
    nodes = [new for node in graph.nodes for new in standing_in.get(node, [node])]
    return replace(graph, nodes=nodes, constants=constants, shapes=shapes, types=types)
