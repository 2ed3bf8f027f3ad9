"""A vector that is compared by cosine."""

from npuflow.tasks.embed.neighbours import Neighbours, RankOne, cosine_credit
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Share, Truth

TASK = Task(
    labels=["identities"],
    unit="a point of rank-1",
    labelled=Measure(lambda _: RankOne()),
    truth=lambda example, *_: Truth(example.class_id),
    agreement=Measure(lambda _: Share("cosine to float", cosine_credit), per_point=2.5),
    checks=[Measure(lambda _: Neighbours(), per_point=10)],
    chance=lambda _: 15,
    samples_to_tell=32,
)
