"""One class for each sample."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from npuflow.runtime.processing import Processing
from npuflow.runtime.results import Classes
from npuflow.tasks.classify.top_one import TopOne, TopOneAgreement, class_credit
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Truth, WeakestClass

_FEWEST_TO_TELL = 8
_NEARLY_ALL = 0.97
_MANY_CLASSES = 100
_UNSURE = 0.05


def _lifeless(results: Iterable[Classes], processing: Processing) -> str | None:
    best = [(int(result.class_ids[0]), float(result.scores[0])) for result in results]
    if len(best) < _FEWEST_TO_TELL:
        return None
    ((winner, wins),) = Counter(class_id for class_id, _ in best).most_common(1)
    if wins >= _NEARLY_ALL * len(best):
        return f"gives the class {processing.label(winner)} to {wins} of {len(best)} samples"
    surest = max(score for _, score in best)
    if (processing.description["classes"] or 0) >= _MANY_CLASSES and surest < _UNSURE:
        return f"gives no class more than {surest:.2g} in {len(best)} samples"
    return None


TASK = Task(
    labels=["classes"],
    unit="a point of top-1",
    labelled=Measure(lambda _: TopOne()),
    truth=lambda example, *_: Truth(Classes(np.ones(1), np.array([example.class_id]))),
    agreement=Measure(lambda _: TopOneAgreement(), per_point=1.5),
    # A sample gives only one choice, so a hundred clear samples can hide scores that have drifted far.
    drift_per_point=25,
    checks=[Measure(lambda processing: WeakestClass(processing.label, class_credit), per_point=30, partial=True)],
    lifeless=_lifeless,
    samples_to_tell=24,
    chance=lambda processing: 5 + 100 / (processing.description["classes"] or 100),
)
