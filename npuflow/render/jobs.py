"""The wording of a build and its jobs, shared by every format."""

from dataclasses import replace

from npuflow.basics.text import decibels, figure, plural, rough
from npuflow.render.answer import Answer, answer_of
from npuflow.report.build import JobResult, Manifest

BUILD_HEADER = ("Job", "Target", "Status", "Cached", "FPS", "CPU nodes", "SNR dB")


def job_cells(job: JobResult) -> tuple[str, ...]:
    """For a group: its slowest and its noisiest model."""
    models = list(job.models.values())
    fps = min((model.fps for model in models if model.fps), default=None)
    snr = min((model.snr_db for model in models if model.snr_db is not None), default=None)
    estimated = any(model.source == "simulator" for model in models)
    speed = f"~{rough(fps)}" if fps and estimated else figure(fps)
    cpu = str(sum(len(model.cpu_nodes) for model in models)) if models else "-"
    noise = "-" if snr is None else "~" * _has_simulated_snr(job) + decibels(snr)
    return job.name, job.target, job.status, "yes" if job.cached else "no", speed, cpu, noise


def _has_simulated_snr(job: JobResult) -> bool:
    """A toolchain job has one too, when --min-snr chose its precision."""
    return any(model.snr_source == "simulator" for model in job.models.values())


def job_answer(job: JobResult) -> Answer | None:
    answer = answer_of(job.verdict, job.gates)
    if job.status == "failed" and not (answer and answer.tone == "error"):
        return Answer(job.message or "It failed.", "error")
    return answer


def job_states(job: JobResult) -> str:
    """The words that the index's filter finds a job by. A job that failed is nothing else."""
    verdict = job.verdict.state if job.verdict else ""
    return f"failed error {verdict * (verdict == 'broken')}" if job.status == "failed" else f"passed {verdict}"


def build_answer(manifest: Manifest) -> Answer | None:
    """About the job that most needs attention. A dry run has none."""
    jobs = manifest.jobs
    if failed := [job for job in jobs if job.status == "failed"]:
        job = failed[0]
        own = job_answer(job)
        text = f"The build failed in {len(failed)} of {plural(len(jobs), 'job')}, first in {job.name} on {job.target}."
        if own and own.next_step and not job.mend and job.verdict and job.verdict.state == "broken":
            return replace(own, sentence=text)
        return Answer(text, "error", "Mend the cause that is given below, and build again.")
    judged = [(job, job.verdict.state) for job in jobs if job.verdict]
    if not judged:
        return None
    job, state = min(judged, key=lambda pair: ("broken", "doubtful", "unknown", "good").index(pair[1]))
    good = sum(own == "good" for _, own in judged)
    answer = job_answer(job)
    assert answer
    opening = f"The build passed, with a good verdict on {good} of {plural(len(jobs), 'job')}."
    return replace(answer, sentence=opening + f" {job.name} on {job.target}: {answer.sentence}" * (state != "good"))


def mend_texts(job: JobResult) -> list[str]:
    return [f"To mend it, add to the entry of {name}: {'; '.join(lines)}" for name, lines in job.mend.items()]


def build_line(manifest: Manifest) -> str:
    jobs = manifest.jobs
    failed = sum(job.status == "failed" for job in jobs)
    cached = sum(job.cached for job in jobs)
    marked = any(cell.startswith("~") for job in jobs for cell in job_cells(job)[4:])
    estimates = " Figures marked ~ are the simulator's estimates." * marked
    estimates += " Simulated jobs made no NEF." * any(job.status == "simulated" for job in jobs)
    return f"{plural(len(jobs), 'job')}: {failed} failed, {cached} cached.{estimates}"
