"""The simulator backend, and the part of it that the toolchain backend uses too."""

from dataclasses import dataclass
from pathlib import Path

from npuflow.calibration.samples import Samples
from npuflow.graph.runtime import CannotRunError
from npuflow.options import QuantizeOptions
from npuflow.pipeline.assessing import assess, cut_advice
from npuflow.pipeline.preparing import Prepared
from npuflow.pipeline.request import ModelRequest
from npuflow.progress import Progress
from npuflow.report import Finding, InputQuantization, Quantization, Report, Stage
from npuflow.simulator.estimate import Estimate
from npuflow.simulator.fixed_point.choosing import choose_precision, measure_precision
from npuflow.simulator.fixed_point.ranges import percentage_16b
from npuflow.simulator.fixed_point.simulation import Measurement, Simulation, input_radixes
from npuflow.targets import DEVICE_MODES

_SAMPLES_FOR_A_GLANCE = 2


@dataclass
class Staged:
    """A model that is ready for either backend."""

    request: ModelRequest
    prepared: Prepared
    found: Estimate
    samples: Samples
    artifacts: dict[str, str]


@dataclass
class Study:
    found: Estimate
    """At the precision that was chosen."""
    quantization: Quantization
    findings: list[Finding]
    measurement: Measurement | None = None


def study(staged: Staged, progress: Progress, *, measure: bool) -> Study:
    """Choose the precision and look for lost ranges. Without `measure`, a few samples are enough."""
    options = staged.request.options
    found = staged.found
    samples = staged.samples
    result = Study(found, Quantization(precision=options.precision, calibration=samples.summary), samples.findings())
    measure = measure or options.min_snr is not None
    try:
        simulation = Simulation(found, samples, options, progress, most=None if measure else _SAMPLES_FOR_A_GLANCE)
        if measure:
            _measure(result, simulation, options)
        result.findings += simulation.collapse(
            result.found.bits, cut_advice(staged.request.source.label, found.chip.name)
        )
    except CannotRunError as error:
        message = f"The fixed-point simulation could not run, so ranges and SNR are unchecked: {error}"
        result.findings.append(Finding(id="not-verified", severity="warning", message=message))
    widths = result.found.bits.widths
    quantization = result.quantization
    quantization.approximate = measure and widths.mixed
    quantization.inputs = input_radixes(found.graph, samples, result.found.bits)
    quantization.settings = options.values(QuantizeOptions) | {
        f"{part}_width": mode for part, mode in widths.modes.items()
    }
    quantization.settings |= {
        "percentage_16b": percentage_16b(options),
        "wide_nodes": list(widths.wide_nodes),
    }
    if options.min_snr is not None and result.measurement and (snr := result.measurement.snr_db) is not None:
        result.findings += _unreached(snr, options.min_snr, found.chip.name)
    return result


def _measure(result: Study, simulation: Simulation, options: QuantizeOptions) -> None:
    quantization = result.quantization
    found = result.found
    if options.min_snr is None:
        choice = measure_precision(simulation, found, str(quantization.precision))
    else:
        choice, quantization.trials = choose_precision(
            simulation, found, options.min_snr, found.bits.widths.flops_ratio
        )
    result.found = choice.found
    result.measurement = choice.measurement
    quantization.precision = choice.precision
    quantization.outputs = choice.measurement.outputs
    quantization.snr_source = "simulator"
    assert quantization.calibration
    quantization.calibration.held_out = len(simulation.held_out)


def _unreached(snr: float, wanted: float, target: str) -> list[Finding]:
    if snr >= wanted:
        return []
    message = f"No precision of {target} reaches {wanted:g} dB in the simulator; the best gives {snr:.1f} dB."
    return [Finding(id="snr-unreached", severity="error", message=message, fix="Try --percentage 1.0 or --cut auto.")]


def input_findings(quantization: Quantization, inputs: list[InputQuantization]) -> list[Finding]:
    """Whether the device's own image preparation can feed the model."""
    calibration = quantization.calibration
    if calibration is None or "norm" not in calibration.preprocessing:
        return []
    if calibration.device_mode is None:
        message = "No mode of the device gives this preprocessing, so the host would have to prepare every frame."
        return [Finding(id="no-device-mode", severity="warning", message=message, fix="Add --embed-norm.")]
    fed = DEVICE_MODES[calibration.device_mode][2]
    fix = "Calibrate with images that reach from black to white."
    if quantization.settings.get("input_width") == "int16":
        fix = "Add --input-width int8, or prepare frames on the host."
    elif calibration.preprocessing["arrays_taken_as_given"]:
        fix = "Arrays are not scaled: save them as the device would feed them, and name that mode with --norm."
    return [
        Finding(
            id="input-radix",
            severity="warning",
            message=f"Input {item.name} has radix {item.radix}"
            + (f" and scale {item.scale:g}" if item.scale != 1 else "")
            + f", and the device's {calibration.device_mode} mode feeds radix {fed}.",
            fix=fix,
        )
        for item in inputs
        if item.name in calibration.preprocessing["image_inputs"] and (item.radix != fed or item.scale != 1)
    ]


def simulate(staged: Staged, folder: Path, progress: Progress) -> Report:
    model = staged.request
    result = study(staged, progress, measure=True) if staged.found.compiles else None
    report = assess(model.source, staged.prepared, result.found if result else staged.found)
    report.name = model.name
    report.artifacts = dict(staged.artifacts)
    if result is None:
        return report
    report.status = "simulated"
    report.quantization = result.quantization
    report.findings += [*result.findings, *input_findings(result.quantization, result.quantization.inputs)]
    if measurement := result.measurement:
        report.stages.append(Stage(name="quantize", phase="quantize", status="ok"))
        for layer in report.layers:
            if error := measurement.layers.get(layer.name):
                layer.snr_db = error.snr_db
                layer.own_snr_db = error.own_snr_db
                layer.cosine = error.cosine
                layer.clipped = error.clipped
        report.artifacts["simulated"] = f"{model.name}.simulated.onnx"
        (folder / report.artifacts["simulated"]).write_bytes(measurement.graph.to_model().SerializeToString())
    return report
