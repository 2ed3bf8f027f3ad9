"""The record of kdp520, the first generation."""

from dataclasses import replace

from npuflow.chips import timing as source
from npuflow.chips.common import ANY_CHIP, EVERY_NPU, MB
from npuflow.chips.kdp530 import KDP530
from npuflow.chips.record import Chip, Firmware, NefFormat, UsbDevice, takes
from npuflow.chips.rules import resizing, tensors, windows
from npuflow.chips.rules.resizing import RESIZE_RULES, UPSAMPLE_RULES
from npuflow.chips.rules.tensors import rank_over_4, reduce_keepdims
from npuflow.chips.timing import assumed_as, values_from

KDP520 = Chip(
    number=520,
    operators=EVERY_NPU
    | {
        "AveragePool": takes(windows.average_pool_square),
        "Conv": takes(rank_over_4, windows.conv_stride, windows.conv_kernel),
        "DepthToSpace": takes(tensors.depth_to_space_single),
        "Flatten": takes(tensors.flatten_before_gemm, tensors.flatten_axis, evidence="observed"),
        "GlobalAveragePool": takes(rank_over_4, windows.global_pool_256),
        "GlobalMaxPool": takes(windows.global_pool_rows),
        "MaxPool": takes(windows.max_pool_square, windows.max_pool_indices),
        "ReduceSum": takes(reduce_keepdims, tensors.reduce_channels),
        "Resize": takes(resizing.upsampling_on_cpu, resizing.resize_rank, *RESIZE_RULES, resizing.resize_without_phase),
        "Upsample": takes(resizing.upsampling_on_cpu, *UPSAMPLE_RULES),
    },
    general_rules=(replace(rank_over_4, evidence="inferred"), *ANY_CHIP),
    timing=(
        assumed_as(KDP530.name, KDP530.timing)
        | values_from(
            "166 GMAC/s peak, inferred from the logs; the clock is nominal", clock_hz=300e6, macs_per_cycle=553
        )
        | values_from(
            source.LOG_520, channel_block=1, width_block=16, wide_operands=False, sram_bytes=2**19, command_bytes=300
        )
        | values_from(
            source.LOG_520,
            bandwidth=0.8e9,
            weight_bandwidth=0.8e9,
            pointwise_weight_size=1.0,
            kernel_weight_size=10 / 9,
        )
        | values_from(source.LOG_520, efficiency=0.55, fuses_rescaling=True)
        | values_from(source.ASSUMED, kernel_tile=3, pointwise_cost=2.0, pool_rate=8, copy_rate=16, add_rate=8)
        | values_from(
            source.CHOSEN,
            column_block=8,
            whole_tiles=True,
            split_kernel_cost=2.0,
            strides_are_free=True,
            depthwise_rate=8,
        )
    ),
    nef=NefFormat(code=0, layouts={16: "4W4C8B", 8: "16W1C8B"}, body="first-generation", base_address=0x60000000),
    firmware=Firmware(frozenset({"Resize", "Upsample"}), only_upsamples=True),
    seen_to_fail=frozenset({"ReduceMean"}),
    # It takes only frames that are larger than the input, and how it shrinks them is not documented.
    usb=UsbDevice(0x100, "KL520", ("fw_scpu.bin", "fw_ncpu.bin"), image_layouts=(), row_block=16),
    memory_limit=35 * MB,
    flash_limit=32 * MB,
    max_inputs=1,
    has_int16=False,
)
