"""Pick the fastest precision that reaches a wanted SNR."""

from dataclasses import dataclass, replace

from npuflow.backends.simulator.estimate import Estimate, estimate_graph
from npuflow.backends.simulator.fixed_point.simulation import Measurement, Simulation
from npuflow.chips.widths import Widths, resolve_widths
from npuflow.options import PrecisionOptions
from npuflow.report import PrecisionTrial
from npuflow.text import plural

_LADDER = ("mix-light", "mixbw", "mix-balance", "int16")


@dataclass
class Choice:
    precision: str
    estimate: Estimate
    measurement: Measurement


def measure_precision(simulation: Simulation, estimate: Estimate, precision: str) -> Choice:
    """A mixed mode first needs each layer's own error in 8 bits, to know which layers to widen."""
    widths = estimate.bits.widths
    if widths.mixed:
        noise = simulation.measure(estimate_graph(estimate.graph, estimate.chip).bits).noise
        estimate = estimate_graph(estimate.graph, estimate.chip, widths, noise=noise)
    return Choice(precision, estimate, simulation.measure(estimate.bits))


def choose_precision(
    simulation: Simulation, plain: Estimate, min_snr: float, flops_ratio: float
) -> tuple[Choice, list[PrecisionTrial]]:
    """When none reaches it, the most exact one."""
    best = Choice("int8", plain, simulation.measure(plain.bits))
    noise = best.measurement.noise
    candidates = [
        (name, estimate_graph(plain.graph, plain.chip, widths, noise=noise))
        for name, widths in _candidates(plain, noise, flops_ratio)
    ]
    trials = [_trial(best)]
    for name, estimate in sorted(candidates, key=lambda item: item[1].latency_ms):
        if _snr(best) >= min_snr:
            break
        tried = Choice(name, estimate, simulation.measure(estimate.bits))
        trials.append(_trial(tried))
        best = max(best, tried, key=_snr)
    for trial in trials:
        trial.chosen = trial.precision == best.precision
    return best, trials


def _candidates(plain: Estimate, noise: dict[str, float], flops_ratio: float) -> list[tuple[str, Widths]]:
    chip = plain.chip
    if not chip.has_int16:
        return []
    ladder = [
        (name, resolve_widths(PrecisionOptions(precision=name, flops_ratio=flops_ratio), chip))  # type: ignore[arg-type]
        for name in _LADDER
    ]
    if not chip.has_layer_widths:
        return ladder
    # quan_config names the layers, so here the choice is ours and not a guess at the toolchain's.
    leaders = {group[-1].name: group[0].name for group in plain.groups}
    ranked = [leaders[name] for name in sorted(noise, key=lambda name: -noise[name])]
    counts = sorted({max(1, len(ranked) * share // 100) for share in (3, 10, 25, 50, 75)})
    edges = Widths(output="int16", cpu="int16")
    partly = [
        (f"int8 + {plural(count, 'layer')} in 16 bits", replace(edges, wide_nodes=tuple(ranked[:count])))
        for count in counts
    ]
    return [*partly, ladder[-1]]


def _snr(choice: Choice) -> float:
    snr = choice.measurement.snr_db
    return float("-inf") if snr is None else snr


def _trial(choice: Choice) -> PrecisionTrial:
    return PrecisionTrial(precision=choice.precision, snr_db=choice.measurement.snr_db, fps=choice.estimate.fps)
