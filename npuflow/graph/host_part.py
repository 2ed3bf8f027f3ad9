"""Find, from the graph alone, the end of a network that belongs on the host."""

from collections.abc import Collection, Iterable

from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait

MAX_HOST_MAC_SHARE = 0.02
_DECODER_WEIGHTS = 64  # a convolution this small is a fixed decoder, such as YOLOv8's bin expectation
# A hand-over goes before these: they do no work, mix ranges, or make the tensor larger.
_HOST_FIRST = Trait.MOVES | Trait.RESIZES | Trait.NORMALIZES_SCORES


def score_tensors(graph: Graph) -> set[str]:
    """Tensors that hold only values between 0 and 1."""
    scores: set[str] = set()
    for node in graph.nodes:
        sources = graph.data_inputs(node)
        kept = node.has(Trait.SELECTS) or node.op in ("Concat", "Mul")
        only_scores = bool(sources) and all(name in scores for name in sources)
        if node.has(Trait.GIVES_SCORES) or (kept and only_scores and (node.op != "Mul" or len(sources) == 2)):
            scores.update(node.outputs)
    return scores


def mixing_concats(graph: Graph) -> list[Node]:
    """Concats that put scores into one tensor with values of another size."""
    scores = score_tensors(graph)
    concats = (node for node in graph.nodes if node.op == "Concat")
    return [node for node in concats if len({name in scores for name in graph.data_inputs(node)}) == 2]


def decode_head(graph: Graph) -> set[Node]:
    """Final Softmaxes and detection decoding, which belong on the host on every chip."""
    return host_nodes(graph, ())


def host_nodes(graph: Graph, off_npu: Collection[Node]) -> set[Node]:
    """The nodes to leave to the host: those off the NPU near the end, the decode head, and what leads into them."""
    seeds = {*off_npu, *mixing_concats(graph), *(node for node in graph.nodes if node.has(Trait.NORMALIZES_SCORES))}
    tail = _affordable_descendants(graph, seeds)
    if stuck := {node.op for node in off_npu if node not in tail}:
        # Giving the host real work to be rid of the last of a hundred Sigmoids would gain nothing.
        before_work = graph.ancestors(node.output for node in graph.nodes if _work(graph, node))
        tail = _affordable_descendants(graph, seeds - {node for node in before_work if node.op in stuck})
    if not tail:
        return tail
    trunk = graph.ancestors(node.output for node in graph.nodes if _work(graph, node) and node not in tail)
    host = _connected(graph, tail, trunk)
    for node in graph.nodes:  # give back the activations and sums that directly follow the trunk
        follows = all(graph.producers.get(name) not in host for name in node.reads)
        if node in host and follows and node not in tail and not node.has(_HOST_FIRST) and node.op != "Concat":
            host.remove(node)
    return host if len(host) < len(graph.nodes) else set()


def _work(graph: Graph, node: Node) -> int:
    fixed = node.op == "Conv" and graph.static_shape(node.input(1))[:1] == (1,) and not node.input(2)
    return 0 if fixed and graph.size(node.input(1)) <= _DECODER_WEIGHTS else graph.macs(node)


def _affordable_descendants(graph: Graph, seeds: set[Node]) -> set[Node]:
    """The seeds and all that follows them, taken from the end for as long as the host's share stays small."""
    budget = MAX_HOST_MAC_SHARE * sum(_work(graph, node) for node in graph.nodes)
    tail: set[Node] = set()
    too_early: set[Node] = set()
    for node in reversed(graph.nodes):
        if any(reader in too_early for reader in _readers(graph, node)):
            too_early.add(node)
        elif node in seeds and node not in tail:
            found = {node}
            pending = [node]
            cost = 0
            while pending and cost <= budget:
                current = pending.pop()
                cost += _work(graph, current)
                fresh = {reader for reader in _readers(graph, current) if reader not in tail} - found
                found |= fresh
                pending += fresh
            if cost <= budget:
                budget -= cost
                tail |= found
            else:
                too_early.add(node)
    return tail


def _readers(graph: Graph, node: Node) -> Iterable[Node]:
    return (reader for name in node.outputs for reader in graph.consumers.get(name, []))


def _connected(graph: Graph, start: set[Node], trunk: set[Node]) -> set[Node]:
    """Every node outside the trunk that is joined to `start` without passing through it."""
    found = set(start)
    pending = list(start)
    while pending:
        node = pending.pop()
        feeders = (graph.producers[name] for name in node.reads if name in graph.producers)
        for other in (*feeders, *_readers(graph, node)):
            if other not in found and other not in trunk:
                found.add(other)
                pending.append(other)
    return found
