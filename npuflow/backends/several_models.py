"""One report for several models that share a NEF."""

from npuflow.report import Memory, Performance, Report
from npuflow.request.models import Request

_TAKEN_IN_TURNS = ("input", "work")


def combine_reports(request: Request, runs: list[Report]) -> Report:
    """The models' own reports go in `runs`; the figures at the top are for running each model once."""
    if len(runs) == 1 and not request.nefs:
        return runs[0]
    failed = next((run for run in runs if run.status == "failed"), None)
    first = failed or (runs[0] if runs else None)
    report = Report(
        status=first.status if first else "compiled",
        source=first.source if first else "toolchain",
        name=request.name,
        target=request.chip.name,
        stages=[stage.model_copy(update={"fps": None, "latency_ms": None}) for stage in first.stages] if first else [],
        cpu_nodes=[node for run in runs for node in run.cpu_nodes],
        memory=estimated_memory([run.memory for run in runs]),
        runs=runs,
    )
    latencies = [run.performance.latency_ms for run in runs]
    if runs and all(latencies) and not request.nefs:
        total = sum(filter(None, latencies))
        report.performance = Performance(fps=1000 / total, latency_ms=total, estimated=runs[0].performance.estimated)
    for run in runs:
        report.artifacts |= {f"{run.name}.{role}": path for role, path in run.artifacts.items()}
    return report


def estimated_memory(memories: list[Memory]) -> Memory:
    if not memories or not all(memory.estimated for memory in memories):
        return Memory()
    parts = {
        part: (max if part in _TAKEN_IN_TURNS else sum)(memory.parts[part] for memory in memories)
        for part in memories[0].parts
    }
    return Memory(ddr_bytes=sum(parts.values()), parts=parts, estimated=True)
