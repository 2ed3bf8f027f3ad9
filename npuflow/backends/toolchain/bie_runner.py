"""Run a BIE in the toolchain's own simulator: all the samples in one container."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from npuflow.backends.base import FinishedModel
from npuflow.backends.toolchain.interface import Toolchain
from npuflow.backends.toolchain.job import RESULTS, Job, JobModel
from npuflow.backends.toolchain.running import execute_job
from npuflow.basics.errors import one_line
from npuflow.basics.progress import Progress
from npuflow.basics.text import MAX_TEXT_BYTES, printable
from npuflow.chips import DEVICE_MODES, find_chip
from npuflow.ir.graph import Array
from npuflow.ir.runtime import CannotRunError, Feed
from npuflow.options import RunOptions
from npuflow.runtime.device.outputs import match_outputs
from npuflow.runtime.errors import HostError


class BieRunner:
    def __init__(
        self, toolchain: Toolchain, model: FinishedModel, bie: Path, options: RunOptions, progress: Progress
    ) -> None:
        self._toolchain = toolchain
        self._model = model
        self._bie = bie
        self._options = options
        self._progress = progress

    def run_all(self, feeds: Iterable[Feed]) -> Iterator[Feed]:
        description = self._model.processing.description
        shapes = {item["name"]: item["shape"] for item in description["npu_outputs"]}
        with tempfile.TemporaryDirectory(prefix="npuflow-") as scratch:
            folder = Path(scratch, "job")
            job = self._write_job(folder, feeds)
            entry = job.models[0]
            if not entry.samples:
                return
            log = Path(scratch, "log")
            ending, _ = execute_job(self._toolchain, job, folder, log, self._options.memory, None, self._progress)
            files = [folder / RESULTS / f"{index:06d}.npz" for index in range(entry.samples)]
            if not all(file.is_file() for file in files):
                last_words = (
                    one_line(log.read_bytes()[-300:].decode(errors="replace").split("\n", 1)[-1])
                    if log.stat().st_size < MAX_TEXT_BYTES
                    else ""
                )
                why = ending.trouble or ("it ran out of time" if ending.timed_out else f"exit code {ending.exit_code}")
                raise CannotRunError(f"the toolchain's simulator stopped ({why}). {printable(last_words)}")
            order: dict[str, int] = {}
            for file in files:
                with np.load(file) as stored:
                    arrays = list(stored.values())
                order = order or self._order(arrays, shapes, folder, entry)
                yield {
                    name: arrays[at].reshape(shapes[name]) if min(shapes[name], default=0) >= 0 else arrays[at]
                    for name, at in order.items()
                }

    def _order(
        self, arrays: list[Array], shapes: dict[str, list[int]], folder: Path, entry: JobModel
    ) -> dict[str, int]:
        """Each of Kneron's simulators has an order of its own, whatever it is asked for."""
        first = {name: np.load(folder / entry.calibration / f"000000_{at}.npy") for at, name in enumerate(entry.inputs)}
        try:
            return match_outputs(arrays, [], shapes, lambda: self._model.float_model().run(first))
        except HostError as error:
            raise CannotRunError(str(error)) from error

    def _write_job(self, folder: Path, feeds: Iterable[Feed]) -> Job:
        description = self._model.processing.description
        names = [item["name"] for item in description["npu_inputs"]]
        (folder / "samples").mkdir(parents=True)
        (folder / "models").mkdir()
        count = 0
        for feed in feeds:
            for position, name in enumerate(names):
                np.save(folder / "samples" / f"{count:06d}_{position}.npy", self._as_the_device_feeds(name, feed[name]))
            count += 1
        shutil.copyfile(self._bie, folder / "models/model0.bie")
        outputs = [item["name"] for item in description["npu_outputs"]]
        entry = JobModel(
            name=description["name"], samples=count, inputs=names, outputs=outputs, bie="models/model0.bie"
        )
        platform = str(find_chip(str(self._model.report.target)).number)
        return Job(action="infer", platform=platform, timeout=self._options.timeout, models=[entry])

    def _as_the_device_feeds(self, name: str, values: Array) -> Array:
        report = self._model.report
        mode = DEVICE_MODES.get(
            next((item.device_mode or "" for item in report.preprocessing if item.input == name), "")
        )
        formats = {
            item.name: (item.radix, item.scale) for item in (report.quantization.inputs if report.quantization else ())
        }
        if mode is None or self._model.processing.head or formats.get(name) != (mode.radix, 1):
            return values
        factor, addend = mode.byte_terms()
        return np.asarray(np.rint(values * factor + addend) / 2**mode.radix, values.dtype)
