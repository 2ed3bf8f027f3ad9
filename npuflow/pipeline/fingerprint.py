"""A request's inputs, and the cache key that they and its settings give."""

from dataclasses import dataclass
from pathlib import Path

from npuflow.calibration.files import content_digest, sample_files
from npuflow.options import CalibrationOptions, CheckOptions, NefOptions, QuantizeOptions, Settings
from npuflow.pipeline.provenance import input_files, model_files, versions
from npuflow.pipeline.request import Request
from npuflow.report import InputFile
from npuflow.store.files import value_digest
from npuflow.text import short_path

_BY_CONTENT = ("calib", "weights", "key_file", "key_material")  # where a file lies does not matter


@dataclass(frozen=True)
class Fingerprint:
    inputs: list[InputFile]
    files: list[Path]
    """The model files, which no output may overwrite."""
    key: str | None
    """None when the result must not be cached."""


class Fingerprinter:
    """Remembers digests, because the jobs of a build share their files."""

    def __init__(self) -> None:
        self._models: dict[object, tuple[list[Path], list[InputFile]]] = {}
        self._calibrations: dict[Path, InputFile] = {}

    def of(self, request: Request, toolchain_digest: str | None) -> Fingerprint:
        inputs = input_files("nef", list(request.nefs))
        files = list(request.nefs)
        parts: list[object] = [request.name, request.chip.name, [item.sha256 for item in inputs]]
        for model in request.models:
            options = model.options
            source = model.source
            if (source, options.weights) not in self._models:
                paths = model_files(source, options)
                self._models[source, options.weights] = paths, input_files("model", paths)
            paths, listed = self._models[source, options.weights]
            calibration = {name: self._calibration(path) for name, path in options.calib.items()}
            # The simulator makes no NEF, so what only shapes one cannot change its result.
            groups: list[type[Settings]] = [CheckOptions, CalibrationOptions, QuantizeOptions]
            groups += [NefOptions] if toolchain_digest else []
            settings = {key: value for key, value in options.values(*groups).items() if key not in _BY_CONTENT}
            digests = (
                [item.sha256 for item in listed],
                {name: item.sha256 for name, item in calibration.items()},
            )
            parts.append([model.name, model.id if toolchain_digest else None, settings, digests])
            inputs += [*listed, *calibration.values()]
            files += paths
        # A key's digest could be searched for, and a callable's imports cannot be hashed.
        hashable = not request.options.encrypt and all(model.source.kind != "callable" for model in request.models)
        key = value_digest("result", versions(), toolchain_digest, parts)
        return Fingerprint(inputs, files, key if hashable and request.options.cache else None)

    def _calibration(self, path: Path) -> InputFile:
        if path not in self._calibrations:
            files = sample_files(path)
            # With several inputs, the names decide which file feeds which.
            layout = [file.relative_to(path).parts[0] for file in files if file.is_relative_to(path) and file != path]
            named = [name for name in layout if name.lower().endswith(".npy") or (path / name).is_dir()]
            digest = value_digest(content_digest(files), named)
            self._calibrations[path] = InputFile(role="calibration", path=short_path(path), sha256=digest)
        return self._calibrations[path]
