"""The chips, one record each, and the rules that say where a node runs."""

import re
from collections.abc import Callable

from npuflow.basics.errors import InputError
from npuflow.chips.device_modes import DEVICE_MODES
from npuflow.chips.kdp520 import KDP520
from npuflow.chips.kdp530 import KDP530
from npuflow.chips.kdp630 import KDP630
from npuflow.chips.kdp720 import KDP720
from npuflow.chips.kdp730 import KDP730
from npuflow.chips.record import CHIPS, Chip

__all__ = ["CHIPS", "DEFAULT_CHIP", "DEVICE_MODES", "FASTEST_CHIP", "Chip", "chips_with", "find_chip"]

CHIPS.update({chip.name: chip for chip in (KDP520, KDP720, KDP530, KDP630, KDP730)})
DEFAULT_CHIP = KDP720
FASTEST_CHIP = KDP730  # on every network in Kneron's table; it has the most operators too


def find_chip(name: str | int) -> Chip:
    """The chip that `kdp720`, `720` or `KL720` names, in any letter case."""
    key = re.sub(r"^(kdp|kl)?[-_ ]?", "kdp", str(name).strip().lower(), count=1)
    if key not in CHIPS:
        raise InputError(f"Unknown target {str(name)!r}. Choose one of {', '.join(CHIPS)}.")
    return CHIPS[key]


def chips_with(feature: Callable[[Chip], object]) -> str:
    """The names of the chips that have a feature, for a message."""
    return ", ".join(chip.name for chip in CHIPS.values() if feature(chip))
