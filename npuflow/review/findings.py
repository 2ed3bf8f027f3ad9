"""Findings that follow from a report's own figures, whoever produced them."""

from collections import defaultdict

from npuflow.report import CpuNode, Finding, NefTensor, Report
from npuflow.review.totals import count_by_op, op_totals, slowest
from npuflow.targets import CHIPS, DEVICE_MODES
from npuflow.text import listing, megabytes, plural

ACCEPTABLE_SNR_DB = 20  # Kneron's own bar
_HOTSPOT_SHARE = 0.1
_ORDER = {"error": 0, "warning": 1, "info": 2}


def review(report: Report) -> Report:
    """Complete a report in place: the chip's limits, totals by operator, and the findings that it lacks."""
    if chip := CHIPS.get(report.target or ""):
        report.memory.limit_bytes = chip.memory_limit
        report.memory.flash_limit_bytes = chip.flash_limit
    for tensor in (tensor for model in report.models for tensor in model.inputs):
        tensor.device_modes = device_modes(tensor)
    report.op_totals = op_totals(report)
    present = {finding.id for finding in report.findings}
    checks = (_cpu_fallback, _firmware, _memory, _flash, _coarse_outputs, _low_snr, _hotspot)
    report.findings += [finding for check in checks for finding in check(report) if finding.id not in present]
    sort_findings(report)
    return report


def sort_findings(report: Report) -> None:
    report.findings.sort(key=lambda finding: _ORDER[finding.severity])


def device_modes(tensor: NefTensor) -> list[str] | None:
    if not tensor.radix:
        return None
    unscaled = all(abs(scale - 1) < 1e-6 for scale in tensor.scale)
    return [mode for mode, (_, _, radix) in DEVICE_MODES.items() if unscaled and set(tensor.radix) == {radix}]


def node_names(nodes: list[CpuNode]) -> list[str]:
    return list(dict.fromkeys(name for node in nodes if (name := node.origin or node.name)))


def _cpu_fallback(report: Report) -> list[Finding]:
    if not report.cpu_nodes or report.source == "simulator":
        return []
    by_cause: dict[tuple[str, str] | None, list[CpuNode]] = defaultdict(list)
    for node in report.cpu_nodes:
        by_cause[(node.violations[0].limit, node.violations[0].fix) if node.violations else None].append(node)
    unexplained = "Give `npuflow report` the model with --model to see why; `--cut auto` moves a CPU tail to the host."
    return [
        Finding(
            id="cpu-fallback",
            severity="warning",
            message=f"The toolchain put {plural(len(nodes), 'node')} on the CPU "
            f"({count_by_op(node.op for node in nodes)})." + (f" The NPU's limit: {cause[0]}." if cause else ""),
            nodes=node_names(nodes),
            fix=cause[1] if cause else unexplained,
        )
        for cause, nodes in by_cause.items()
    ]


def _firmware(report: Report) -> list[Finding]:
    chip = CHIPS.get(report.target or "")
    fatal = {layer.name for layer in report.layers if layer.placement == "unsupported"}
    nodes = [node for node in report.cpu_nodes if node.op and node.name not in fatal]
    if chip is None or not nodes:
        return []
    if chip.firmware_ops is None:
        message = f"Which CPU operators stock {chip.name} firmware has is not known"
    else:
        nodes = [node for node in nodes if _FIRMWARE_NAMES.get(str(node.op), node.op) not in chip.firmware_ops]
        message = f"Stock {chip.name} firmware lacks the CPU {listing(sorted({str(node.op) for node in nodes}), 6)}"
    return [firmware_finding(message, node_names(nodes))] if nodes else []


# The compiler's own names for operators that the firmware has.
_FIRMWARE_NAMES = {"KneronScale": "Mul", "KneronResize": "Resize"}


def firmware_finding(message: str, nodes: list[str]) -> Finding:
    return Finding(
        id="firmware-missing-op",
        severity="warning",
        message=f"{message}, so the device may refuse the NEF.",
        nodes=nodes,
        fix="Keep these nodes off the device, or add them to the firmware.",
    )


def _memory(report: Report) -> list[Finding]:
    memory = report.memory
    if not memory.ddr_bytes or not memory.limit_bytes or memory.ddr_bytes <= memory.limit_bytes:
        return []
    weights = memory.parts.get("weights", 0)
    fix = (
        "Most of it is weights: try --weight-compress, a smaller model, or `npuflow split`."
        if weights > memory.ddr_bytes / 2
        else "Most of it is buffers: try --cut auto or a smaller input."
    )
    needs = f"about {megabytes(memory.ddr_bytes)}" if memory.estimated else megabytes(memory.ddr_bytes)
    message = f"It would not load: {needs} of {megabytes(memory.limit_bytes)}."
    return [Finding(id="memory-over-limit", severity="error", message=message, fix=fix)]


def _flash(report: Report) -> list[Finding]:
    size = report.memory.flash_bytes
    limit = report.memory.flash_limit_bytes
    if not size or not limit or size <= limit:
        return []
    message = f"The NEF is {megabytes(size)} and the flash of {report.target} holds {megabytes(limit)}."
    fix = "Load it over USB, or try --weight-compress."
    return [Finding(id="flash-over-limit", severity="warning", message=message, fix=fix)]


def _coarse_outputs(report: Report) -> list[Finding]:
    """Without the model, all that shows is that channels share a step too large for any score."""
    if report.preparation:
        return []
    findings = []
    for tensor in (tensor for model in report.models for tensor in model.outputs):
        shared = len(set(tensor.radix)) == 1 and len(set(tensor.scale)) == 1 and abs(tensor.radix[0]) < 64
        step = 1 / (tensor.scale[0] * 2.0 ** tensor.radix[0]) if shared and tensor.scale[0] > 0 else 0
        if step >= 1 and len(tensor.shape) > 1 and tensor.shape[1] > 4:
            findings.append(
                Finding(
                    id="range-collapse",
                    severity="warning",
                    message=f"All channels of output {tensor.name or 'without a name'} share a step of "
                    f"{step:.3g}. If it holds scores between 0 and 1, they are lost.",
                    fix="Compile with --cut auto, so that the host decodes in float.",
                )
            )
    return findings


def _low_snr(report: Report) -> list[Finding]:
    quantization = report.quantization
    snr = report.snr_db
    if quantization is None or snr is None or snr >= ACCEPTABLE_SNR_DB:
        return []
    noisy = sorted((layer for layer in report.layers if layer.own_snr_db is not None), key=lambda x: x.own_snr_db or 0)
    names = list(dict.fromkeys(layer.origin or layer.name for layer in noisy[:3]))
    chip = CHIPS.get(report.target or "")
    wider = f", or let --min-snr {ACCEPTABLE_SNR_DB} choose the precision" if chip and chip.has_int16 else ""
    return [
        Finding(
            id="low-snr",
            severity="warning",
            message=f"The worst output has an SNR of {snr:.1f} dB ({quantization.snr_source}); Kneron asks "
            f"for {ACCEPTABLE_SNR_DB}." + (f" The noisiest layers: {', '.join(names)}." if names else ""),
            nodes=names,
            fix=f"Try --range-method mmse or --percentage 1.0{wider}.",
        )
    ]


def _hotspot(report: Report) -> list[Finding]:
    ranked = slowest(report, 5)
    if not ranked:
        return []
    hot = [item for item in ranked if item[2] >= _HOTSPOT_SHARE] or ranked[:1]
    share = sum(item[2] for item in hot)
    top = report.op_totals[0]
    named = ", ".join(f"{name} ({part:.1%})" for name, _, part in hot)
    by_type = f" {top.op} layers together take {top.share:.1%}." if top.op != "other" else ""
    dominant = share > 0.5 and len(report.layers) >= 10 * len(hot) and report.source != "simulator"
    return [
        Finding(
            id="hotspot",
            severity="warning" if dominant else "info",
            message=f"Most time goes to {named}.{by_type}",
            nodes=[name for name, _, _ in hot],
            fix="Look at these layers' shapes and operators first." if dominant else None,
        )
    ]
