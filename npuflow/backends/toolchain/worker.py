"""Runs one job folder with Kneron's toolchain: `python worker.py`, beside its job.json.

This file is copied into the image, so it imports nothing of npuflow and keeps to Python 3.7. The first
process only supervises: the work runs in children, which it can time out and whose crashes it survives.
"""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import inspect
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, Callable

HOME = os.path.dirname(os.path.abspath(__file__))
OUT = os.path.join(HOME, "out")
WORK = os.path.join(HOME, "work")
RESULT = os.path.join(OUT, "result.json")
SECRET_VARIABLE = "NPUFLOW_JOB_SECRET"
TIMED_OUT = 124
SIMULATORS = ("float", "bie", "nef")

# Keywords that older releases know by another name.
OLD_NAMES = {"compiler_tiling": ("fm_cut", "hardware_cut_opt")}
# Without these the result would not be what was asked for, so a release that lacks one is refused.
ESSENTIAL = ("datapath_bitwidth_mode", "weight_bitwidth_mode", "quan_config", "input_fmt", "weight_compress")
EVIDENCE = ("backtrace.log", "*.log", "model_fx_report.*")
EVIDENCE_BYTES = 50_000_000


class Refused(Exception):
    """A failure that needs no traceback."""


def load_json(path: str) -> Any:
    with open(path, encoding="utf-8") as file:
        return json.load(file)


class Record:
    """result.json, rewritten after every change so that it outlives a crash."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = load_json(RESULT) if os.path.exists(RESULT) else {}
        for key in ("stages", "dropped"):
            self.data.setdefault(key, [])

    def save(self) -> None:
        with open(RESULT + ".tmp", "w", encoding="utf-8") as file:
            json.dump(self.data, file)
        os.replace(RESULT + ".tmp", RESULT)

    @contextlib.contextmanager
    def stage(self, name: str, model: int | None = None) -> Iterator[str]:
        """Yields a folder of the stage's own, because later steps clear the folders that they are given."""
        entry: dict[str, Any] = {"name": name, "model": model, "status": "incomplete"}
        self.data["stages"].append(entry)
        self.save()
        mark(name, "started", model)
        folder = os.path.join(WORK, name + ("" if model is None else str(model)))
        os.makedirs(folder, exist_ok=True)
        try:
            yield folder
        except BaseException as error:  # the toolchain calls sys.exit too
            if not isinstance(error, Refused):
                traceback.print_exc()
            kind = "" if isinstance(error, Refused) else type(error).__name__ + ": "
            entry.update(status="failed", message=(kind + " ".join(str(error).split()))[:500])
            self.save()
            mark(name, "failed", model, entry["message"])
            sys.exit(1)
        entry["status"] = "ok"
        self.save()
        mark(name, "done", model)

    def call(
        self,
        function: Callable[..., Any],
        arguments: list[Any],
        keywords: dict[str, Any],
        strict: bool = True,
    ) -> Any:
        """Call with the keywords under the names that the installed release has for them."""
        try:
            known = inspect.signature(function).parameters
        except (TypeError, ValueError):
            return function(*arguments, **keywords)
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in known.values())
        adapted = {}
        for key, value in keywords.items():
            name = next((name for name in (key, *OLD_NAMES.get(key, ())) if name in known), key if takes_any else None)
            if name:
                adapted[name] = True if name == "hardware_cut_opt" else value
            elif strict and key in ESSENTIAL:
                raise Refused(f"This toolchain release has no {key}. Use a newer image, or leave that setting out.")
            elif strict and key not in self.data["dropped"]:
                self.data["dropped"].append(key)
        return function(*arguments, **adapted)


def mark(stage: str, state: str, model: int | None, message: str = "") -> None:
    sys.stderr.flush()
    about = "" if model is None else f" model={model}"
    print(f"\n[npuflow] {stage} {state}{about}" + (f": {message}" if message else ""), flush=True)


def keep(folder: str, patterns: tuple[str, ...], *place: str) -> None:
    for pattern in patterns:
        for path in glob.glob(os.path.join(glob.escape(folder), pattern)):
            keep_file(path, *place, os.path.relpath(path, folder))


def keep_file(path: str, *place: str) -> str:
    target = os.path.join(OUT, *place)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copyfile(path, target)
    return target


def require_file(path: object, what: str, since: float) -> str:
    if not path or not os.path.isfile(str(path)) or not os.path.getsize(str(path)):
        raise Refused(f"The toolchain returned without writing a {what}.")
    if os.path.getmtime(str(path)) < since - 2:
        raise Refused(f"The toolchain returned a {what} that is older than this step.")
    return str(path)


def load_sample(model: dict[str, Any], index: int, position: int) -> Any:
    """An input that has terms may come as the bytes of its pixels."""
    import numpy

    sample = numpy.load(os.path.join(HOME, model["calibration"], f"{index:06d}_{position}.npy"))
    terms = os.path.join(HOME, model["calibration"], f"terms_{position}.npy")
    if sample.dtype != numpy.uint8 or not os.path.exists(terms):
        return sample
    divisor, offset, mean, std = numpy.load(terms)
    return (sample / divisor + offset - mean) / std


def load_samples(model: dict[str, Any], position: int, count: int) -> list[Any]:
    return [load_sample(model, index, position) for index in range(count)]


def optimize(model: dict[str, Any], folder: str, record: Record) -> str:
    import onnx

    source = os.path.join(HOME, model["onnx"])
    proto = onnx.load(source)
    if proto.ir_version > onnx.IR_VERSION:  # the older environment; IR 8 adds nothing that a prepared model uses
        proto.ir_version = onnx.IR_VERSION
    try:
        import kneronnxopt

        run = kneronnxopt.optimize
    except ImportError:
        import ktc

        run = ktc.onnx_optimizer.onnx2onnx_flow
    optimized = os.path.join(folder, os.path.basename(source))
    onnx.save(run(proto), optimized)
    try:
        moved = compare_models(source, optimized, model)
    except Exception as error:  # the optimizer may add operators that onnxruntime lacks
        record.data["optimize_not_verified"] = " ".join(str(error).split())[:200]
        return optimized
    if moved:
        raise Refused(f"Kneron's optimizer changed the model's results: {moved}.")
    return optimized


def compare_models(before: str, after: str, model: dict[str, Any]) -> str | None:
    import numpy
    import onnxruntime

    sample = [load_samples(model, position, 1)[0] for position in range(len(model["inputs"]))]
    results = []
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # slower than one run
    for path in (before, after):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [value.name for value in session.get_inputs()]
        values = dict(zip(model["inputs"] if set(names) == set(model["inputs"]) else names, sample))
        results.append([numpy.nan_to_num(output.astype(float)).ravel() for output in session.run(None, values)])
    for name, old in zip(model["outputs"], results[0]):  # it may reorder or rename outputs
        errors = [numpy.linalg.norm(new - old) for new in results[1] if new.size == old.size]
        if not errors or min(errors) > 1e-3 * numpy.linalg.norm(old) + 1e-6:
            return f"output {name} differs"
    return None


def configure(job: dict[str, Any], model: dict[str, Any], record: Record, **source: str) -> Any:
    import ktc

    arguments = [model["id"], model["version"], job["platform"]]
    return record.call(ktc.ModelConfig, arguments, dict(model["config"], **source))


def evaluate(job: dict[str, Any], index: int, record: Record) -> tuple[str, Any]:
    """Returns the optimized model's path, and its ModelConfig."""
    model = job["models"][index]
    place = f"model{index}"
    with record.stage("optimize", index) as folder:
        optimized = optimize(model, folder, record)
    with record.stage("evaluate", index) as folder:
        config = configure(job, model, record, onnx_path=optimized)
        text = str(record.call(config.evaluate, [], dict(model["evaluate"], output_dir=folder), strict=False))
        print("Npu performance evaluation result:\n" + text)
        with open(os.path.join(folder, "evaluation.txt"), "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
        keep(folder, ("model_fx_report.*", "evaluation.txt"), place, "evaluate")
        require_fps(config, folder, job["platform"], text)
    return optimized, config


def quantize(job: dict[str, Any], index: int, record: Record) -> Any:
    model = job["models"][index]
    place = f"model{index}"
    optimized, config = evaluate(job, index, record)
    with record.stage("quantize", index) as folder:
        import onnx

        graph = onnx.load(optimized).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [value.name for value in graph.input if value.name not in weights]
        names = model["inputs"] if set(names) == set(model["inputs"]) else names
        samples = {name: load_samples(model, position, model["samples"]) for position, name in enumerate(names)}
        started = time.time()
        bie = record.call(config.analysis, [samples], dict(model["analysis"], output_dir=folder))
        keep(folder, ("model_fx_report.*",), place, "quantize")
        keep_file(require_file(bie, "BIE", started), place, f"{place}.kdp{job['platform']}.scaled.bie")
        print(f"Fixed-point analysis done. Saved bie model to '{bie}'")
    return config


def require_fps(config: Any, folder: str, platform: str, text: str) -> None:
    """`evaluate` returns normally after the compiler crashed, so only its report shows that it worked."""
    path = os.path.join(folder, "model_fx_report.json")
    if os.path.exists(path):
        with contextlib.suppress(ValueError, TypeError):
            if float(load_json(path).get(f"kdp{platform}/ip_eval/fps")) > 0:
                return
    else:  # releases before 0.25 write no JSON report
        other_wording = "output_dir" not in inspect.signature(config.evaluate).parameters and "fps" in text.lower()
        if other_wording or re.search(r"ip_eval/fps: *[0.]*[1-9]", text):
            return
    raise Refused("The evaluation left no report with an FPS, which is what happens when the compiler crashes.")


def build(job: dict[str, Any]) -> None:
    record = Record()
    configs = []
    secret = json.loads(sys.stdin.read() or "{}")
    for index, model in enumerate(job["models"]):
        configs.append(None if model["bie"] else quantize(job, index, record))
    with record.stage("compile") as folder:
        import ktc

        for index, model in enumerate(job["models"]):
            if model["bie"]:
                configs[index] = configure(job, model, record, bie_path=os.path.join(HOME, model["bie"]))
        name = f"models_{job['platform']}.nef"
        started = time.time()
        nefs = [os.path.join(HOME, path) for path in job["combine"]]
        if configs:
            keywords = dict(job["compile"], output_dir=folder, **encryption_keywords(job, secret))
            nef = record.call(ktc.encrypt_compile if job["encrypt"] else ktc.compile, [configs], keywords)
            keep(folder, ("fw_info.txt", "batch_compile.log", "*ioinfo.json", "*/ioinfo.json"), "compile")
            nefs.insert(0, require_file(nef, "NEF", started))
        if len(nefs) > 1:
            combined = os.path.join(WORK, "combined")
            os.makedirs(combined)
            nefs = [os.path.join(str(ktc.combine_nef(nefs, output_path=combined)), name)]
        keep_file(require_file(nefs[0], "NEF", 0), name)


def encryption_keywords(job: dict[str, Any], secret: dict[str, str]) -> dict[str, Any]:
    if job["encrypt"] == 2:
        return {"mode": 2, "encryption_efuse_key": secret["key"]}
    if job["encrypt"] == 1:
        with open(os.path.join(WORK, "key"), "wb") as file:
            file.write(bytes.fromhex(secret["material"]))
        return {"mode": 1, "key": secret["key"], "key_file": file.name}
    return {}


def simulate(job: dict[str, Any], index: int, simulator: str) -> None:
    import ktc
    import numpy

    model = job["models"][index]
    place = f"model{index}"
    record = Record()
    optimized = os.path.join(WORK, f"optimize{index}", os.path.basename(model["onnx"]))
    keywords: dict[str, Any] = {"input_names": model["inputs"], "reordering": model["outputs"]}
    keywords["platform"] = int(job["platform"])  # it picks the model reader, for an ONNX file too
    if simulator == "float":
        keywords["onnx_file"] = optimized if os.path.exists(optimized) else os.path.join(HOME, model["onnx"])
    else:
        made = os.path.join(OUT, place, f"{place}.kdp{job['platform']}.scaled.bie")
        bie = os.path.join(HOME, model["bie"]) if model["bie"] else made
        original = bie if simulator == "bie" else os.path.join(OUT, f"models_{job['platform']}.nef")
        folder = os.path.join(WORK, f"{simulator}{index}")  # the simulator unpacks beside its file
        os.makedirs(folder)
        keywords[simulator + "_file"] = shutil.copy(original, folder)
    if simulator == "nef":
        keywords["model_id"] = model["id"]
    inputs = [load_samples(model, position, model["verify"]) for position in range(len(model["inputs"]))]
    arrays: dict[str, Any] = {}
    for sample, values in enumerate(zip(*inputs)):
        for order, output in enumerate(record.call(ktc.kneron_inference, [list(values)], keywords, strict=False)):
            arrays[f"{sample}_{order}"] = numpy.asarray(output, numpy.float32)
    os.makedirs(os.path.join(OUT, place), exist_ok=True)
    numpy.savez(os.path.join(OUT, place, simulator + ".npz"), **arrays)


def infer(job: dict[str, Any]) -> None:
    """One file for each sample, which appears only when it is whole."""
    import ktc
    import numpy

    model = job["models"][0]
    record = Record()
    keywords = {
        "bie_file": shutil.copy(os.path.join(HOME, model["bie"]), WORK),
        "input_names": model["inputs"],
        "reordering": model["outputs"],
        "platform": int(job["platform"]),
    }
    for index in range(model["samples"]):
        print(f"\n[npuflow] score {index}/{model['samples']}", flush=True)
        values = [load_sample(model, index, position) for position in range(len(model["inputs"]))]
        outputs = record.call(ktc.kneron_inference, [values], keywords, strict=False)
        numpy.savez(os.path.join(WORK, "outputs.npz"), *(numpy.asarray(output, numpy.float32) for output in outputs))
        os.replace(os.path.join(WORK, "outputs.npz"), os.path.join(OUT, f"{index:06d}.npz"))


def run_child(arguments: list[str], secret: str, deadline: float) -> int:
    """The child's exit code as a shell would give it. Whatever it started ends with it."""
    command = [sys.executable, "-u", os.path.abspath(__file__), *arguments]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    parent = os.getppid()
    try:
        assert child.stdin
        with contextlib.suppress(OSError), child.stdin as pipe:
            pipe.write(secret.encode())
        while time.time() < deadline and os.getppid() == parent:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = child.wait(0.2)
                return code if code >= 0 else 128 - code
        return TIMED_OUT
    finally:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def gather_evidence(since: float) -> None:
    room = EVIDENCE_BYTES
    for label, root in (("work", WORK), ("tmp", "/workspace/.tmp")):
        for pattern in EVIDENCE:
            for path in glob.glob(os.path.join(glob.escape(root), "**", pattern), recursive=True)[:200]:
                with contextlib.suppress(OSError):
                    if os.path.getmtime(path) >= since - 2 and os.path.getsize(path) <= room:
                        room -= os.path.getsize(keep_file(path, "evidence", label, os.path.relpath(path, root)))


def take_secret() -> str:
    path = os.path.join(HOME, "secret.json")
    if not os.path.exists(path):
        return os.environ.pop(SECRET_VARIABLE, "")
    secret = json.dumps(load_json(path))
    os.remove(path)
    return secret


def read_version() -> str | None:
    """The file lies beside the `ktc` package, which in Kneron's image is in /workspace."""
    spec = importlib.util.find_spec("ktc")
    beside = [os.path.dirname(os.path.dirname(spec.origin))] if spec and spec.origin else []
    for folder in (*beside, "/workspace"):
        with contextlib.suppress(OSError), open(os.path.join(folder, "version.txt"), "rb") as file:
            return file.read(200).decode("utf-8", "replace").strip()
    return None


def why_too_old(version: str | None, job: dict[str, Any]) -> str | None:
    """A version that cannot be read is given the benefit of the doubt."""
    found = re.search(r"(\d+)\.(\d+)[.\d]*", (version or "").rpartition(":")[2])
    oldest = job.get("oldest_release", [])
    if not found or [int(found[1]), int(found[2])] >= oldest:
        return None
    return (
        f"The toolchain is v{found[0]}, and for kdp{job['platform']} npuflow needs v{oldest[0]}.{oldest[1]} or later."
    )


def supervise(job: dict[str, Any]) -> int:
    started = time.time()
    secret = take_secret()
    deadline = started + job["timeout"]
    os.dup2(1, 2)  # one stream keeps the lines in order
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # The flow starts a bare `python`.
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)
    os.environ["PYTHONIOENCODING"] = "utf-8:replace"
    for folder in (OUT, WORK):
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(folder)
    os.chdir(WORK)
    record = Record()
    record.data["version"] = read_version()
    record.data["too_old"] = why_too_old(record.data["version"], job)
    record.save()
    if record.data["too_old"]:
        print(record.data["too_old"], flush=True)
        return 1
    try:
        code = run_child([job.get("action", "build")], secret, deadline)
        for index, model in enumerate(job["models"]):
            for simulator in SIMULATORS if model["verify"] and not code else ():
                mark("verify", "started", index, simulator)
                # A check that cannot run is not a failed build, so its exit code does not count.
                run_child(["simulate", str(index), simulator], "", deadline)
        if code:
            gather_evidence(started)
        return code
    finally:
        with contextlib.suppress(OSError):
            os.remove(os.path.join(WORK, "key"))


def reduce(job: dict[str, Any]) -> None:
    importlib.import_module("reducer").reduce(job, HOME)


ACTIONS: dict[str, Callable[[dict[str, Any]], object]] = {
    "build": build,
    "infer": infer,
    "evaluate": lambda job: evaluate(job, 0, Record()),
    "quantize": lambda job: quantize(job, 0, Record()),
    "reduce": reduce,
}


def main(arguments: list[str]) -> int:
    job = load_json(os.path.join(HOME, "job.json"))
    if not arguments:
        return supervise(job)
    if arguments[0] == "simulate":
        simulate(job, int(arguments[1]), arguments[2])
    else:
        ACTIONS[arguments[0]](job)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
