"""Finds the fewest nodes of a model on which the toolchain still fails in the same way.

Like the worker, this file is copied into the image, imports nothing of npuflow, and keeps to Python 3.7.
"""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import subprocess
import sys
from typing import Any, Callable, Sequence

import numpy
import onnx

# Each node that a failure needs costs one more bisection. Past this many, those in between are simply kept.
MOST_BISECTIONS = 8
_SAMPLES = 2
# The worker's action that goes as far as each stage.
_ACTIONS = {"optimize": "evaluate", "evaluate": "evaluate", "quantize": "quantize"}
_TELLING_LINE = re.compile(r"Failure for model|Unimplemented|\w(Error|Exception)\b|\[error\]|Assertion", re.IGNORECASE)
_PARTICULARS = re.compile(r"node \[.*?\]|'.*?'|\S*[/\\]\S*[/\\]\S*|0x\w+|\S*\d\S*")


def part_of(model: Any, chosen: Sequence[int]) -> Any:
    """The chosen nodes as a model. What they read from the others becomes an input."""
    graph = model.graph
    nodes = [graph.node[index] for index in chosen]
    declared = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    made = dict.fromkeys(name for node in nodes for name in node.output if name)
    read = dict.fromkeys(name for node in nodes for name in _reads(node) if name in declared or name in weights)
    ends = [name for name in made if name not in read or any(value.name == name for value in graph.output)]
    part = onnx.helper.make_graph(
        nodes,
        "part",
        [declared[name] for name in read if name not in made and name not in weights],
        [declared[name] for name in ends if name in declared],
        [weights[name] for name in read if name in weights],
        value_info=[declared[name] for name in made if name in declared and name not in ends],
    )
    result = onnx.helper.make_model(part, ir_version=model.ir_version, opset_imports=list(model.opset_import))
    result.metadata_props.extend(model.metadata_props)
    return result


def _reads(node: Any) -> list[str]:
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in _reads(child)]
    return [*node.input, *inner]


def smallest_failing(count: int, fails: Callable[[list[int]], bool]) -> list[int]:
    """The whole fails. Each bisection finds one node that is needed, and the result is always a set that failed."""
    needed: list[int] = []
    others = list(range(count))
    for _ in range(MOST_BISECTIONS):
        if not others or (needed and fails(sorted(needed))):
            return sorted(needed)
        low = 1
        high = len(others)
        while low < high:
            middle = (low + high) // 2
            if fails(sorted(needed + others[:middle])):
                high = middle
            else:
                low = middle + 1
        needed.append(others[high - 1])
        # The nearest nodes go first from here on, so that the parts that are tried stay connected.
        others = sorted(others[: high - 1], reverse=True)
    return sorted(needed + others)


class Trials:
    """Builds parts, each in a process and a folder of its own."""

    def __init__(self, job: dict[str, Any], home: str) -> None:
        self._job = job
        self._home = home
        self._folder = os.path.join(home, "work", "trial")
        self.action = "build"
        self.count = 0
        self.log = ""

    def failure_of(self, model: Any) -> list[str] | None:
        """What tells this failure from another, free of node names. None when there is none."""
        self.count += 1
        print(f"\n[npuflow] reduce started: trial{self.count}", flush=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        for name in ("models", "samples", "out", "work"):
            os.makedirs(os.path.join(self._folder, name))
        entry = dict(self._job["models"][0], onnx="models/model0.onnx", calibration="samples", samples=_SAMPLES)
        entry.update(inputs=self._write_samples(model), outputs=[value.name for value in model.graph.output])
        onnx.save(model, os.path.join(self._folder, str(entry["onnx"])))
        with open(os.path.join(self._folder, "job.json"), "w", encoding="utf-8") as file:
            json.dump(dict(self._job, models=[entry]), file)
        worker = shutil.copy(os.path.join(self._home, "worker.py"), self._folder)
        with open(os.path.join(self._folder, "log"), "w+b") as log:
            try:
                command = [sys.executable, "-u", worker, self.action]
                code = subprocess.call(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=os.path.join(self._folder, "work"),
                    timeout=self._job["trial_timeout"],
                )
            except subprocess.TimeoutExpired:
                code = None
            log.seek(0)
            self.log = log.read().decode(errors="replace")
        return None if code == 0 else self._signature(code, {node.name for node in model.graph.node})

    def _write_samples(self, model: Any) -> list[str]:
        """Random values for each input, whose names are returned."""
        random = numpy.random.RandomState(0)
        for position, value in enumerate(model.graph.input):
            shape = [axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim]
            for index in range(_SAMPLES):
                path = os.path.join(self._folder, "samples", f"{index:06d}_{position}.npy")
                numpy.save(path, random.uniform(-1, 1, shape).astype("float32"))
        return [value.name for value in model.graph.input]

    def _signature(self, code: int | None, names: set[str]) -> list[str]:
        stage = ["start", *re.findall(r"\[npuflow\] (\w+) started", self.log)][-1]
        signature = [stage, "no end" if code is None else f"exit {code if code > 0 else 128 - code}"]
        signature += re.findall(r"Err: ?-?\d+", self.log)[:1] + re.findall(r'when running "(.*?)"', self.log)[:1]
        for line in [line for line in self.log.splitlines() if _TELLING_LINE.search(line)][:1]:
            words = re.split(r"[\s,()]+", _PARTICULARS.sub("", line))
            signature.append(" ".join(word for word in words if word.strip('[]:."') not in names))
        for path in sorted(glob.glob(os.path.join(glob.escape(self._folder), "**", "backtrace.log"), recursive=True))[
            :1
        ]:
            with open(path, encoding="utf-8", errors="replace") as file:
                signature += re.findall(r"\w+Node(?=\W)", file.read())[:1]
        return signature


def reduce(job: dict[str, Any], home: str) -> None:
    model, disguised = (onnx.load(os.path.join(home, entry["onnx"])) for entry in job["models"])
    out = os.path.join(home, "out")
    trials = Trials(job, home)
    failure = trials.failure_of(model)
    result: dict[str, Any] = {"failure": failure}
    log = trials.log
    if failure and failure[0] != "start":
        trials.action = _ACTIONS.get(failure[0], "build")  # no trial goes on after the stage that fails
        kept = smallest_failing(
            len(model.graph.node), lambda chosen: trials.failure_of(part_of(model, chosen)) == failure
        )
        small = part_of(disguised, kept)
        result.update(nodes=kept, reproduces=trials.failure_of(small) == failure)
        log = trials.log if result["reproduces"] else log
        onnx.save(small, os.path.join(out, "reduced.onnx"))
    with open(os.path.join(out, "failure.log"), "w", encoding="utf-8") as file:
        file.write(log)
    with open(os.path.join(out, "reduction.json"), "w", encoding="utf-8") as file:
        json.dump(dict(result, evaluations=trials.count), file)
