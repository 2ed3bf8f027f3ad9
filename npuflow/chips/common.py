"""What the chips' records share. Facts are from Kneron's manual for v0.33.1, overruled where real runs differ."""

from npuflow.chips.record import takes
from npuflow.chips.rules import tensors
from npuflow.chips.rules.tensors import rank_over_4, reduce_keepdims

MB = 1_000_000
AS_SLICES = "becomes one Slice per output"
ANY_CHIP = (tensors.integer_data, tensors.dynamic_shape)
EVERY_NPU = {
    **dict.fromkeys(("Gemm", "LeakyRelu", "Neg", "PRelu", "Relu", "Sub"), takes()),
    **dict.fromkeys(("Add", "BatchNormalization", "Concat"), takes(rank_over_4)),
    "Clip": takes(tensors.clip_bounds),
    "Gather": takes(tensors.gather_one_index),
    "Pad": takes(tensors.pad_zeros, tensors.pad_spatial_size),
    "ReduceMax": takes(reduce_keepdims),
}
