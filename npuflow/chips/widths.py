"""What a precision means for each of the toolchain's five width modes, and which chips have it."""

from dataclasses import dataclass

from npuflow.basics.errors import InputError
from npuflow.chips import Chip, chips_with
from npuflow.options import PrecisionOptions

MIXED = ("mix-light", "mixbw", "mix-balance")


@dataclass(frozen=True)
class Widths:
    datapath: str = "int8"
    weight: str = "int8"
    input: str = "int8"
    output: str = "int8"
    cpu: str = "int8"
    flops_ratio: float = 0.2
    wide_nodes: tuple[str, ...] = ()

    @property
    def modes(self) -> dict[str, str]:
        return {part: getattr(self, part) for part in ("datapath", "weight", "input", "output", "cpu")}

    @property
    def mixed(self) -> bool:
        return self.datapath in MIXED or self.weight in MIXED


INT16 = Widths("int16", "int16", "int16", "int16", "int16")


def resolve_widths(options: PrecisionOptions, chip: Chip) -> Widths:
    datapath = options.datapath_width or options.precision
    weight = options.weight_width or options.precision
    edge = "int8" if datapath == "int8" and weight != "mixbw" else "int16"  # as Kneron advises
    widths = Widths(
        datapath,
        weight,
        options.input_width or edge,
        options.output_width or edge,
        options.cpu_width or edge,
        options.flops_ratio,
        tuple(options.wide_nodes),
    )
    modes = set(widths.modes.values())
    if not chip.has_int16 and (wide := modes - {"int8", "int4"}):
        asked = next(mode for mode in widths.modes.values() if mode in wide)
        raise InputError(f"{chip.name} has no {asked}: it computes in 8 bits only. Use --precision int8.")
    if not chip.has_int4 and "int4" in modes:
        raise InputError(f"{chip.name} has no int4 weights. Use --weight-width int8.")
    if "mixbw" in modes and modes - {"mixbw", "int16"}:
        raise InputError("mixbw pairs only with mixbw or int16, and needs int16 inputs, outputs and CPU nodes.")
    if widths.wide_nodes and not chip.has_layer_widths:
        having = chips_with(lambda other: other.has_layer_widths)
        raise InputError(f"--wide-nodes needs quan_config, which {having} has and {chip.name} lacks.")
    return widths
