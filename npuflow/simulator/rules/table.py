"""Which operators each NPU takes and under which rules. Any operator not here is on no NPU.

From the operator table of Kneron's manual for v0.33.1, overruled where real runs differ.
"""

from dataclasses import dataclass, replace

from npuflow.report.graph import Evidence
from npuflow.simulator.rules import resizing, tensors, windows
from npuflow.simulator.rules.base import Rule


@dataclass(frozen=True)
class Support:
    rules: tuple[Rule, ...] = ()
    evidence: Evidence = "documented"
    note: str = ""
    in_pieces: bool = False
    """Breaking its rule leaves part of the operator on the NPU."""


def _on(chips: str, *rules: Rule, evidence: Evidence = "documented", note: str = "") -> dict[int, Support]:
    return dict.fromkeys(map(int, chips.split()), Support(rules, evidence, note))


_ALL = "520 720 530 630 730"
_NOT_520 = "720 530 630 730"
_NEWER = "530 630 730"
_RANK = tensors.rank_over_4
_KEEP = tensors.reduce_keepdims
_RESIZE = (resizing.resize_mode, resizing.resize_extrapolation)
_UPSAMPLE = (resizing.resize_rank, resizing.resize_spatial, resizing.resize_mode)
_TWO_PASSES = "runs as a vertical and a horizontal pass"
_AS_SLICES = "becomes one Slice per output"

OPERATORS: dict[str, dict[int, Support]] = {
    **{op: _on(_ALL) for op in ("Gemm", "LeakyRelu", "Neg", "PRelu", "Relu", "Sub")},
    **{op: _on(_NOT_520) for op in ("MaxRoiPool", "Reshape", "Sigmoid", "Tanh")},
    **{op: _on(_NEWER) for op in ("Div", "Elu", "Erf", "HardSigmoid", "Reciprocal", "Sqrt")},
    **{op: _on("730") for op in ("Abs", "InstanceNormalization", "LayerNormalization", "Log", "Loop")},
    **{op: _on("730") for op in ("Max", "ReduceMin", "Sign")},
    **{op: _on("520 720 530 630", _RANK) | _on("730") for op in ("Add", "Concat")},
    "AveragePool": _on("520", windows.average_pool_square)
    | _on("720 530 630", windows.average_pool_line)
    | _on("730", windows.average_pool_1d),
    "BatchNormalization": _on(_ALL, _RANK),
    "Clip": _on(_ALL, tensors.clip_bounds),
    "Conv": _on("520", _RANK, windows.conv_stride, windows.conv_kernel)
    | _on("720", _RANK, windows.conv_stride)
    | _on(_NEWER, _RANK),
    "ConvTranspose": _on("720", windows.deconv_stride_two) | _on("530 630", windows.deconv_stride_square) | _on("730"),
    "DepthToSpace": _on("520 720", tensors.depth_to_space_single) | _on(_NEWER, tensors.block_size),
    "Exp": _on("720", note="runs as log2, multiply and pow2") | _on(_NEWER),
    "Expand": _on("720", tensors.expand_spatial) | _on(_NEWER, tensors.expand_not_batch),
    "Flatten": _on("520", tensors.flatten_before_gemm, tensors.flatten_axis, evidence="observed")
    | _on(_NOT_520, tensors.flatten_axis),
    "Gather": _on(_ALL, tensors.gather_one_index),
    "GlobalAveragePool": _on("520", _RANK, windows.global_pool_256) | _on(_NOT_520, _RANK, windows.global_pool_16384),
    "GlobalMaxPool": _on("520", windows.global_pool_rows) | _on(_NOT_520),
    "MatMul": _on("720 530 630", tensors.matmul_rank_4) | _on("730", tensors.matmul_rank_3_to_5),
    "MaxPool": _on("520 720", windows.max_pool_square, windows.max_pool_indices)
    | _on(_NEWER, windows.max_pool_line, windows.max_pool_indices),
    "Mul": _on("720 530 630", _RANK) | _on("730"),
    "Pad": _on("520 720 530 630", tensors.pad_zeros, tensors.pad_spatial_size)
    | _on("730", tensors.pad_zeros, tensors.pad_size),
    "Pow": _on(_NOT_520, tensors.pow_exponent),
    "ReduceMax": _on(_ALL, _KEEP),
    "ReduceMean": _on(_NOT_520, _KEEP, tensors.reduce_not_batch),
    "ReduceSum": _on("520", _KEEP, tensors.reduce_channels)
    | _on("720 530 630", _KEEP, tensors.reduce_not_batch)
    | _on("730"),
    "Resize": _on("520", resizing.upsampling_on_cpu, resizing.resize_rank, *_RESIZE, resizing.resize_without_phase)
    | _on(
        "720",
        resizing.resize_rank,
        *_RESIZE,
        resizing.resize_enlarging,
        resizing.resize_phase,
        note=_TWO_PASSES,
    )
    | _on(_NEWER, *_RESIZE),
    "Slice": _on("720 530 630", _RANK, tensors.slice_steps) | _on("730", tensors.slice_steps),
    "Softmax": {
        720: Support((tensors.softmax_division,), in_pieces=True),
        530: Support((tensors.softmax_reciprocal,), "observed", in_pieces=True),
        # The manual gives 630 the same operators as 530; 730 adds Log.
        630: Support((replace(tensors.softmax_reciprocal, evidence="inferred"),), "inferred", in_pieces=True),
        730: Support(note="runs as ReduceSum, Div, Neg, Add and Exp"),
    },
    "SpaceToDepth": _on(_NEWER, tensors.block_size),
    "Split": _on("530", _RANK, evidence="observed", note=_AS_SLICES)
    | _on("720 630", _RANK, evidence="inferred", note=_AS_SLICES)
    | _on("730"),
    "Transpose": _on("720", tensors.transpose_swap) | _on("530 630", tensors.transpose_batch) | _on("730"),
    "Upsample": _on("520", resizing.upsampling_on_cpu, *_UPSAMPLE)
    | _on("720", *_UPSAMPLE, note=_TWO_PASSES)
    | _on(_NEWER, *_UPSAMPLE),
}

_ANY_CHIP = (tensors.integer_data, tensors.dynamic_shape)

# Rules for every operator. In the 720 log each node that touched a 5-D tensor went to the CPU, whatever
# the table says of it; only 730's table lifts the limit on Add, Mul and Concat.
GENERAL_RULES: dict[int, tuple[Rule, ...]] = {
    720: (replace(_RANK, evidence="observed"), *_ANY_CHIP),
    **dict.fromkeys((520, 530, 630), (replace(_RANK, evidence="inferred"), *_ANY_CHIP)),
    730: _ANY_CHIP,
}

# Missing operators that a real run confirmed.
SEEN_TO_FAIL = {("ReduceMean", 520)}

_REPLACEMENTS = {
    "Erf": 'Export Gelu with approximate="tanh", which is nearly the same.',
    "HardSwish": "Let npuflow rewrite it, or retrain with Relu6.",
    "LayerNormalization": "Retrain with BatchNormalization.",
    "InstanceNormalization": "Retrain with BatchNormalization.",
    "Mul": "Retrain without gating, using Relu or LeakyRelu in place of SiLU.",
    "ReduceMean": "Average over whole maps with GlobalAveragePool.",
    "Sigmoid": "Retrain with Relu or LeakyRelu; leave a final Sigmoid to the host.",
    "Softplus": "Retrain with Relu or LeakyRelu.",
    "Mish": "Retrain with Relu or LeakyRelu.",
}


def fix_for_missing(op: str) -> str:
    having = [f"kdp{number}" for number, support in OPERATORS.get(op, {}).items() if not support.in_pieces]
    advice = _REPLACEMENTS.get(op, "Do this step on the host, or replace the operator.")
    return advice + (f" It is on the NPU of {', '.join(having)}." if having else "")
