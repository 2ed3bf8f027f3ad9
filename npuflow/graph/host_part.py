"""Find, from the graph alone, the two ends of a network that belong on the host."""

from collections.abc import Collection, Iterable
from weakref import WeakKeyDictionary

from npuflow.graph.arithmetic import estimated_macs
from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait

MAX_HOST_MAC_SHARE = 0.02
_UNEVEN_FACTORS = 32
_MOVES_WORTH_A_CUT = 0.002  # of the values that the model writes; a move costs the NPU many times a plain write
_DECODER_WEIGHTS = 64  # a convolution this small is a fixed decoder, such as YOLOv8's bin expectation
# A hand-over goes before these: they do no work, mix ranges, or make the tensor larger.
_HOST_FIRST = Trait.MOVES | Trait.RESIZES | Trait.NORMALIZES_SCORES
# Graphs never change, and each sweep of the rewrites asks again.
_DECODE_HEADS: WeakKeyDictionary[Graph, set[Node]] = WeakKeyDictionary()
_WORKING_NODES: WeakKeyDictionary[Graph, dict[Node, int]] = WeakKeyDictionary()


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


def last_sigmoids(graph: Graph) -> set[Node]:
    """The nodes that make scores for the outputs alone, and those that carry the scores there."""
    scores = score_tensors(graph)
    last: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.output in scores and all(reader in last for reader in _readers(graph, node)):
            last.add(node)
    return last


def mixing_concats(graph: Graph) -> list[Node]:
    """Concats that put scores into one tensor with values of another size."""
    scores = score_tensors(graph)
    concats = (node for node in graph.nodes if node.op == "Concat")
    return [node for node in concats if len({name in scores for name in graph.data_inputs(node)}) == 2]


def decode_head(graph: Graph) -> set[Node]:
    """Final Softmaxes and detection decoding, which belong on the host on every chip."""
    if graph not in _DECODE_HEADS:
        _DECODE_HEADS[graph] = _tail_from(graph, (), _decoding(graph))
    return set(_DECODE_HEADS[graph])


def _decoding(graph: Graph) -> set[Node]:
    """Box decoding is known by what it does after the last layers: it exponentiates, or applies anchors and grids."""
    trunk = graph.ancestors(node.output for node in _working_nodes(graph))
    rearranged: set[str] = set()
    decoding = set()
    for node in graph.nodes if trunk else ():
        if node not in trunk and (node.has(Trait.MOVES) or rearranged.intersection(node.reads)):
            rearranged.update(node.outputs)
            constants = [graph.constants[name] for name in node.inputs if name in graph.constants]
            arithmetic = node.has(Trait.TWO_OPERANDS) or node.op == "Div"
            by_position = arithmetic and any(sum(size > 1 for size in value.shape) > 1 for value in constants)
            if node.op == "Exp" or by_position:
                decoding.add(node)
    return decoding


def _range_mixers(graph: Graph) -> set[Node]:
    """After the last layers, whatever would put values of different sizes into one output's single range."""
    trunk = graph.ancestors(node.output for node in _working_nodes(graph))

    def mixes(node: Node) -> bool:
        factors = [abs(graph.constants[name]) for name in node.inputs if name in graph.constants and graph.size(name)]
        uneven = node.op in ("Mul", "Div") and any(value.max() > _UNEVEN_FACTORS * value.min() for value in factors)
        return uneven or (node.op == "Concat" and len(set(graph.data_inputs(node))) > 1)

    return {node for node in graph.nodes if node not in trunk and mixes(node)}


def host_nodes(graph: Graph, off_npu: Collection[Node]) -> set[Node]:
    """The nodes to leave to the host: those off the NPU near the end, the decode head, and what leads into them."""
    host = _tail_from(graph, off_npu, _decoding(graph) | _range_mixers(graph))
    _give_back_the_shapeless(graph, host)
    ending = _moves_and_sigmoids_before(graph, host)
    moved = sum(graph.size(node.output) for node in ending if node.has(Trait.MOVES))
    worthwhile = host or moved > _MOVES_WORTH_A_CUT * sum(map(graph.size, graph.producers))
    return host | ending if worthwhile and len(host) + len(ending) < len(graph.nodes) else host


def _give_back_the_shapeless(graph: Graph, host: set[Node]) -> None:
    """A tensor of unknown shape cannot cross the cut."""
    while stuck := [
        node
        for node in host
        if any(graph.shape(name) is None and graph.producers.get(name) not in host for name in node.reads)
    ]:
        host -= graph.ancestors(name for node in stuck for name in node.outputs)


def _moves_and_sigmoids_before(graph: Graph, host: set[Node]) -> set[Node]:
    """What the NPU would do last, and had better not.

    Reordering takes it time and is free on the host. The range of a Sigmoid's scores is set by the many low ones, and
    clips the rare high ones that matter; the range of its logits does not. A Split or a Slice stays, because it gives
    each part a range of its own.
    """
    ending: set[Node] = set()
    for node in reversed(graph.nodes):
        wanted = node.has(Trait.VIEW) or (node.op in ("Transpose", "Sigmoid") and not node.domain)
        is_last = wanted and all(reader in host or reader in ending for reader in _readers(graph, node))
        if is_last and node not in host and graph.shape(node.input(0)) is not None:
            ending.add(node)
    return ending


def head_nodes(graph: Graph, off_npu: Collection[Node]) -> set[Node]:
    """The nodes at the front to leave to the host: those off the NPU, such as a Cast or a spectrogram, and all
    before.
    """
    off = set(off_npu)
    if not off:
        return set()
    macs = {node: count for node, count in estimated_macs(graph).items() if node.has(Trait.WEIGHTED)}
    past_first_map: set[Node] = set()
    for node in graph.nodes:
        is_layer = node not in off and node in macs and len(graph.static_shape(node.input(0))) == 4
        if is_layer or any(graph.producers.get(name) in past_first_map for name in node.reads):
            past_first_map.add(node)
    # Before the first layer on a map, even a large matrix is only a transform of the signal.
    cost = {node: macs.get(node, 0) for node in past_first_map or graph.nodes if node not in off}
    budget = MAX_HOST_MAC_SHARE * sum(cost.values())
    head: set[Node] = set()
    too_late: set[Node] = set()
    for node in graph.nodes:
        if node.output in graph.output_set or any(graph.producers.get(name) in too_late for name in node.reads):
            too_late.add(node)
        elif node in off:
            before = graph.ancestors(node.outputs, stop=head)
            if (spent := sum(cost.get(other, 0) for other in before)) > budget:
                too_late.add(node)
            else:
                budget -= spent
                head |= before
    if {node.op for node in head & off & past_first_map} & {node.op for node in off - head}:
        head -= past_first_map  # being rid of the first of a hundred such nodes would gain nothing
    return head if head & off and macs.keys() - head else set()


def _tail_from(graph: Graph, off_npu: Collection[Node], wanted: set[Node]) -> set[Node]:
    normalizing = (node for node in graph.nodes if node.has(Trait.NORMALIZES_SCORES))
    seeds = {*off_npu, *wanted, *mixing_concats(graph), *normalizing}
    tail = _affordable_descendants(graph, seeds)
    if stuck := {node.op for node in off_npu if node not in tail}:
        # Giving the host real work to be rid of the last of a hundred Sigmoids would gain nothing.
        before_work = graph.ancestors(node.output for node in _working_nodes(graph))
        tail = _affordable_descendants(graph, seeds - {node for node in before_work if node.op in stuck})
    if not tail:
        return tail
    trunk = graph.ancestors(node.output for node in _working_nodes(graph) if node not in tail)
    host = _connected(graph, tail, trunk)
    for node in graph.nodes:  # give back the activations and sums that directly follow the trunk
        follows = all(graph.producers.get(name) not in host for name in node.reads)
        if node in host and follows and node not in tail and not node.has(_HOST_FIRST) and node.op != "Concat":
            host.remove(node)
    return host if len(host) < len(graph.nodes) else set()


def _working_nodes(graph: Graph) -> dict[Node, int]:
    if graph not in _WORKING_NODES:
        macs = estimated_macs(graph)
        _WORKING_NODES[graph] = {node: macs[node] for node in macs if _is_layer(graph, node)}
    return _WORKING_NODES[graph]


def _is_layer(graph: Graph, node: Node) -> bool:
    """Of a kind that the NPU could run. Any other costs the host the same with a cut or without."""
    fixed = node.op == "Conv" and graph.static_shape(node.input(1))[:1] == (1,) and not node.input(2)
    return node.has(Trait.WEIGHTED) and not (fixed and graph.size(node.input(1)) <= _DECODER_WEIGHTS)


def _affordable_descendants(graph: Graph, seeds: set[Node]) -> set[Node]:
    """The seeds and all that follows them, taken from the end for as long as the host's share stays small."""
    work = _working_nodes(graph)
    budget = MAX_HOST_MAC_SHARE * sum(work.values())
    tail: set[Node] = set()
    too_early: set[Node] = set()
    for node in reversed(graph.nodes):
        if any(reader in too_early for reader in _readers(graph, node)):
            too_early.add(node)
        elif node in seeds and node not in tail:
            reached = {node}
            pending = [node]
            cost = 0
            while pending and cost <= budget:
                current = pending.pop()
                cost += work.get(current, 0)
                fresh = {reader for reader in _readers(graph, current) if reader not in tail} - reached
                reached |= fresh
                pending += fresh
            if cost <= budget:
                budget -= cost
                tail |= reached
            else:
                too_early.add(node)
    return tail


def _readers(graph: Graph, node: Node) -> Iterable[Node]:
    return (reader for name in node.outputs for reader in graph.consumers.get(name, []))


def _connected(graph: Graph, start: set[Node], trunk: set[Node]) -> set[Node]:
    """Every node outside the trunk that is joined to `start` without passing through it."""
    reached = set(start)
    pending = list(start)
    while pending:
        node = pending.pop()
        feeders = (graph.producers[name] for name in node.reads if name in graph.producers)
        for other in (*feeders, *_readers(graph, node)):
            if other not in reached and other not in trunk:
                reached.add(other)
                pending.append(other)
    return reached
