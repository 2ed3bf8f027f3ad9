"""Run a build's NEF on a USB device."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npuflow.backends.base import FinishedModel
from npuflow.backends.device.description import device_description
from npuflow.backends.device.other_python import DeviceInOtherPython
from npuflow.backends.simulator.fixed_point.agreement import Agreement
from npuflow.basics.errors import host_errors
from npuflow.basics.progress import Event, Progress
from npuflow.ir.runtime import Feed, Runner, Session
from npuflow.options import DeviceOptions
from npuflow.report.accuracy import AccuracySource
from npuflow.report.device import DeviceRun
from npuflow.runtime.device.usb import Device

_SAMPLES_COMPARED = 8


class DeviceBackend:
    name: AccuracySource = "device"
    is_slow = False

    def __init__(self, nef: Path, options: DeviceOptions) -> None:
        self._nef = nef
        self._options = options
        self.last_run: DeviceRun | None = None

    def runner(self, model: FinishedModel, progress: Progress) -> Runner:
        return _DeviceRunner(self, model, progress)

    def connect(self, model: FinishedModel, scratch: Path) -> Device | DeviceInOtherPython:
        description = device_description(model, scratch)
        description["files"]["nef"] = str(self._nef.absolute())
        options = self._options
        firmware = str(options.firmware) if options.firmware else None
        if options.device_python is None:
            return Device(description, scratch, firmware, options.port)
        request = {"description": description, "folder": str(scratch), "firmware": firmware, "port": options.port}
        return DeviceInOtherPython(options.device_python, request)


@dataclass
class _DeviceRunner:
    backend: DeviceBackend
    model: FinishedModel
    progress: Progress

    def run_all(self, feeds: Iterable[Feed]) -> Iterator[Feed]:
        """The first samples go through the simulator too, to show how well the two agree."""
        file = self.model.file("simulated")
        simulator = Session(file.read_bytes(), optimized=True) if file else None
        names = [item["name"] for item in self.model.processing.description["npu_inputs"]]
        agreements: dict[str, Agreement] = defaultdict(Agreement)
        self.progress(Event("device", "connecting"))
        with (
            tempfile.TemporaryDirectory(prefix="npuflow-") as scratch,
            host_errors(),
            self.backend.connect(self.model, Path(scratch)) as device,
        ):
            for index, feed in enumerate(feeds):
                outputs = device.run({name: feed[name] for name in names})
                for name, expected in simulator.run(feed).items() if simulator and index < _SAMPLES_COMPARED else ():
                    agreements[name].add(expected, outputs[name])
                yield outputs
            known = [agreement.snr_db for agreement in agreements.values() if agreement.snr_db is not None]
            self.backend.last_run = DeviceRun(
                **device.statistics(),
                estimated_fps=self.model.report.performance.fps,
                simulator_agreement_db=min(known, default=None),
            )
