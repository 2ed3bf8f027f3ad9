"""The score stage: the float model, then the quantized one with its tail, in the task's own terms."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from npuflow.findings.accuracy import DATA_NOTE, FINDS_NOTHING, SCORING_FAILED, TOO_LITTLE_TO_SCORE
from npuflow.ir.runtime import CannotRunError, Runner
from npuflow.progress import Event, Progress
from npuflow.report import Finding, Report
from npuflow.report.accuracy import AccuracySource
from npuflow.stages.provenance import versions
from npuflow.stages.recognize import HostSide
from npuflow.store.cache import Cache
from npuflow.store.files import named_files, value_digest
from npuflow.store.input_log import InputLog
from npuflow.tasks.other_preprocessing import Rivals
from npuflow.tasks.pictures import PICTURES, draw_comparisons
from npuflow.tasks.scoring import Scored, Scorer, ScoringSet
from npuflow.text import plural

_FLOAT_RESULTS = "results.bin"
_SUSPICION = "preprocessing.json"
_FEWEST_SAMPLES = 4
_FEWEST_OBJECTS = 5


@contextmanager
def float_scorer(
    host: HostSide, samples: ScoringSet, inputs: InputLog, use_cache: bool, progress: Progress, *, doubt: bool = True
) -> Iterator[tuple[Scorer, list[Finding]]]:
    """A scorer that has the float model's results, cached if possible, and any doubts about the preprocessing."""
    with tempfile.TemporaryDirectory(prefix="npuflow-") as scratch:
        folder = Path(scratch)
        scorer = Scorer(host.processing, samples, folder / _FLOAT_RESULTS, progress)
        preprocessing = [item.model_dump() for item in host.preprocessing]
        key = (
            value_digest("typed float results", versions(), host.identity(), preprocessing, samples.digest, doubt)
            if use_cache
            else None
        )
        if not Cache().restore(key, folder):
            scorer.run_float(host.float_model())
            doubts = _doubt_preprocessing(host, scorer, progress) if doubt else []
            (folder / _SUSPICION).write_text(json.dumps([finding.model_dump() for finding in doubts]), encoding="utf-8")
            if key and inputs.is_consistent():
                Cache().save(key, named_files(folder), "float results", host.processing.description["name"])
        yield scorer, [Finding.model_validate(item) for item in json.loads((folder / _SUSPICION).read_bytes())]


def score_into(
    report: Report,
    host: HostSide,
    samples: ScoringSet,
    runner: Runner | None,
    source: AccuracySource,
    folder: Path,
    inputs: InputLog,
    use_cache: bool,
    progress: Progress,
) -> None:
    """Put the accuracy and its findings into the report, and the pictures into the folder."""
    if len(samples.rows) < (1 if samples.truth else _FEWEST_SAMPLES // 2):
        report.findings.append(
            TOO_LITTLE_TO_SCORE.finding(cause="there were too few samples to keep any out of calibration")
        )
        return
    with float_scorer(host, samples, inputs, use_cache, progress) as (scorer, doubts):
        report.findings += doubts
        try:
            scored = scorer.score(runner, source)
        except CannotRunError as error:
            report.findings.append(SCORING_FAILED.finding(cause=error))
            return
        if scored.float_objects == 0 and not samples.truth:
            return  # there is nothing to agree with, and `preprocessing-suspect` says so
        report.accuracy = scored.accuracy
        if cause := _too_little(scored):
            report.findings.append(TOO_LITTLE_TO_SCORE.finding(cause=cause))
        if samples.truth and samples.skipped:
            report.findings.append(
                DATA_NOTE.finding(
                    note=(
                        f"{plural(len(samples.skipped), 'image')} of the labelled data could not be read, "
                        "and did not count."
                    )
                )
            )
        report.accuracy.comparisons = draw_comparisons(
            scorer, scored.differing, folder, host.processing.description["name"], inputs
        )
    if report.accuracy.comparisons:
        report.artifacts[PICTURES] = PICTURES


def _too_little(scored: Scored) -> str | None:
    if scored.accuracy.samples < _FEWEST_SAMPLES:
        return f"only {plural(scored.accuracy.samples, 'sample')} could be scored"
    if not scored.accuracy.labelled and scored.float_objects is not None and scored.float_objects < _FEWEST_OBJECTS:
        return f"the float model finds only {plural(scored.float_objects, 'object')} in the samples that were kept out"
    return None


def _doubt_preprocessing(host: HostSide, scorer: Scorer, progress: Progress) -> list[Finding]:
    samples = scorer.samples
    finds_nothing = host.processing.task == "detect" and not scorer.float_finds_objects()
    inputs = host.processing.description["inputs"]
    if len(inputs) > 1 or not host.preprocessing or np.dtype(inputs[0]["dtype"]).kind != "f":
        return (
            [FINDS_NOTHING.finding(count=plural(len(samples.rows), "sample"), alternative="")] if finds_nothing else []
        )
    rivals = Rivals(host.processing, host.float_model(), host.preprocessing[0], samples)
    if samples.truth and host.preprocessing[0].origins.get("scaling") != "model":
        progress(Event("score", "trying other preprocessing"))
        if better := rivals.better_on_labels():
            return [better]
    return [rivals.finds_nothing(len(samples.rows))] if finds_nothing else []
