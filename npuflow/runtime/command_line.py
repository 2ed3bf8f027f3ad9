"""The command line of a package's `infer.py`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any, Iterator

from .draw import picture_name
from .drawn_files import DrawnFiles
from .errors import HostError
from .model import SIMULATED_NOTICE, Model
from .results import result_lines


def _run_pictures(model: Model, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    taken: set[str] = set()
    folder = options.out and DrawnFiles(options.out, options.pictures)
    for path in options.pictures:
        described, pictures = model.infer_and_draw(path, options.threshold, bool(folder))
        stem = picture_name(path, taken)
        files = [folder.write(stem + ending, picture) for ending, picture in pictures.items()]
        yield {"input": str(path), **described, **({"image": files[0]} if files and "image" in described else {})}


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description="Run the packaged model on pictures.")
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--out", type=Path, help="a folder to draw the results into")
    parser.add_argument("--threshold", type=float, help="the lowest score of a detection")
    parser.add_argument("--firmware", help="the firmware folder of Kneron PLUS")
    parser.add_argument("--port", type=int, help="the device's USB port id")
    options = parser.parse_args()
    try:
        with Model(folder, options.firmware, options.port) as model:
            if model.simulated:
                sys.stderr.write(SIMULATED_NOTICE + "\n")
            results = list(_run_pictures(model, options))
    except (HostError, OSError) as error:
        sys.stderr.write(f"Error: {error}\n")
        return getattr(error, "exit_code", 2)
    if options.json:
        lines = [json.dumps({"on": "simulator" if model.simulated else "device", "results": results}, indent=1)]
    else:
        lines = [f"{result['input']}: {line}" for result in results for line in result_lines(result)]
        lines = ["".join(letter if letter.isprintable() else "?" for letter in line) for line in lines]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode(sys.stdout.encoding, "backslashreplace"))
    return 0
