"""What changed between two reports."""

from collections import Counter, defaultdict
from typing import Literal

from pydantic import Field

from npuflow.report import Document, GateResult, Part, Report
from npuflow.review.totals import cost_by_origin, has_times

_KNERON = ("toolchain", "simulator", "nef")


class Change(Part):
    old: float | None = None
    new: float | None = None
    change: float | None = None
    ratio: float | None = None
    """new / old."""

    @classmethod
    def between(cls, old: float | None, new: float | None) -> "Change":
        if old is None or new is None:
            return cls(old=old, new=new)
        return cls(old=old, new=new, change=new - old, ratio=new / old if old else None)


class Moved(Change):
    name: str


class Side(Part):
    name: str | None
    source: str
    target: str | None
    status: str
    runtime: str | None = None


class Diff(Document):
    old: Side
    new: Side
    fps: Change
    latency_ms: Change
    ddr_bytes: Change
    snr_db: Change
    cpu_nodes: Change
    cpu_nodes_gained: list[str]
    cpu_nodes_lost: list[str]
    findings_gained: list[str]
    findings_lost: list[str]
    basis: Literal["time_ms", "share"]
    """The unit of `layers` and `ops`: shares of the total where times cannot be compared."""
    layers: list[Moved]
    """Matched by origin, the largest move first."""
    ops: list[Moved]
    simulator_error: float | None = None
    """When one side is the simulator's and the other the toolchain's: estimated FPS / real FPS - 1."""
    gates: list[GateResult] = Field(default_factory=list)
    runs: list["Diff"] = Field(default_factory=list)
    """When both sides hold several runs: each pair of one name and target. The figures above are the worst pair's."""
    unmatched: list[Side] = Field(default_factory=list)


def compare(old: Report, new: Report) -> Diff:
    before, after = ({(run.name, run.target, run.runtime): run for run in side.runs or [side]} for side in (old, new))
    pairs = [_compare_runs(before[key], run) for key, run in after.items() if key in before]
    if not pairs or len(before) == len(after) == 1:
        return _compare_runs(old, new)
    worst = min(pairs, key=lambda pair: (pair.new.status != "failed", pair.fps.ratio or 1))
    unmatched = [_side(run) for key, run in (before | after).items() if (key in before) != (key in after)]
    return worst.model_copy(update={"runs": pairs, "unmatched": unmatched})


def _compare_runs(old: Report, new: Report) -> Diff:
    same_vendor = old.source == new.source or {old.source, new.source} <= {*_KNERON}
    in_time = same_vendor and has_times(old) and has_times(new)
    # A log names a Split's rows after its outputs; the simulator knows whose outputs those are.
    origins = {layer.origin for report in (old, new) if report.source == "simulator" for layer in report.layers}
    owners = {
        tensor: layer.origin or layer.name
        for report in (old, new)
        for layer in report.layers
        for tensor in layer.outputs or ()
        if tensor not in origins
    }
    before, after = (cpu_node_keys(report, owners) for report in (old, new))
    if old.cpu_node_count is None or new.cpu_node_count is None:
        before = after
    old_ids, new_ids = ({finding.id for finding in report.findings} for report in (old, new))
    return Diff(
        old=_side(old),
        new=_side(new),
        fps=Change.between(old.performance.fps, new.performance.fps),
        latency_ms=Change.between(old.performance.latency_ms, new.performance.latency_ms),
        ddr_bytes=Change.between(old.memory.ddr_bytes, new.memory.ddr_bytes),
        snr_db=Change.between(old.snr_db, new.snr_db),
        cpu_nodes=Change.between(old.cpu_node_count, new.cpu_node_count),
        cpu_nodes_gained=list(after - before),
        cpu_nodes_lost=list(before - after),
        findings_gained=sorted(new_ids - old_ids),
        findings_lost=sorted(old_ids - new_ids) if new.performance.fps or new.layers else [],
        basis="time_ms" if in_time else "share",
        layers=_moves(*(_layer_costs(report, owners, in_time) for report in (old, new))),
        ops=_moves(
            *(
                {item.op: (item.time_ms or 0) if in_time else item.share for item in report.op_totals}
                for report in (old, new)
            )
        ),
        simulator_error=_simulator_error(old, new),
    )


def cpu_node_keys(report: Report, owners: dict[str, str]) -> Counter[str]:
    """Each of the user's nodes once; nodes without a name are counted by type."""
    named = (name for node in report.cpu_nodes if (name := node.origin or node.name))
    keys = Counter(dict.fromkeys((owners.get(name, name) for name in named), 1))
    return keys + Counter(f"unnamed {node.op}" for node in report.cpu_nodes if not (node.origin or node.name))


def _side(report: Report) -> Side:
    return Side(
        name=report.name, source=report.source, target=report.target, status=report.status, runtime=report.runtime
    )


def _layer_costs(report: Report, owners: dict[str, str], in_time: bool) -> dict[str, float]:
    sums = cost_by_origin(report)
    total = sum(sums.values())
    merged: dict[str, float] = defaultdict(float)
    for name, cost in sums.items() if total else ():
        merged[owners.get(name, name)] += cost if in_time else cost / total
    return merged


def _moves(old: dict[str, float], new: dict[str, float]) -> list[Moved]:
    if not old or not new:
        return []
    moves = []
    for name in old | new:
        change = new.get(name, 0) - old.get(name, 0)
        if abs(change) > 1e-9:
            ratio = new[name] / old[name] if name in new and old.get(name) else None
            moves.append(Moved(name=name, old=old.get(name), new=new.get(name), change=change, ratio=ratio))
    return sorted(moves, key=lambda move: -abs(move.change or 0))


def _simulator_error(old: Report, new: Report) -> float | None:
    by_source = {report.source: report for report in (old, new)}
    if by_source.keys() != {"simulator", "toolchain"} or old.target != new.target:
        return None
    if old.preparation and new.preparation and _what_was_built(old) != _what_was_built(new):
        return None
    estimated = by_source["simulator"].performance.fps
    real = by_source["toolchain"].performance.fps
    return estimated / real - 1 if estimated and real else None


def _what_was_built(report: Report) -> tuple[object, ...]:
    models = [item.sha256 for item in report.provenance.inputs if item.role == "model"]
    shapes = report.preparation and (report.preparation.inputs, report.preparation.outputs)
    return models, shapes, report.provenance.settings.get("precision")
