"""Regions of nodes that only move values. Each is run on positions, and rebuilt from where its results come from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from npuflow.graph.rewrites.channel_order import write_channels, writers_of
from npuflow.graph.rewrites.edits import Draft, Editor, finish_as, sliced
from npuflow.graph.rewrites.selection import MAX_CHANNELS, pick_channels, pick_pixels, run_on_positions
from npuflow.graph.rewrites.strided import strided_view
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Array, Graph, Node, Shape
from npuflow.ir.operators import Trait

_MAX_SLICES = 8  # more pieces than this cost more than a convolution that picks them
_MAX_VALUES = 2**26  # tracing holds eight bytes for each


@dataclass
class _Trace:
    """The sources' values are numbered one after the other; `exits` holds those numbers."""

    sources: list[str]
    starts: Array
    exits: dict[str, Array]


@dataclass
class _Picks:
    """For each channel of a result, the number of its source and its channel there."""

    source: Array
    channel: Array


def fold_channel_moves(editor: Editor) -> None:
    """Shuffles and selections of channels that the convolutions before them can do for nothing."""
    graph = editor.graph
    for region in editor.regions(_movers(editor)):
        if not any(node.op == "Transpose" or editor.off_npu(node) for node in region):
            continue
        inside = set(region)
        maps = [name for name in graph.part(region, []).inputs if len(graph.static_shape(name)) == 4]
        if any(len(graph.static_shape(name)) != 4 for name in editor.exits(region)):
            continue
        writers = {name: found for name in maps if (found := writers_of(editor, name, inside))}
        if writers and (trace := _trace(editor, region)) and (draft := _channel_draft(editor, region, trace, writers)):
            summary = "A shuffle or choice of channels folded into the convolutions before it"
            editor.keep(draft, "channels-into-weights", summary, list(trace.exits))


def rebuild_moves(editor: Editor) -> None:
    """Whatever moves are still off the NPU. Where a region has no form, a smaller or a larger one may."""
    extents: tuple[Callable[[Node], bool], ...] = (
        lambda node: node.op != "Concat" or editor.off_npu(node),
        editor.off_npu,
        lambda node: True,
    )
    for belongs in extents:
        for region in editor.regions(filter(belongs, _movers(editor))):
            if not any(map(editor.off_npu, region)) or not (trace := _trace(editor, region)):
                continue
            summary = "Nodes that only move values, rebuilt with at most four axes"
            for draft in _drafts(editor, region, trace):
                if draft and editor.keep(draft, "moves-in-four-axes", summary):
                    break


def _drafts(editor: Editor, region: list[Node], trace: _Trace) -> Iterator[Draft | None]:
    """The cheapest form first: a Transpose is far slower than a convolution."""
    yield _channel_draft(editor, region, trace, {})
    yield _grid_draft(editor, region, trace, convolve=True)
    yield _grid_draft(editor, region, trace, convolve=False)


def _movers(editor: Editor) -> list[Node]:
    graph = editor.graph
    moving = (node for node in graph.nodes if node.op == "Concat" or (node.has(Trait.MOVES) and node.op != "Expand"))
    return [
        node
        for node in moving
        if graph.data_inputs(node) == list(node.inputs if node.op == "Concat" else node.inputs[:1])
        and editor.is_free(node)
    ]


def _trace(editor: Editor, region: list[Node]) -> _Trace | None:
    graph = editor.graph
    part = graph.part(region, editor.exits(region))
    sizes = [graph.size(name) for name in part.inputs]
    if not part.outputs or not all(map(graph.size, (*part.inputs, *part.outputs))) or sum(sizes) > _MAX_VALUES:
        return None
    exits = run_on_positions(part)
    return _Trace(list(part.inputs), np.cumsum([0, *sizes]), exits) if exits else None


def _channel_picks(graph: Graph, trace: _Trace, positions: Array) -> _Picks | None:
    """None unless each channel of the result is a whole channel of a source."""
    if positions.ndim != 4 or positions.shape[1] > MAX_CHANNELS:
        return None
    batch, _, rows, columns = positions.shape
    first = positions[0, :, 0, 0]
    source = np.searchsorted(trace.starts, first, side="right") - 1
    shapes = [graph.static_shape(trace.sources[index]) for index in source]
    if any(shape[:1] + shape[2:] != (batch, rows, columns) or shape[1] > MAX_CHANNELS for shape in shapes):
        return None
    area = rows * columns
    channel, rest = np.divmod(first - trace.starts[source], area)
    corners = first + np.arange(batch)[:, None] * np.array([shape[1] * area for shape in shapes])
    whole = np.array_equal(positions.reshape(batch, -1, area), corners[:, :, None] + np.arange(area))
    return _Picks(source, channel) if whole and not rest.any() else None


def _channel_draft(editor: Editor, region: list[Node], trace: _Trace, writers: dict[str, list[Node]]) -> Draft | None:
    """Each result as pieces of the sources. Writers are made to give their pieces ready to use."""
    graph = editor.graph
    picks = {name: found for name, value in trace.exits.items() if (found := _channel_picks(graph, trace, value))}
    if len(picks) < len(trace.exits):
        return None
    slices = editor.chip.documents("Slice")
    draft = Draft(editor, [*region, *(node for nodes in writers.values() for node in nodes)])
    pieces: dict[str, list[str]] = {name: [] for name in picks}
    for index, source in enumerate(trace.sources):
        wanted = {name: pick.channel[pick.source == index] for name, pick in picks.items() if index in pick.source}
        if not wanted:
            continue
        # Results that hold the same channels in the same order share one piece.
        made = dict.fromkeys((tuple(channels.tolist()) for channels in wanted.values()), "")
        order = np.arange(graph.static_shape(source)[1])
        repeats = sum(map(len, made)) > len({channel for channels in made for channel in channels})
        tensor = source
        if source in writers and not slices and not repeats:
            made = {key: write_channels(graph, draft, writers[source], np.array(key)) for key in made}
        elif source in writers:
            order = np.array(list(dict.fromkeys(channel for key in sorted(made, key=len) for channel in key)))
            tensor = write_channels(graph, draft, writers[source], order)
        place = {channel: position for position, channel in enumerate(order.tolist())}
        for name, channels in wanted.items():
            build = draft.at(graph.producers[name])
            ready = made[tuple(channels.tolist())]
            places = np.array([place[channel] for channel in channels.tolist()])
            pieces[name] += [ready] if ready else _pieces(build, tensor, len(order), places, slices=slices)
    renamed: dict[str, str] = {}
    for name, pick in picks.items():
        build = draft.at(graph.producers[name])
        joined = build.add("Concat", *pieces[name], axis=1) if len(pieces[name]) > 1 else pieces[name][0]
        if np.any(np.diff(pick.source) < 0):  # folded into the next weights later, where they allow it
            places = np.argsort(np.argsort(pick.source, kind="stable"))
            joined = pick_channels(build, joined, places.tolist(), len(places))
        if joined in renamed or joined in trace.sources:
            finish_as(build, renamed.get(joined, joined), name)
        else:
            renamed[joined] = name
    draft.rename(renamed)
    return draft


def _pieces(build: Builder, source: str, channels: int, picked: Array, *, slices: bool) -> list[str]:
    """Tensors that, joined, hold these channels of the source."""
    runs = np.split(picked, np.flatnonzero(np.diff(picked) != 1) + 1)
    if len(runs) == 1 and len(picked) == channels:
        return [source]
    if slices and (len(runs) == 1 or (len(runs) <= _MAX_SLICES and len(picked) >= _MAX_SLICES * len(runs))):
        return [sliced(build, source, 1, run[0], run[-1] + 1) for run in runs]
    return [pick_channels(build, source, picked.tolist(), channels)]


def _grid_draft(editor: Editor, region: list[Node], trace: _Trace, *, convolve: bool) -> Draft | None:
    """Each result as a regular grid of its source's values."""
    graph = editor.graph
    draft = Draft(editor, region)
    for name, numbers in trace.exits.items():
        build = draft.at(graph.producers[name])
        if not (joined := _one_source(graph, build, trace, numbers)):
            return None
        source, shape, positions = joined
        result = pick_pixels(build, source, shape, positions) if convolve else None
        result = result or strided_view(build, source, shape, positions)
        if result is None:
            return None
        finish_as(build, result, name)
    return draft


def _one_source(graph: Graph, build: Builder, trace: _Trace, numbers: Array) -> tuple[str, Shape, Array] | None:
    """The sources of a result as one tensor, its shape, and the result's flat positions in it."""
    used = np.flatnonzero(np.bincount(np.searchsorted(trace.starts, numbers.reshape(-1), side="right") - 1))
    names = [trace.sources[index] for index in used]
    shapes = [graph.static_shape(name) for name in names]
    if len(used) == 1:
        return names[0], shapes[0], numbers - trace.starts[used[0]]
    if len({shape[:1] + shape[2:] for shape in shapes}) > 1 or min(map(len, shapes)) < 2:
        return None
    parts = [np.arange(*trace.starts[index : index + 2]).reshape(shapes[at]) for at, index in enumerate(used)]
    joined = np.concatenate(parts, axis=1)
    place = np.zeros(trace.starts[-1], np.int64)
    place[joined.reshape(-1)] = np.arange(joined.size)
    return build.add("Concat", *names, axis=1), joined.shape, place[numbers]
