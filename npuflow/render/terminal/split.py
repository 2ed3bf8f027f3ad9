"""The stages of a model on several devices."""

from pathlib import Path

from npuflow.basics.text import figure, megabytes, plural, rough
from npuflow.render.screen import Screen
from npuflow.render.terminal.parts import show_gates
from npuflow.report.split import Split


def show_split(screen: Screen, split: Split, folder: Path | None) -> None:
    def time(value: float) -> str:
        return f"~{rough(value)}" if split.estimated else figure(value)

    speed = f" ({time(1000 / split.bottleneck_ms)} FPS)" if split.bottleneck_ms else ""
    mark = "~" * split.estimated
    times = f"{time(split.bottleneck_ms)} ms{speed} against {time(split.single_device_ms)} ms on one device"
    gain = f"{mark}{split.speedup:.2f}x, at {split.link_gbps:g} Gbit/s"
    note = ". Figures marked ~ are the simulator's estimates." * split.estimated
    screen.paragraph(f"{plural(len(split.stages), 'stage')}: ", f"{times}, {gain}{note}", "bold")
    rows = []
    for stage in split.stages:
        ends = f"{stage.layers[0][-22:]} .. {stage.layers[-1][-22:]}"
        memory = mark + megabytes(stage.memory_bytes) if stage.memory_bytes else "-"
        rows.append((ends, str(len(stage.layers)), time(stage.time_ms), time(stage.transfer_ms), memory))
    screen.table(("Stage", "Layers", "Time ms", "Link ms", "Memory"), rows)
    for note in split.notes:
        screen.paragraph("", note)
    show_gates(screen, split.gates)
    if folder and split.stages[0].model:
        screen.paragraph("", f"Wrote to {folder}: {', '.join(str(stage.model) for stage in split.stages)}", indent=2)
