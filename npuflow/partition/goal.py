"""What a split is asked for, and the document that describes one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npuflow.basics.errors import InputError, NpuflowError
from npuflow.basics.text import megabytes, plain_name, plural
from npuflow.chips import Chip, find_chip
from npuflow.partition.search import Chain, Span, Tensor
from npuflow.report.split import Split, SplitStage
from npuflow.store.output import DEFAULT_ROOT

MAX_DEVICES = 64
MAX_LAYERS = 20_000


@dataclass(frozen=True)
class SplitGoal:
    devices: int
    link_gbps: float
    chip: Chip | None

    @classmethod
    def checked(cls, devices: int, link_gbps: float, target: str | int | None) -> "SplitGoal":
        if not 1 <= devices <= MAX_DEVICES:
            raise InputError(f"--devices must be between 1 and {MAX_DEVICES}, not {devices}.")
        if not 1e-9 < link_gbps < math.inf:
            raise InputError(f"--link-gbps must be a finite number above 0, not {link_gbps:g}.")
        return cls(devices, link_gbps, find_chip(target) if target else None)

    @property
    def memory_limit(self) -> float:
        return (self.chip and self.chip.memory_limit) or math.inf

    def chain(self, times_ms: Sequence[float], tensors: Sequence[Tensor]) -> Chain:
        if len(times_ms) > MAX_LAYERS:
            raise InputError(f"There are {len(times_ms):,} layers to split; the limit is {MAX_LAYERS:,}.")
        return Chain(times_ms, tensors, self.link_gbps * 1e9 / 8 / 1000)

    def does_not_fit(self) -> NpuflowError:
        assert self.chip
        return NpuflowError(
            f"No split over {plural(self.devices, 'device')} keeps every stage within the "
            f"{megabytes(self.memory_limit)} of {self.chip.name}. Use more --devices, or a smaller model."
        )

    def result(self, source: str, chain: Chain, names: Sequence[str], spans: list[Span]) -> Split:
        stages = []
        for start, end in spans:
            compute = sum(chain.times_ms[start:end])
            (received, sent) = chain.crossing((start, end))
            transfer = (received + sent) / chain.bytes_per_ms
            stages.append(
                SplitStage(
                    layers=list(names[start:end]),
                    time_ms=compute + transfer,
                    compute_ms=compute,
                    transfer_ms=transfer,
                    bytes_in=int(received),
                    bytes_out=int(sent),
                )
            )
        slowest = max(stage.time_ms for stage in stages)
        single = sum(chain.times_ms)
        notes = []
        if slowest >= single * (1 - 1e-9):
            notes.append("No gain over one device" + (", but it does not fit on one." if len(stages) > 1 else "."))
        elif len(stages) < self.devices:
            notes.append(f"More than {len(stages)} devices would gain nothing.")
        if self.chip and not self.chip.memory_limit:
            notes.append(f"Kneron states no memory limit for {self.chip.name}, so none was applied.")
        return Split(
            source=source,
            target=self.chip.name if self.chip else None,
            devices=self.devices,
            link_gbps=self.link_gbps,
            stages=stages,
            bottleneck_ms=slowest,
            single_device_ms=single,
            speedup=single / slowest if slowest else 1,
            estimated=source == "simulator",
            notes=notes,
        )


def default_split_folder(source: str | Path) -> Path:
    return DEFAULT_ROOT / f"{plain_name(Path(source).stem)}-split"
