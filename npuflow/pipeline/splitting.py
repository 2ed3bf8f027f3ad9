"""`split`: pipeline stages for several devices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npuflow.errors import InputError, NpuflowError
from npuflow.pipeline.reading import read_report
from npuflow.progress import Progress, silent
from npuflow.report import Report
from npuflow.report.split import DEFAULT_LINK_GBPS, Split, SplitStage
from npuflow.review.partition import Chain, Span, Tensor, best_spans
from npuflow.review.profile import has_edges, profile_steps
from npuflow.store.output import DEFAULT_ROOT
from npuflow.targets import Chip, find_chip
from npuflow.text import megabytes, plain_name, plural

MAX_DEVICES = 64
MAX_LAYERS = 20_000

_MODEL_SUFFIXES = (".onnx", ".pt2", ".pt", ".tflite")


@dataclass(frozen=True)
class Wanted:
    devices: int
    link_gbps: float
    chip: Chip | None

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
            notes=notes,
        )


def default_split_folder(source: str | Path) -> Path:
    return DEFAULT_ROOT / f"{plain_name(Path(source).stem)}-split"


def split(
    source: str | Path,
    devices: int,
    *,
    target: str | int | None = None,
    link_gbps: float = DEFAULT_LINK_GBPS,
    out: str | Path | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Split:
    """Cut a profile, or a model timed by the simulator, so that the slowest stage is as fast as it can be."""
    return split_with_report(source, devices, target, link_gbps, out, progress, options)[0]


def split_with_report(
    source: str | Path,
    devices: int,
    target: str | int | None,
    link_gbps: float,
    out: str | Path | None,
    progress: Progress,
    options: dict[str, Any],
) -> tuple[Split, Report]:
    if not 1 <= devices <= MAX_DEVICES:
        raise InputError(f"--devices must be between 1 and {MAX_DEVICES}, not {devices}.")
    if not 1e-9 < link_gbps < math.inf:
        raise InputError(f"--link-gbps must be a finite number above 0, not {link_gbps:g}.")
    wanted = Wanted(devices, link_gbps, find_chip(target) if target else None)
    if Path(source).suffix.lower() in _MODEL_SUFFIXES:
        from npuflow.pipeline.splitting_model import split_model  # a profile needs no onnx

        return split_model(source, wanted, out, progress, options)
    report = read_report(source)
    return _split_profile(report, wanted), report


def _split_profile(report: Report, wanted: Wanted) -> Split:
    steps = profile_steps(report)
    readers: dict[str, list[int]] = {step.name: [] for step in steps}
    for index, step in enumerate(steps):
        for name in step.inputs:
            readers[name].append(index)
    # A profile does not say which of a layer's outputs each reader takes, so all of them cross.
    tensors = [
        Tensor(index, readers[step.name], sum(step.output_bytes))
        for index, step in enumerate(steps)
        if readers[step.name]
    ]
    chain = wanted.chain([step.time_ms for step in steps], tensors)
    weights = np.cumsum([0.0, *(step.weight_bytes for step in steps)])
    spans = best_spans(
        chain,
        wanted.devices,
        lambda start, crossing: weights[start + 1 :] - weights[start] + crossing <= wanted.memory_limit,
    )
    if spans is None:
        raise wanted.does_not_fit()
    result = wanted.result(report.source, chain, [step.name for step in steps], spans)
    for stage, (start, end) in zip(result.stages, spans, strict=True):
        stage.memory_bytes = (
            int(weights[end] - weights[start]) + stage.bytes_in + stage.bytes_out if weights[-1] else None
        )
    if not has_edges(report):
        result.notes.append("This profile has no edges or tensor sizes, so transfers are not counted.")
    if wanted.chip and not weights[-1]:
        result.notes.append("This profile has no weight sizes, so memory was not checked.")
    return result
