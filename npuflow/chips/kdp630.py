"""The record of kdp630. The manual gives it the operators of kdp530, and no real log is at hand."""

from dataclasses import replace

from npuflow.chips import timing as source
from npuflow.chips.common import AS_SLICES, MB
from npuflow.chips.kdp530 import KDP530
from npuflow.chips.record import Chip, NefFormat, Support, UsbDevice, takes
from npuflow.chips.rules import tensors
from npuflow.chips.rules.tensors import rank_over_4
from npuflow.chips.timing import assumed_as, values_from

KDP630 = Chip(
    number=630,
    operators={
        **KDP530.operators,
        "Softmax": Support((replace(tensors.softmax_reciprocal, evidence="inferred"),), "inferred", in_pieces=True),
        "Split": takes(rank_over_4, evidence="inferred", note=AS_SLICES),
    },
    general_rules=KDP530.general_rules,
    timing=assumed_as(KDP530.name, KDP530.timing)
    | values_from(source.CHOSEN, macs_per_cycle=1024, bandwidth=1.8e9, weight_bandwidth=1.8e9, sram_bytes=2**20),
    nef=NefFormat(code=4, layouts=KDP530.nef.layouts),
    usb=UsbDevice(0x630, "KL630", ("kp_firmware.tar",), always_needs_firmware=True),
    memory_limit=60 * MB,
    flash_limit=55 * MB,
    max_inputs=5,
)
