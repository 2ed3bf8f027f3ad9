"""Put every ONNX model of a folder through the plain compile, and print a table of how each fared.

    python scripts/sweep_folder.py FOLDER [NAME ...] [--calib PICTURES] [--target CHIP]

FOLDER/models.json may say what each model's owner knows, by the file's stem:

    {"reader": {"tasks": ["text"], "options": {"input_shape": "1x3x48x320"}}}

`tasks` are those that would be right, and `options` are keywords of `npuflow.compile`. The exit code is 1 when a
model was refused or taken for a wrong task.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import npuflow
from npuflow import Report
from npuflow.basics.errors import one_line

OUTCOMES = ("refused", "on the CPU", "wrong task", "task not known", "task not checked", "right")


def outcome_of(report: Report, task: str | None, right_tasks: Collection[str] | None) -> str:
    """The first of OUTCOMES that holds."""
    if report.status == "failed":
        return "refused"
    if report.cpu_nodes:
        return "on the CPU"
    if task is None:
        return "task not known"
    if right_tasks is None:
        return "task not checked"
    return "right" if task in right_tasks else "wrong task"


def try_model(path: Path, target: str, options: dict[str, Any], right_tasks: Collection[str] | None) -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        try:
            report = npuflow.compile(path, target, out, **options)
        except Exception as error:  # a crash is a result too, and must not end the sweep
            return ["refused", "", "", "", f"{type(error).__name__}: {one_line(error, 200)}"]
        description = report.artifacts.get("description")  # it names the task even where nothing was scored
        task = json.loads(Path(out, description).read_bytes())["task"] if description else None
    fps = report.performance.fps
    on_cpu = ", ".join(f"{count} {op}" for op, count in Counter(node.op for node in report.cpu_nodes).items())
    verdict = one_line(report.verdict.summary, 200) if report.verdict else ""
    return [outcome_of(report, task, right_tasks), task or "", f"{fps:.0f}" if fps else "", on_cpu, verdict]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--calib", type=Path, help="pictures for every model whose options name none")
    parser.add_argument("--target", default="kdp720")
    arguments = parser.parse_args()
    notes = arguments.folder / "models.json"
    known = json.loads(notes.read_bytes()) if notes.exists() else {}
    paths = [arguments.folder / f"{name}.onnx" for name in arguments.names] or sorted(arguments.folder.glob("*.onnx"))
    if not paths:
        parser.error(f"{arguments.folder} holds no .onnx file")
    print("| Model | Outcome | Task | FPS | CPU nodes | Verdict | Seconds |\n" + "|---" * 7 + "|")
    counts: Counter[str] = Counter()
    for path in paths:
        about = known.get(path.stem, {})
        options = {"calib": arguments.calib, **about.get("options", {})}
        started = time.monotonic()
        row = try_model(path, arguments.target, options, about.get("tasks"))
        counts[row[0]] += 1
        print("|", " | ".join([path.stem, *row, f"{time.monotonic() - started:.0f}"]), "|", flush=True)
    print("\n" + ", ".join(f"{outcome}: {counts[outcome]}" for outcome in OUTCOMES))
    return int(counts["refused"] + counts["wrong task"] > 0)


if __name__ == "__main__":
    sys.exit(main())
