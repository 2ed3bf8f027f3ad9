"""`compile`: take the result from the cache or make it, judge it, and publish it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from npuflow.pipeline.fingerprint import Fingerprint, Fingerprinter
from npuflow.pipeline.provenance import now, versions
from npuflow.pipeline.request import Model, Request, make_request
from npuflow.progress import Event, Progress, silent
from npuflow.readers.stored import load_stored
from npuflow.render.html import report_page
from npuflow.report import Report
from npuflow.review.gates import Gates, apply_gates
from npuflow.store.cache import Cache
from npuflow.store.files import file_digests, named_files
from npuflow.store.output import REPORT, OutputFolder, default_folder
from npuflow.targets import find_chip
from npuflow.text import command, short_path
from npuflow.toolchain.locate import locate
from npuflow.toolchain.place import Identity, Place

PAGE = "report.html"

# Makes a result in a staging folder.
Maker = Callable[[Path], Report]
# Looks at a result before it is published. It may add gates, or fail it and take files out of the folder.
Judge = Callable[[Report, Path], object]


def compile(
    models: Model | Sequence[Model],
    target: str | int,
    out: str | Path | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Report:
    """Make one NEF of the models, or simulate them. A model that does not compile gives a `failed` report."""
    listed = list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    request = make_request(listed, find_chip(target), options)
    return compile_request(request, Path(out) if out else default_folder(request.name, request.chip), Gates(), progress)


def compile_request(request: Request, out: Path, gates: Gates, progress: Progress) -> Report:
    place = locate(request.options, progress)
    identity = place.identity if place else None
    fingerprint = Fingerprinter().of(request, identity.digest if identity else None)
    maker = partial(make, request, place, progress=progress)
    return deliver(request, identity, fingerprint, out, maker, lambda report, _: apply_gates(report, gates), progress)


def make(request: Request, place: Place | None, folder: Path, progress: Progress) -> Report:
    from npuflow.pipeline.flow import run_flow  # a cached result needs neither onnx nor numpy

    return run_flow(request, place, folder, progress)


def deliver(
    request: Request,
    identity: Identity | None,
    fingerprint: Fingerprint,
    out: Path,
    maker: Maker,
    judge: Judge,
    progress: Progress,
) -> Report:
    with OutputFolder(out, fingerprint.files) as folder:
        cache = Cache()
        stale_page = False
        if cache.restore(fingerprint.key, folder.staging, earlier=out):
            progress(Event("cache", "nothing has changed since an earlier run"))
            report = load_stored(Report, folder.staging / REPORT)
            stale_page = _follow_moved_models(report, fingerprint)
            _sign(report, request, identity, fingerprint, cached=True)
        else:
            report = maker(folder.staging)
            report.provenance.created = now()
            made = {role: folder.staging / name for role, name in report.artifacts.items()}
            report.checksums = file_digests({role: path for role, path in made.items() if path.is_file()})
            _sign(report, request, identity, fingerprint, cached=False)
            _name_rerun(report, folder.home_of(report), identity)
            _write_page(report, folder.staging)
            if _is_settled(report):
                files: dict[str, Path | str] = {**named_files(folder.staging), REPORT: report.to_json()}
                cache.save(fingerprint.key, files, "result", f"{request.name} on {request.chip.name}")
        status = report.status
        judge(report, folder.staging)
        if stale_page or report.status != status or not all(gate.passed for gate in report.gates):
            _write_page(report, folder.staging)
        return folder.publish(report)


def _is_settled(report: Report) -> bool:
    """A failure is not cached, nor a verification that failed or did not finish."""
    checks = [run.quantization.verification for run in (report, *report.runs) if run.quantization]
    doubtful = any(
        check and (check.not_verified or False in (check.float_matches, check.bie_matches_nef)) for check in checks
    )
    return report.passed and not doubtful


def _sign(report: Report, request: Request, identity: Identity | None, fingerprint: Fingerprint, cached: bool) -> None:
    provenance = report.provenance
    provenance.inputs = fingerprint.inputs
    provenance.cached = cached
    provenance.versions = versions() | provenance.versions
    provenance.settings = request.options.model_dump(mode="json")
    if identity:
        provenance.image = identity.label
        provenance.image_digest = identity.digest
    for run, model in zip(report.runs or [report], request.models, strict=False):
        run.provenance.settings = model.options.model_dump(mode="json") | {"model_id": model.id}
    for stage in report.stages if cached else ():
        stage.cached = True


def _follow_moved_models(report: Report, fingerprint: Fingerprint) -> bool:
    """The cache goes by content, but advice holds commands that name the model where it lay before."""
    pairs = zip(report.provenance.inputs, fingerprint.inputs, strict=False)
    moved = {command("compile", old.path): command("compile", new.path) for old, new in pairs if old.path != new.path}
    for finding in (finding for run in (report, *report.runs) for finding in run.findings):
        for old, new in moved.items():
            finding.fix = finding.fix and finding.fix.replace(f"{old} --target", f"{new} --target")
    return bool(moved)


def _name_rerun(report: Report, home: Path, identity: Identity | None) -> None:
    if identity and "job" in report.artifacts:
        report.facts["rerun"] = command("npuflow", "rerun", short_path(home / report.artifacts["job"]), *identity.flags)


def _write_page(report: Report, folder: Path) -> None:
    report.artifacts["html"] = PAGE
    (folder / PAGE).write_text(report_page(report), encoding="utf-8")
