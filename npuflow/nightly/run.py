"""`build`: every model for every target, cached and gated."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from npuflow.errors import InputError, ToolchainUnavailableError
from npuflow.nightly.baseline import load_baseline
from npuflow.nightly.jobs import Runner, Setting, preview, run_job
from npuflow.nightly.local import LocalRunner
from npuflow.nightly.plan import PlannedJob, load_plan
from npuflow.options import RunOptions, parse_options
from npuflow.pipeline.fingerprint import Fingerprinter
from npuflow.pipeline.provenance import input_files, now, versions
from npuflow.progress import Event, Progress, silent
from npuflow.readers.stored import MANIFEST, load_stored
from npuflow.render.html import build_page
from npuflow.render.markdown import build_markdown
from npuflow.render.tables import junit
from npuflow.report import Provenance
from npuflow.report.build import JobResult, Manifest
from npuflow.store.files import write_text
from npuflow.store.output import LockedFolder
from npuflow.toolchain.place import Identity


def build(
    config: str | Path,
    out: str | Path = "dist",
    *,
    only: str | Sequence[str] = (),
    dry_run: bool = False,
    baseline: str | Path | None = None,
    jobs: int | None = None,
    memory_budget: int | None = None,
    scheduler: str | None = None,
    gates: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Manifest:
    """Run a build config. `options` say where the toolchain runs, and with `gates` they override the config."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {jobs}.")
    overrides = parse_options(RunOptions, options).model_dump(exclude_unset=True)
    if overrides.get("backend") == "auto":
        raise InputError("A build never falls back to the simulator by itself. Use --backend toolchain or simulator.")
    plan = load_plan(Path(config), overrides, gates or {}, [only] if isinstance(only, str) else only)
    earlier = load_baseline(Path(baseline)) if baseline else None
    provenance = Provenance(inputs=input_files("config", [Path(config)]), versions=versions(), created=now())
    runner, slots = _runner(scheduler, jobs, memory_budget)
    with closing(runner):
        identities = _identify(plan.jobs, runner, dry_run, progress)
        if dry_run:
            fingerprinter = Fingerprinter()
            results = [
                preview(job, identity, fingerprinter) for job, identity in zip(plan.jobs, identities, strict=True)
            ]
            return Manifest(jobs=results, provenance=provenance)
        with LockedFolder(Path(out)):
            setting = Setting(Path(out), runner, Fingerprinter(), earlier, plan.tolerance)
            manifest = Manifest(jobs=_run_all(plan.jobs, identities, setting, slots, progress), provenance=provenance)
            _write_summaries(manifest, _left_out(manifest, Path(out)) if only else [], Path(out))
    return manifest


def _runner(scheduler: str | None, jobs: int | None, memory: int | None) -> tuple[Runner, int]:
    if scheduler:
        from npuflow.nightly.cluster import ClusterRunner

        cluster = ClusterRunner(scheduler)
        return cluster, jobs or cluster.slots
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return LocalRunner(memory), min(jobs or 1, cores)


def _identify(jobs: list[PlannedJob], runner: Runner, dry_run: bool, progress: Progress) -> list[Identity | None]:
    """Every toolchain is found before any job starts."""
    found: dict[object, Identity | None] = {}
    keys = []
    for options in (job.members[0].options for job in jobs):
        keys.append(key := (options.backend, options.image, options.toolchain_python, bool(options.memory)))
        if key not in found:
            try:
                found[key] = runner.identify(
                    options.model_copy(update={"pull": False}) if dry_run else options, progress
                )
            except ToolchainUnavailableError as error:
                if not dry_run:
                    raise
                found[key] = None
                progress(Event("plan", f"A real build would stop here. {error}", notice=True))
    return [found[key] for key in keys]


def _run_all(
    jobs: list[PlannedJob],
    identities: list[Identity | None],
    setting: Setting,
    slots: int,
    progress: Progress,
) -> list[JobResult]:
    def run(job: PlannedJob, identity: Identity | None) -> JobResult:
        progress(Event("build", f"{job.label}: started", notice=True))
        return run_job(job, identity, setting)

    with ThreadPoolExecutor(slots) as pool:
        futures = [pool.submit(run, job, identity) for job, identity in zip(jobs, identities, strict=True)]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                result = future.result()
                how = "from the cache" if result.cached else f"in {result.seconds:.1f} s"
                line = f"[{done}/{len(jobs)}] {result.name} on {result.target}: {result.status} {how}"
                progress(Event("build", line, notice=True))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            setting.runner.close()
            raise
    return [future.result() for future in futures]


def _left_out(manifest: Manifest, out: Path) -> list[JobResult]:
    """The jobs of the folder's last build that this one did not select. Their files are still there."""
    built = {(job.name, job.target) for job in manifest.jobs}
    with suppress(InputError):
        return [job for job in load_stored(Manifest, out / MANIFEST).jobs if (job.name, job.target) not in built]
    return []


def _write_summaries(manifest: Manifest, left_out: list[JobResult], out: Path) -> None:
    """The manifest and the index describe the folder; the other two describe this run."""
    summary = build_markdown(manifest)
    whole = manifest.model_copy(update={"jobs": [*manifest.jobs, *left_out]})
    for name, text in (
        ("index.html", build_page(whole)),
        ("junit.xml", junit(manifest)),
        ("summary.md", summary),
    ):
        write_text(out / name, text)
    write_text(out / MANIFEST, whole.to_json())
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(step_summary, "a", encoding="utf-8") as file:
            file.write(summary)
