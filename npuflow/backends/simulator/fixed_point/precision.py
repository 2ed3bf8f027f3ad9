"""Pick the fastest precision that reaches a wanted SNR."""

from dataclasses import dataclass, replace

from npuflow.backends.simulator.estimate import Estimate, estimate_graph
from npuflow.backends.simulator.fixed_point.sensitivity import Effort, output_error, widening_steps
from npuflow.backends.simulator.fixed_point.simulation import Measurement, Simulation
from npuflow.basics.text import plural
from npuflow.chips.widths import Widths, resolve_widths
from npuflow.options import PrecisionOptions
from npuflow.report import PrecisionTrial

_LADDER = ("mix-light", "mix-balance", "int16")
_RANKING = Effort(samples=2, measurements=40)


@dataclass
class Choice:
    precision: str
    estimate: Estimate
    measurement: Measurement


def with_measured_widths(simulation: Simulation, estimate: Estimate) -> Estimate:
    """A mode that picks layers by their sensitivity first needs each layer's effect in 8 bits."""
    widths = estimate.bits.widths
    modes = widths.modes.values()
    if "mix-balance" in modes or ("mixbw" in modes and estimate.chip.honours_mixbw):
        effects = _effects_on_outputs(simulation, estimate_graph(estimate.graph, estimate.chip))
        estimate = estimate_graph(estimate.graph, estimate.chip, widths, effects=effects)
    return estimate


def measure_precision(simulation: Simulation, estimate: Estimate, precision: str) -> Choice:
    estimate = with_measured_widths(simulation, estimate)
    return Choice(precision, estimate, simulation.measure(estimate.bits))


def _effects_on_outputs(simulation: Simulation, narrow: Estimate) -> dict[str, float]:
    return simulation.effects(narrow, output_error, _RANKING)


def choose_precision(
    simulation: Simulation, plain: Estimate, min_snr: float, flops_ratio: float
) -> tuple[Choice, list[PrecisionTrial]]:
    """When none reaches it, the most exact one."""
    best = Choice("int8", plain, simulation.measure(plain.bits))
    if _snr(best) >= min_snr or not plain.chip.has_int16:
        return best, [_trial(best).model_copy(update={"chosen": True})]
    effects = _effects_on_outputs(simulation, plain)
    candidates = [
        (name, estimate_graph(plain.graph, plain.chip, widths, effects=effects))
        for name, widths in _candidates(plain, effects, flops_ratio)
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


def _candidates(plain: Estimate, effects: dict[str, float], flops_ratio: float) -> list[tuple[str, Widths]]:
    chip = plain.chip
    ladder = [
        (name, resolve_widths(PrecisionOptions(precision=name, flops_ratio=flops_ratio), chip))  # type: ignore[arg-type]
        for name in _LADDER
    ]
    if not chip.has_layer_widths:
        return ladder
    # quan_config names the layers, so here the choice is ours and not a guess at the toolchain's.
    edges = Widths(output="int16", cpu="int16")
    partly = [
        (f"int8 + {plural(len(names), 'layer')} in 16 bits", replace(edges, wide_nodes=names))
        for names in widening_steps(plain, effects)
    ]
    return [*partly, ladder[-1]]


def _snr(choice: Choice) -> float:
    snr = choice.measurement.snr_db
    return float("-inf") if snr is None else snr


def _trial(choice: Choice) -> PrecisionTrial:
    return PrecisionTrial(precision=choice.precision, snr_db=choice.measurement.snr_db, fps=choice.estimate.fps)
