"""A NEF's models and tensors."""

from npuflow.basics.text import dimensions, megabytes, megabytes_beside
from npuflow.render.screen import Screen
from npuflow.render.terminal.parts import show_row
from npuflow.report import NefTensor, Report


def show_nef(screen: Screen, report: Report, verbose: bool) -> None:
    nef = report.nef
    memory = report.memory
    assert nef
    size, limit = megabytes_beside(nef.size_bytes, memory.flash_limit_bytes or 0)
    show_row(screen, "Flash", f"{size} of {limit}" if memory.flash_limit_bytes else f"{size}; the limit is not known")
    show_row(screen, "File", f"CRC {nef.file_crc:08x} holds; encryption: {nef.encryption}; format {nef.format_version}")
    toolchain = nef.toolchain_version or "toolchain unknown"
    show_row(screen, "Made by", f"compiler {nef.compiler_version or 'unknown'}; {toolchain}")
    for model in report.models:
        screen.gap()
        sizes = f"; {megabytes(sum(model.memory.values()))}" if model.memory else ""
        name = f" {model.name}" if model.name else ""
        screen.paragraph(f"Model {model.id}", f"{name} version {model.version}{sizes}", "bold", indent=2)
        rows = [_tensor("in", tensor) for tensor in model.inputs] + [_tensor("out", tensor) for tensor in model.outputs]
        if rows:
            screen.table(("Tensor", "Shape", "Layout", "Radix", "Scale"), rows if verbose else rows[:16], left=3)
        for tensor in model.inputs:
            modes = " or ".join(tensor.device_modes or ()) or "none; prepare frames on the host"
            screen.paragraph("  ", f"Device normalization for {tensor.name or 'the input'}: {modes}")


def _tensor(side: str, tensor: NefTensor) -> tuple[str, ...]:
    def span(values: list[int] | list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values)))) if values else "-"

    name = f"{side} {tensor.name or ''}"
    return name, dimensions(tensor.shape), tensor.layout or "-", span(tensor.radix), span(tensor.scale)
