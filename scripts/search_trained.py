#!/usr/bin/env python3
"""What `compile` makes of each trained model with `--calib` alone, and what labels then say of the build."""

import subprocess
import sys
import tempfile
from pathlib import Path

from trained_models import chosen_models, parser

import npuflow
from npuflow.datasets.disk import is_image

_DRAWN = 6


def draw_with_package(build: Path, pictures: Path, out: Path) -> None:
    npuflow.package(build, build.with_name(f"{build.name}-package"), force=True)
    files = sorted(file for file in pictures.rglob("*") if is_image(file.name))
    program = [sys.executable, build.with_name(f"{build.name}-package") / "infer.py"]
    subprocess.run([*program, *files[:: len(files) // _DRAWN][:_DRAWN], "--out", out], check=True, capture_output=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--target", action="append", help="repeat it for several; by default kdp720 and kdp730")
    arguments.add_argument("--auto", action="store_true", default=None)
    arguments.add_argument("--max-drop", type=float)
    arguments.add_argument("--no-calib", action="store_true", help="calibrate on the built-in samples")
    arguments.add_argument("--keep", type=Path, help="a folder for the builds, and for pictures from their packages")
    chosen = arguments.parse_args()
    print("| Model | Chip | Verdict | Agreement | Float | Quantized | FPS | Of the fastest trial | Changed |")
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in chosen_models(chosen, Path(scratch)):
            settings = {"auto": chosen.auto, "max_drop": chosen.max_drop, "backend": "simulator"} | model.settings
            for target in chosen.target or ("kdp720", "kdp730"):
                out = Path(chosen.keep or scratch, f"{name}-{target}")
                calib = None if chosen.no_calib else model.calib
                built = npuflow.compile(model.path, target, out, calib=calib, **settings)
                scored = npuflow.eval(out, model.data).accuracy if model.data and built.status != "failed" else None
                figures = (built.accuracy and built.accuracy.fixed, scored and scored.float, scored and scored.fixed)
                fps = built.performance.fps or 0
                fastest = max((trial.fps or 0 for trial in built.search.trials), default=fps) if built.search else fps
                changed = ", ".join(choice.name for choice in built.search.choices) if built.search else ""
                cells = [name, target, built.verdict.state, *("-" if x is None else f"{x:.1f}" for x in figures)]
                cells += [f"{fps:.0f}", f"{fps / (fastest or 1):.0%}", changed or "nothing"]
                print("|", " | ".join(cells), "|", flush=True)
                if chosen.keep and built.status != "failed":
                    draw_with_package(out, model.calib, out.with_name(f"{out.name}-pictures"))


if __name__ == "__main__":
    main()
