"""The rewrites that change several places at once, in the order that they run."""

from collections.abc import Callable

from npuflow.chips import Chip
from npuflow.graph.rewrites.branches import unstack_branches
from npuflow.graph.rewrites.channel_order import fold_into_readers
from npuflow.graph.rewrites.edits import Editor, Records
from npuflow.graph.rewrites.extremes import fold_leaky_forms
from npuflow.graph.rewrites.movement import fold_channel_moves, rebuild_moves
from npuflow.graph.rewrites.volume_pools import flatten_volume_pools
from npuflow.ir.graph import Graph
from npuflow.report import Rewrite

_FOLDING_SWEEPS = 4  # two folds that meet in one convolution take a sweep each


def before_nodes(graph: Graph, chip: Chip) -> tuple[Graph, list[Rewrite]]:
    """Fold what can be had for nothing, before single nodes get forms that cost time."""
    records: Records = {}
    graph = _swept(graph, chip, records, flatten_volume_pools)
    graph = _swept(graph, chip, records, fold_leaky_forms)
    return _swept(graph, chip, records, fold_channel_moves), list(records.values())


def after_nodes(graph: Graph, chip: Chip, done: list[Rewrite]) -> tuple[Graph, list[Rewrite]]:
    """Rebuild what single nodes left off the NPU, then drop the convolutions that were added only to pick channels."""
    records: Records = {}
    graph = _swept(graph, chip, records, unstack_branches)
    graph = _swept(graph, chip, records, rebuild_moves)
    rewritten = {origin for record in (*done, *records.values()) if record.applied for origin in record.nodes}

    def fold_picks(editor: Editor) -> None:
        for node in editor.graph.nodes:
            if node.op == "Conv" and node.origin in rewritten:
                fold_into_readers(editor, node)

    for _ in range(_FOLDING_SWEEPS if rewritten else 0):
        before = graph
        graph = _swept(graph, chip, records, fold_picks)
        if graph is before:
            break
    # That one form was declined is no news when another then took the node.
    return graph, [item for item in (*done, *records.values()) if item.applied or not rewritten.issuperset(item.nodes)]


def _swept(graph: Graph, chip: Chip, records: Records, sweep: Callable[[Editor], None]) -> Graph:
    editor = Editor(graph, chip, records)
    sweep(editor)
    return editor.result()
