"""The record of kdp730, the only chip whose NPU takes tensors of more than four axes."""

from npuflow.chips import timing as source
from npuflow.chips.common import ANY_CHIP, MB
from npuflow.chips.kdp530 import KDP530
from npuflow.chips.record import Chip, NefFormat, UsbDevice, takes
from npuflow.chips.rules import tensors, windows
from npuflow.chips.timing import assumed_as, values_from

KDP730 = Chip(
    number=730,
    operators={
        **KDP530.operators,
        **dict.fromkeys(("Abs", "InstanceNormalization", "LayerNormalization", "Log", "Loop"), takes()),
        **dict.fromkeys(("Add", "Concat", "ConvTranspose", "Max", "Mul", "ReduceMin", "ReduceSum"), takes()),
        **dict.fromkeys(("Sign", "Split", "Transpose"), takes()),
        "AveragePool": takes(windows.average_pool_1d),
        "MatMul": takes(tensors.matmul_rank_3_to_5),
        "Pad": takes(tensors.pad_zeros, tensors.pad_size),
        "Slice": takes(tensors.slice_steps),
        "Softmax": takes(note="runs as ReduceSum, Div, Neg, Add and Exp"),
    },
    general_rules=ANY_CHIP,
    timing=(
        assumed_as(KDP530.name, KDP530.timing)
        | values_from("inferred from the manual", clock_hz=900e6)
        | values_from("users' reports", bandwidth=8e9, weight_bandwidth=4.5e9)
        | values_from(source.ASSUMED, macs_per_cycle=1024, sram_bytes=2**20)
        | values_from(source.CHOSEN, weight_exposure=1.0)
    ),
    newer_toolchains_report=1.14,  # on YOLOX-s, after the evaluator's clock was corrected in v0.32.1
    nef=NefFormat(
        code=3,
        layouts={
            **KDP530.nef.layouts,
            0: "1W16C8B_CH_COMPACT",
            1: "1W16C8BHL_CH_COMPACT",
            7: "PS_1W16C24B",
            8: "1W16C8B",
            9: "1W16C8BHL",
            10: "HW4C8B_KEEP_A",
            11: "HW4C8B_DROP_A",
            12: "HW1C8B",
            13: "HW1C16B_LE",
            14: "HW1C16B_BE",
        },
        body="kne",
    ),
    usb=UsbDevice(
        0x732,
        "KL730",
        ("kp_firmware.tar",),
        always_needs_firmware=True,
        image_layouts=("4W4C8B", "16W1C8B", "1W16C8B", "HW1C8B", "HW4C8B_DROP_A", "HW4C8B_KEEP_A"),
        has_npu_timeout=True,
    ),
    memory_limit=350 * MB,
    flash_limit=55 * MB,
    has_layer_widths=True,
    honours_mixbw=True,
    has_input_format=True,
    oldest_toolchain=(0, 25),
    several_models_hung_in=("0.33.1",),
)
