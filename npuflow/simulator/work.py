"""The cycles and weight bytes of one NPU node."""

import math

from npuflow.graph.ir import Graph, Node
from npuflow.simulator.layouts import as_map, inner_elements, round_up
from npuflow.simulator.rules.windows import Window
from npuflow.targets.timing import Timing

_CHANNEL_PARAMETER_BYTES = 12  # bias, scale and radix
_ADDS = frozenset({"Add", "Sub", "Max", "ReduceSum", "ReduceMean", "GlobalAveragePool"})
_MULS = frozenset({"Mul", "Pow"})
_CURVES = frozenset({"Sigmoid", "Tanh", "Exp", "Log", "Erf", "Elu", "Sqrt", "Reciprocal", "HardSigmoid"})
_NORMS = frozenset({"LayerNormalization", "InstanceNormalization"})


def cycles_of(graph: Graph, node: Node, timing: Timing) -> float:
    """With 8-bit data and weights."""
    if node.op in ("Conv", "ConvTranspose"):
        return _convolution_cycles(graph, node, timing)
    if node.op in ("Gemm", "MatMul"):
        return graph.macs(node) * timing.pointwise_cost / (timing.macs_per_cycle * timing.efficiency)
    written = inner_elements(graph.static_shape(node.output), timing)
    read = max((inner_elements(graph.static_shape(name), timing) for name in graph.data_inputs(node)), default=0)
    if node.op in ("MaxPool", "AveragePool"):
        # A large window is run as several 3x3 ones.
        return max(1, max(Window.of(graph, node).kernel) // 2) * read / timing.pool_rate
    if node.op in ("GlobalMaxPool", "ReduceMax", "ReduceMin"):
        return read / timing.pool_rate
    if node.op in ("Resize", "Upsample"):  # a vertical pass, then a horizontal one
        return (math.sqrt(read * written) + written) / timing.resize_rate
    if node.op == "Transpose":
        return graph.size(node.output) / timing.transpose_rate
    if node.op == "Slice":
        return written / (2 * timing.copy_rate)
    if node.op in _NORMS:
        return read * (4 / timing.add_rate + 2 / timing.mul_rate)
    return max(read, written) / _elementwise_rate(graph, node, timing)


def _elementwise_rate(graph: Graph, node: Node, timing: Timing) -> float:
    if node.op in _CURVES or (node.op == "Div" and node.input(1) not in graph.constants):
        return timing.curve_rate
    if node.op in _ADDS:
        return timing.add_rate
    return timing.mul_rate if node.op in _MULS else timing.copy_rate


def weight_bytes_of(graph: Graph, node: Node, timing: Timing) -> float:
    """With 8-bit weights."""
    parameters = _CHANNEL_PARAMETER_BYTES * as_map(graph.static_shape(node.output))[1]
    if node.op not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or node.input(1) not in graph.constants:
        return min(parameters, 16384)
    count = graph.size(node.input(1))
    if node.op in ("Gemm", "MatMul"):
        return count + min(parameters, 16384)
    kernel = Window.of(graph, node).kernel
    if math.prod(kernel) == 1:
        return count * timing.pointwise_weight_size + parameters
    return count * _tiled(kernel, timing) / math.prod(kernel) * timing.kernel_weight_size + parameters


def _tiled(kernel: tuple[int, ...], timing: Timing) -> int:
    return math.prod(round_up(size, timing.kernel_tile) for size in kernel if size > 1)


def _taps(kernel: tuple[int, ...], timing: Timing) -> float:
    if math.prod(kernel) == 1:
        return timing.pointwise_cost
    return _tiled((max(kernel),) * 2 if timing.square_kernels else kernel, timing)


def _convolution_cycles(graph: Graph, node: Node, timing: Timing) -> float:
    source = graph.static_shape(node.input(0))
    result = graph.static_shape(node.output)
    if not source or not result:
        return 0
    window = Window.of(graph, node)
    groups = node.attr("group", 1)
    batch, out_channels, rows, columns = as_map(result)
    in_channels = source[1]
    is_image = in_channels <= 4  # stored four channels to a pixel, and walked pixel by pixel
    if node.op == "Conv" and (is_image or not timing.strides_are_free):
        stride = (*window.stride, 1)
        rows = rows * stride[0]
        columns = columns * stride[1]
    points = batch * rows * (round_up(columns, timing.width_block) + timing.row_overhead)
    if groups == in_channels > 1:
        tiles = math.prod(-(-size // 3) for size in window.kernel)
        return points * round_up(out_channels, timing.channel_block) * tiles / timing.depthwise_rate
    block = timing.channel_block
    inputs = round_up(in_channels // groups, min(4, block) if is_image else block)
    macs = points * inputs * round_up(out_channels // groups, block) * groups * _taps(window.kernel, timing)
    return float(macs / (timing.macs_per_cycle * timing.efficiency))
