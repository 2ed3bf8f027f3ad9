"""`run`: a finished build on pictures or arrays, with its results decoded and drawn."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from npuflow.backends.device.backend import DeviceBackend
from npuflow.backends.toolchain.backend import ToolchainBackend
from npuflow.basics.errors import InputError, host_errors
from npuflow.basics.progress import Event, Progress, silent
from npuflow.basics.text import listing
from npuflow.calibration.source import readable_samples
from npuflow.report.results import Results, SampleResult
from npuflow.runtime.feed import Framing
from npuflow.scoring.samples import run_samples
from npuflow.stages.finished_build import open_build
from npuflow.stages.run_files import ResultWriter, RunInputs
from npuflow.stages.where_to_run import backend_for, parse_build_settings, runner_for
from npuflow.store.input_log import InputLog


def run(
    build: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    on: str | None = None,
    model: str | None = None,
    threshold: float | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Results:
    """`inputs` are pictures, arrays or folders of them. With `out`, each result is drawn or saved there."""
    settings, device = parse_build_settings(options)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a score between 0 and 1, not {threshold:g}.")
    opened = open_build(Path(build), model, settings, InputLog())
    processing = opened.host.processing
    threshold = processing.threshold if threshold is None else threshold
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    with closing(RunInputs(paths, processing)) as samples, ExitStack() as stack:
        backend = backend_for(on, opened, settings, device, progress)
        runner = runner_for(backend, opened, progress) if backend else opened.host.float_model()
        writer = stack.enter_context(closing(ResultWriter(Path(out), samples.files, processing))) if out else None
        document = Results(
            name=opened.model.report.name,
            target=opened.model.report.target,
            on=backend.name if backend else "float",
            image=backend.toolchain.identity.label if isinstance(backend, ToolchainBackend) else None,
            task=opened.host.recognition.task,
            preprocessing=opened.host.preprocessing,
            results=[],
        )
        readable = readable_samples(samples.load, range(len(samples.names)), document.skipped)
        with closing(run_samples(processing, runner, readable)) as finished, host_errors():
            for row, sample, outputs in finished:
                progress(Event("run", "", row, len(samples.names)))
                framing = sample.framing or Framing(processing.input_size)
                result = processing.result_of(outputs, framing, threshold) if processing.task else None
                files = writer.write(samples.names[row], sample, outputs, result) if writer else []
                described = processing.describe(outputs, result, framing)
                described |= {"image": files[0]} if files and "image" in described else {}
                document.results.append(SampleResult(input=samples.names[row], files=files, **described))
    if not document.results:
        raise InputError(f"No input could be read. {listing(document.skipped)}.")
    document.device = backend.last_run if isinstance(backend, DeviceBackend) else None
    return document
