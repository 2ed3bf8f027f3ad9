"""Check that a NEF is the one that was asked for."""

import math
from collections.abc import Sequence
from pathlib import Path

from npuflow.backends.toolchain.job import Job, JobModel
from npuflow.backends.toolchain.running import Outcome
from npuflow.errors import InputError
from npuflow.findings.toolchain import NEF_MISMATCH
from npuflow.readers.nef.container import read_nef
from npuflow.report import NefModel, Report, Stage
from npuflow.text import dimensions


def check_nef(outcome: Outcome, job: Job, folder: Path) -> Report | None:
    """What is in the job's NEF. A mismatch fails the outcome; a body that cannot be read does not."""
    path = outcome.results / job.nef_name
    try:
        nef = read_nef(path)
        combined = [model.id for name in job.combine for model in read_nef(folder / name).models]
        fault = _mismatch(nef, job, combined)
    except InputError as error:
        fault = str(error).replace(str(path), "The NEF")
    if fault is None:
        return nef
    cause = NEF_MISMATCH.finding(difference=fault)
    outcome.fail(Stage(name="verify", phase="verify", status="failed"), [cause])
    return None


def _mismatch(nef: Report, job: Job, combined: list[int | None]) -> str | None:
    assert nef.nef
    if not nef.nef.checksums_ok:
        return "The NEF's checksum over its models is wrong."
    if nef.target != f"kdp{job.platform}":
        return f"The NEF is for {nef.target or 'an unknown chip'}, not kdp{job.platform}."
    found = {model.id: model for model in nef.models}
    wanted = {*(model.id for model in job.models), *combined}
    if found and found.keys() != wanted:  # with no model list and no readable body, there are no ids to check
        return f"The NEF holds the model ids {sorted(map(str, found))}, not {sorted(map(str, wanted))}.".replace(
            "'", ""
        )
    faults = (_shape_mismatch(model, found[model.id]) for model in job.models if nef.nef.body)
    return next(filter(None, faults), None)


def _shape_mismatch(model: JobModel, found: NefModel) -> str | None:
    inputs, outputs = ([tensor.onnx_shape or tensor.shape for tensor in side] for side in (found.inputs, found.outputs))
    # The NPU pads shapes with ones and may reorder tensors and an output's axes; it keeps the sizes.
    if sorted(map(_long_axes, inputs)) != sorted(map(_long_axes, model.input_shapes)):
        return f"Model {model.id} in the NEF takes {_listed(inputs)}, not {_listed(model.input_shapes)}."
    known = all(shape and min(shape) > 0 for shape in model.output_shapes)
    if known and sorted(map(math.prod, outputs)) != sorted(map(math.prod, model.output_shapes)):
        return f"Model {model.id} in the NEF gives {_listed(outputs)}, not {_listed(model.output_shapes)}."
    return None


def _long_axes(shape: Sequence[int]) -> list[int]:
    return sorted(size for size in shape if size != 1)


def _listed(shapes: list[list[int]]) -> str:
    return " and ".join(map(dimensions, shapes)) or "nothing"
