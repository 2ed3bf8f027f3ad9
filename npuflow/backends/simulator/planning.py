"""Choose the precision and look for lost ranges. Both backends start from this."""

from dataclasses import dataclass
from pathlib import Path

from npuflow.backends.base import StagedModel
from npuflow.backends.simulator.estimate import Estimate
from npuflow.backends.simulator.fixed_point.precision import choose_precision, measure_precision
from npuflow.backends.simulator.fixed_point.ranges import percentage_16b
from npuflow.backends.simulator.fixed_point.simulation import Measurement, Simulation, input_radixes
from npuflow.findings.fixed_point import SIMULATION_FAILED, SNR_UNREACHED
from npuflow.ir.graph import Graph
from npuflow.ir.runtime import CannotRunError
from npuflow.options import QuantizeOptions
from npuflow.progress import Progress
from npuflow.report import Finding, Quantization
from npuflow.text import decibels

_SAMPLES_FOR_A_GLANCE = 2  # enough to see a lost range
_SAMPLES_FOR_A_LIKENESS = 16  # enough for a simulated model to compare a device with


@dataclass
class PrecisionPlan:
    estimate: Estimate
    """At the precision that was chosen."""
    quantization: Quantization
    findings: list[Finding]
    measurement: Measurement | None = None
    simulated: Graph | None = None
    """The NPU model with the rounding in it."""


def plan_precision(staged: StagedModel, progress: Progress, *, measure: bool) -> PrecisionPlan:
    """Choose the precision and look for lost ranges. Without `measure`, a few samples are enough."""
    options = staged.request.options
    estimate = staged.estimate
    samples = staged.samples
    plan = PrecisionPlan(
        estimate, Quantization(precision=options.precision, calibration=samples.summary), samples.findings()
    )
    glance = _SAMPLES_FOR_A_LIKENESS if staged.has_task else _SAMPLES_FOR_A_GLANCE
    measure = measure or options.min_snr is not None
    try:
        simulation = Simulation(estimate, samples, options, progress, most=None if measure else glance)
        if measure:
            _measure(plan, simulation, options)
        plan.findings += simulation.range_findings(plan.estimate.bits)
        if measure or staged.has_task:
            plan.simulated = simulation.quantized(plan.estimate.bits)
    except CannotRunError as error:
        plan.findings.append(SIMULATION_FAILED.finding(cause=error))
    widths = plan.estimate.bits.widths
    quantization = plan.quantization
    quantization.approximate = measure and widths.mixed
    quantization.inputs = input_radixes(estimate.graph, samples, plan.estimate.bits)
    quantization.settings = options.values(QuantizeOptions) | {
        f"{part}_width": mode for part, mode in widths.modes.items()
    }
    quantization.settings |= {
        "percentage_16b": percentage_16b(options),
        "wide_nodes": list(widths.wide_nodes),
    }
    snr = plan.measurement.snr_db if plan.measurement else None
    if options.min_snr is not None and snr is not None and snr < options.min_snr:
        plan.findings.append(SNR_UNREACHED.finding(chip=estimate.chip.name, wanted=options.min_snr, snr=decibels(snr)))
    return plan


def _measure(plan: PrecisionPlan, simulation: Simulation, options: QuantizeOptions) -> None:
    quantization = plan.quantization
    estimate = plan.estimate
    if options.min_snr is None:
        choice = measure_precision(simulation, estimate, str(quantization.precision))
    else:
        choice, quantization.trials = choose_precision(
            simulation, estimate, options.min_snr, estimate.bits.widths.flops_ratio
        )
    plan.estimate = choice.estimate
    plan.measurement = choice.measurement
    quantization.precision = choice.precision
    quantization.outputs = choice.measurement.outputs
    quantization.snr_source = "simulator"


def write_simulated(plan: PrecisionPlan, folder: Path, name: str) -> dict[str, str]:
    """Write the fixed-point ONNX, if there is one, and return it as an artifact."""
    if plan.simulated is None:
        return {}
    file = f"{name}.simulated.onnx"
    (folder / file).write_bytes(plan.simulated.to_model().SerializeToString())
    return {"simulated": file}
