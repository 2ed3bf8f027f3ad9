"""The interface of a backend, and what it is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from npuflow.backends.simulator.estimate import Estimate
from npuflow.calibration.samples import Samples
from npuflow.graph.prepared import Prepared
from npuflow.progress import Progress
from npuflow.report import Report
from npuflow.request import ModelRequest, Request

JOB_FOLDER = "job"
"""Where samples are staged inside the output folder. It is kept only after a toolchain failure."""


@dataclass
class StagedModel:
    """A model that is ready for any backend."""

    request: ModelRequest
    prepared: Prepared
    estimate: Estimate
    samples: Samples
    artifacts: dict[str, str]


class Backend(Protocol):
    def build(self, request: Request, models: list[StagedModel], folder: Path, progress: Progress) -> Report:
        """Quantize and compile the models, writing the results into `folder`."""
