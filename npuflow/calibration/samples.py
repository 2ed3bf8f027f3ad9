"""Stage the calibration samples on disk once, so that both backends read the very same arrays."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from npuflow.calibration.arrays import ArrayReader, Loader
from npuflow.calibration.files import ARRAY_SUFFIXES, sample_files
from npuflow.calibration.images import ImageFormat, UnreadableError, device_mode, is_image_shape
from npuflow.errors import InputError, suggest
from npuflow.findings.fixed_point import BLANK_SAMPLES
from npuflow.ir.graph import Array, Graph
from npuflow.ir.runtime import Feed
from npuflow.options import ONLY_INPUT, CalibrationOptions
from npuflow.progress import Event, Progress
from npuflow.report import Calibration, Finding
from npuflow.store.input_log import InputLog
from npuflow.text import dimensions, listing, short_path

SYNTHETIC_SAMPLES = 8

Candidate = tuple[Path | None, Loader]


@dataclass
class Samples:
    folder: Path
    inputs: Sequence[str]
    summary: Calibration
    peaks: dict[str, float]
    """The largest magnitude that each input saw."""

    def __len__(self) -> int:
        return self.summary.samples

    def file(self, index: int, position: int) -> Path:
        return self.folder / f"{index:06d}_{position}.npy"

    def feed(self, index: int) -> Feed:
        return {name: np.load(self.file(index, position)) for position, name in enumerate(self.inputs)}

    def findings(self) -> list[Finding]:
        blank = [name for name, peak in self.peaks.items() if not peak]
        return [BLANK_SAMPLES.finding(inputs=listing(blank))] if blank else []


def stage_samples(
    graph: Graph, options: CalibrationOptions, folder: Path, inputs: InputLog, progress: Progress
) -> Samples:
    summary = Calibration(synthetic=not options.calib, samples=0)
    samples = Samples(folder, graph.inputs, summary, dict.fromkeys(graph.inputs, 0.0))
    folder.mkdir(parents=True)
    digest = hashlib.sha256()

    def store(index: int, arrays: list[Array]) -> None:
        for position, (name, array) in enumerate(zip(graph.inputs, arrays, strict=False)):
            exact = np.ascontiguousarray(array, graph.dtype(name)).reshape(graph.static_shape(name))
            _save(samples.file(index, position), exact)
            digest.update(exact.data)
            samples.peaks[name] = max(samples.peaks[name], float(exact.max()), -float(exact.min()))

    # One sample is stored while the next is decoded.
    storing: Future[None] | None = None
    with ExitStack() as stack, ThreadPoolExecutor(1) as writer:
        columns = _candidates(graph, options, inputs, stack) if options.calib else _synthetic(graph, options)
        total = min(len(columns[0]), options.max_samples)
        for row in _picked(len(columns[0]), options):
            if summary.samples == total:
                break
            progress(Event("calibrate", "reading samples", summary.samples, total))
            arrays = _load_row([column[row] for column in columns], summary.skipped)
            if storing:
                storing.result()
            storing = writer.submit(store, summary.samples, arrays)
            summary.samples += bool(arrays)
        if storing:
            storing.result()
    if not summary.samples:
        raise InputError(f"No usable calibration sample. {listing(summary.skipped) or 'The arrays are empty'}.")
    files = [path for column in columns for path, _ in column if path]
    as_given = bool(files) and all(path.suffix.lower() in ARRAY_SUFFIXES for path in files)
    images = [name for name in graph.inputs if is_image_shape(graph.static_shape(name))]
    keys = {"norm", "mean", "std", "color", "resize", "embed_norm"} if images else set()
    summary.preprocessing = options.model_dump(mode="json", include=keys | {"seed", "max_samples"})
    summary.preprocessing |= {"image_inputs": images, "arrays_taken_as_given": as_given}
    summary.device_mode = device_mode(options) if images else None
    summary.sha256 = digest.hexdigest()
    return samples


def _save(path: Path, array: Array) -> None:
    """As np.save, which reports a full disk without its error number."""
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.data)


def _picked(count: int, options: CalibrationOptions) -> Iterator[int]:
    """The seeded choice in file order, then the rest, to stand in for unreadable ones."""
    shuffled = np.random.default_rng(options.seed).permutation(count).tolist()
    yield from sorted(shuffled[: options.max_samples])
    yield from shuffled[options.max_samples :]


def _load_row(row: list[Candidate], skipped: list[str]) -> list[Array]:
    arrays = []
    for path, load in row:
        try:
            arrays.append(load())
        except UnreadableError as error:
            skipped.append(f"{short_path(path or Path())} ({error})")
            return []
    return arrays


def _candidates(graph: Graph, options: CalibrationOptions, inputs: InputLog, stack: ExitStack) -> list[list[Candidate]]:
    for name in options.calib.keys() - {ONLY_INPUT, *graph.inputs}:
        hint = suggest(name, graph.inputs) or f" Its inputs are {', '.join(graph.inputs)}."
        raise InputError(f"--calib names {name!r}, which is not an input of the model.{hint}")
    columns = []
    for name in graph.inputs:
        shape = graph.static_shape(name)
        reader = stack.enter_context(closing(ArrayReader()))
        column: list[Candidate] = []
        images = ImageFormat(shape, graph.dtype(name), options) if is_image_shape(shape) else None
        for file in _files_for(name, graph, options, inputs):
            if file.suffix.lower() in ARRAY_SUFFIXES:
                inputs.watch([file])
                column += [(file, load) for load in reader.loaders(file, name, shape, graph.inputs)]
            elif images:
                column.append((file, partial(images.load, file, inputs)))
            else:
                raise InputError(f"Input {name!r} is {dimensions(shape)}, not an image. Give it .npy or .npz arrays.")
        columns.append(column)
    if len({len(column) for column in columns}) > 1:
        counts = ", ".join(f"{len(column)} for {name!r}" for name, column in zip(graph.inputs, columns, strict=True))
        raise InputError(f"The inputs need the same number of calibration samples, but there are {counts}.")
    return columns


def _files_for(name: str, graph: Graph, options: CalibrationOptions, inputs: InputLog) -> list[Path]:
    if name in options.calib:
        return sample_files(options.calib[name], inputs)
    if shared := options.calib.get(ONLY_INPUT):
        if len(set(graph.inputs) - options.calib.keys()) == 1:
            return sample_files(shared, inputs)
        # One path serves several inputs through a folder or .npy file for each, or .npz arrays named after them.
        files = sample_files(shared, inputs)
        own = [file for file in files if file == shared / f"{name}.npy" or file.is_relative_to(shared / name)]
        if own or all(file.suffix.lower() == ".npz" for file in files):
            return own or files
    flags = " ".join(f"--calib {each}=PATH" for each in graph.inputs)
    raise InputError(f"There is no calibration data for input {name!r}. Give each input its own: {flags}")


def _synthetic(graph: Graph, options: CalibrationOptions) -> list[list[Candidate]]:
    def make(name: str, position: int, index: int) -> Array:
        random = np.random.default_rng([options.seed, position, index])
        shape = graph.static_shape(name)
        dtype = graph.dtype(name)
        if not is_image_shape(shape):
            return random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        form = ImageFormat(shape, dtype, options)
        # Patches under grain: plain noise would average out in the first layers.
        patches = random.integers(0, 192, (8, 8, form.channels))
        rows, columns = (np.arange(size) * 8 // size for size in (form.rows, form.columns))
        grain = random.integers(0, 65, (form.rows, form.columns, form.channels))
        return form.normalize(patches[rows][:, columns] + grain)

    return [
        [(None, partial(make, name, position, index)) for index in range(SYNTHETIC_SAMPLES)]
        for position, name in enumerate(graph.inputs)
    ]
