"""Keep the simulator's estimate beside the toolchain's own figure."""

from datetime import UTC, datetime

from npuflow.backends.simulator.estimate import Estimate, estimate_graph
from npuflow.backends.toolchain.interface import Identity
from npuflow.chips import CHIPS
from npuflow.chips.own_fit import time_model_of
from npuflow.report import Report
from npuflow.report.estimates import KnownBuild
from npuflow.store.files import value_digest
from npuflow.store.known_builds import remember


def remember_figure(report: Report, estimate: Estimate, toolchain: Identity) -> None:
    """Only the evaluation's figure is like the estimate, and it knows nothing of widths chosen while quantizing."""
    truth = next((stage.fps for stage in report.stages if stage.name == "evaluate" and stage.fps), None)
    widths = estimate.bits.widths
    if not truth or not estimate.fps or widths.mixed or widths.wide_nodes:
        return
    shipped = estimate_graph(estimate.graph, CHIPS[estimate.chip.name], widths)
    build = KnownBuild(
        name=str(report.name),
        target=shipped.chip.name,
        toolchain=toolchain.label,
        toolchain_digest=toolchain.digest,
        created=datetime.now(UTC).isoformat(),
        time_model=time_model_of(shipped.chip),
        compute_ms=sum(cost.compute_ms for cost in shipped.costs.values()),
        memory_ms=sum(cost.memory_ms for cost in shipped.costs.values()),
        estimated_fps=1000 / shipped.latency_ms,
        toolchain_fps=truth,
    )
    # A graph that is retrained every night is still one graph, so its weights and names are not in the key.
    remember(value_digest(build.target, toolchain.digest, f"{build.compute_ms:.9g} {build.memory_ms:.9g}"), build)
