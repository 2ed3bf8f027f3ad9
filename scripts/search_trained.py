#!/usr/bin/env python3
"""What `compile` makes of each trained model with `--calib` alone, and what labels then say of the build."""

import tempfile
from pathlib import Path

from reference import parser
from trained_models import trained_models

import npuflow


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("models", nargs="*", help="by default all")
    arguments.add_argument("--target", default="kdp720")
    arguments.add_argument("--auto", action="store_true", default=None)
    arguments.add_argument("--max-drop", type=float)
    arguments.add_argument("--no-calib", action="store_true", help="calibrate on the built-in samples")
    chosen = arguments.parse_args()
    print("| Model | Chip | Verdict | Agreement | Float | Quantized | FPS | Of the fastest trial | Changed |")
    with tempfile.TemporaryDirectory() as scratch:
        models = trained_models(chosen.shared, Path(scratch))
        for name in chosen.models or models:
            model, out = models[name], Path(scratch, name)
            settings = {"auto": chosen.auto, "max_drop": chosen.max_drop, "backend": "simulator"} | model.settings
            built = npuflow.compile(
                model.path, chosen.target, out, calib=None if chosen.no_calib else model.calib, **settings
            )
            scored = npuflow.eval(out, model.data).accuracy if model.data and built.status != "failed" else None
            figures = (built.accuracy and built.accuracy.fixed, scored and scored.float, scored and scored.fixed)
            fps = built.performance.fps or 0
            fastest = max((trial.fps or 0 for trial in built.search.trials), default=fps) if built.search else fps
            changed = ", ".join(choice.name for choice in built.search.choices) if built.search else "nothing"
            cells = [name, built.target, built.verdict.state, *("-" if x is None else f"{x:.1f}" for x in figures)]
            print("|", " | ".join([*cells, f"{fps:.0f}", f"{fps / (fastest or 1):.0%}", changed]), "|", flush=True)


if __name__ == "__main__":
    main()
