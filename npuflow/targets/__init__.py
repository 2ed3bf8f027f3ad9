"""The five chips, as data. Facts are from Kneron's manual for toolchain v0.33.1 unless marked."""

import re
from dataclasses import dataclass

from npuflow.errors import InputError


@dataclass(frozen=True)
class Chip:
    number: int
    memory_limit: int | None
    """Bytes for models loaded over USB; None where Kneron states no limit."""
    flash_limit: int | None
    max_inputs: int | None
    firmware_ops: frozenset[str] | None
    """CPU operators in stock firmware, by the symbols in Kneron's SDK; None where unknown."""
    has_int16: bool = True
    has_int4: bool = True
    max_models: int = 16

    @property
    def name(self) -> str:
        return f"kdp{self.number}"


_FIRMWARE_720 = frozenset(
    {"Add", "Sub", "Mul", "Div", "Cast", "Exp", "Expand", "Gather", "Reshape", "Softmax", "Sqrt"}
    | {"Transpose", "InstanceNormalization", "LpNormalization"}
)
_MB = 1_000_000

CHIPS = {
    chip.name: chip
    for chip in (
        Chip(520, 35 * _MB, 32 * _MB, 1, frozenset({"Resize", "Upsample"}), has_int16=False),
        Chip(720, 75 * _MB, 70 * _MB, 5, _FIRMWARE_720, has_int4=False),
        Chip(530, None, None, None, None),
        Chip(630, 60 * _MB, 55 * _MB, 5, None),
        Chip(730, 350 * _MB, 55 * _MB, None, None),
    )
}

# The device's own image normalizations: gain and offset applied to a pixel, and the radix they feed.
DEVICE_MODES = {"kneron": (1 / 256, -0.5, 8), "tensorflow": (1 / 127.5, -1.0, 7), "yolo": (1 / 255, 0.0, 7)}


def find_chip(name: str | int) -> Chip:
    """The chip that `kdp720`, `720` or `KL720` names, in any letter case."""
    key = re.sub(r"^(kdp|kl)?[-_ ]?", "kdp", str(name).strip().lower(), count=1)
    if key not in CHIPS:
        raise InputError(f"Unknown target {str(name)!r}. Choose one of {', '.join(CHIPS)}.")
    return CHIPS[key]
