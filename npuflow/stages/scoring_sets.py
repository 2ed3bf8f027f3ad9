"""Which samples a model is scored on: labelled data, or samples that calibration left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npuflow.calibration.samples import Samples, spread_over
from npuflow.calibration.source import load_picture
from npuflow.datasets.read import read_dataset
from npuflow.datasets.records import Dataset, ModelClasses
from npuflow.errors import InputError
from npuflow.findings.accuracy import DATA_NOTE, SCORED_ON_CALIBRATION
from npuflow.options import ScoreOptions
from npuflow.report import Finding
from npuflow.stages.recognize import HostSide
from npuflow.store.files import value_digest
from npuflow.store.input_log import InputLog
from npuflow.tasks.scoring import ScoringSet
from npuflow.tasks.truth import labelled_truth

TOOLCHAIN_SAMPLES = 64  # its simulator takes seconds for each
_SAMPLES_FOR_AGREEMENT = {"classify": 500, "detect": 128, "segment": 64}


def agreement_limit(host: HostSide, options: ScoreOptions) -> int | None:
    """The most samples that agreement would be measured on; None when it is not measured."""
    if host.processing.task is None or options.data:
        return None
    return options.score_samples or _SAMPLES_FOR_AGREEMENT[host.processing.task]


def unlabelled_set(samples: Samples, rows: Sequence[int], inputs: InputLog) -> ScoringSet:
    files = samples.source.files(rows)
    inputs.watch(files)
    return ScoringSet(
        rows,
        samples.source.load,
        None,
        value_digest(list(map(inputs.digest, files)), samples.source.array_rows(rows)),
        samples.summary.skipped,
    )


@dataclass
class LabelledData:
    dataset: Dataset
    samples: ScoringSet

    def half(self, which: int) -> "LabelledData":
        """One half is searched on, and the other reported on. A single sample has to serve both."""
        rows = self.samples.rows
        middle = len(rows) // 2
        chosen = (rows[middle:] if which else rows[:middle]) or rows
        return LabelledData(
            self.dataset, replace(self.samples, rows=chosen, digest=value_digest(self.samples.digest, which))
        )

    def findings(self, calibration_digests: Collection[str], inputs: InputLog) -> list[Finding]:
        findings = [DATA_NOTE.finding(note=note) for note in self.dataset.notes]
        if reused := sum(
            inputs.digest(self.dataset.examples[row].image)[:_SHORT_DIGEST] in calibration_digests
            for row in self.samples.rows
        ):
            findings.append(SCORED_ON_CALIBRATION.finding(count=reused, total=len(self.samples.rows)))
        return findings


_SHORT_DIGEST = 16


def calibration_digests(samples: Samples, inputs: InputLog) -> list[str]:
    """They go into the build's description, so that a later `eval` can warn of the same images."""
    return [inputs.digest(path)[:_SHORT_DIGEST] for path in samples.source.pictures(samples.rows)]


def read_labelled(host: HostSide, data: Path, most: int | None, inputs: InputLog) -> LabelledData:
    processing = host.processing
    description = processing.description
    if processing.task is None:
        cause = host.recognition.why_not
        raise InputError(
            f"--data needs the model's task. {cause.message} {cause.fix}"
            if cause
            else "--data needs a task, so leave out --task none."
        )
    if len(description["inputs"]) != 1 or not processing.formats:
        raise InputError(
            "--data holds pictures, so it needs a model with one input, an image. Leave it out to measure agreement."
        )
    classes = ModelClasses(description["classes"], description["labels"], host.aliases)
    dataset = read_dataset(data, processing.task, classes, inputs)
    if not description["labels"] and dataset.class_names:
        description["labels"] = [
            dataset.class_names.get(index, str(index)) for index in range(max(dataset.class_names) + 1)
        ]
    ((name, form),) = processing.formats.items()
    rows = spread_over(len(dataset.examples), most or len(dataset.examples))
    chosen = [dataset.examples[row] for row in rows]
    inputs.watch(path for example in chosen for path in (example.image, example.mask) if path)
    digest = value_digest(
        [
            (inputs.digest(item.image), item.mask and inputs.digest(item.mask), item.class_id, repr(item.boxes))
            for item in chosen
        ]
    )
    samples = ScoringSet(
        rows,
        lambda row: load_picture(dataset.examples[row].image, name, form, inputs),
        lambda row, framing: labelled_truth(dataset.examples[row], framing, classes.count, inputs),
        digest,
    )
    return LabelledData(dataset, samples)
