"""`rerun`: run the job folder that a failure left, as it is."""

import shutil
from pathlib import Path

from npuflow.errors import InputError
from npuflow.options import Options
from npuflow.pipeline.provenance import now, versions
from npuflow.pipeline.toolchain_flow import JOB_FOLDER, LOG, finish
from npuflow.pipeline.toolchain_report import figures_report
from npuflow.progress import Progress
from npuflow.readers.stored import load_stored
from npuflow.report import Report
from npuflow.review.findings import review
from npuflow.store.output import OutputFolder
from npuflow.toolchain.job import JOB_FILE, Job
from npuflow.toolchain.locate import locate
from npuflow.toolchain.nef_check import check_nef
from npuflow.toolchain.running import run_job
from npuflow.toolchain.secret import load_secret


def rerun(kept: Path, out: Path, options: Options, progress: Progress) -> Report:
    if not (kept / JOB_FILE).is_file():
        raise InputError(f"{kept} has no {JOB_FILE}. Name the `job` folder that a failed compile left.")
    job = load_stored(Job, kept / JOB_FILE)
    if "timeout" in options.model_fields_set:
        job.timeout = options.timeout
    for model in job.models if "threads" in options.model_fields_set else ():
        model.analysis["threads"] = options.threads
    secret = load_secret(job.encrypt, options.key_file, options.key_material)
    place = locate(options.model_copy(update={"backend": "toolchain"}), progress)
    assert place
    with OutputFolder(out, [kept / JOB_FILE]) as folder:
        home = shutil.copytree(kept, folder.staging / JOB_FOLDER)
        outcome = run_job(place, job, home, folder.staging / LOG, options.memory, secret, progress)
        nef = None if outcome.failure else check_nef(outcome, job, home)
        runs = [figures_report(index, job, outcome) for index in range(len(job.models))]
        whole = Report(status="compiled", source="toolchain", target=f"kdp{job.platform}", runs=runs)
        report = finish(runs[0] if len(runs) == 1 else whole, job, outcome, nef, folder.staging)
        report.artifacts.pop("job", None)  # the original is still there
        shutil.rmtree(home)
        provenance = report.provenance
        provenance.versions = versions() | provenance.versions
        provenance.created = now()
        provenance.image = place.identity.label
        provenance.image_digest = place.identity.digest
        return folder.publish(review(report))
