"""Boxes with keypoints: people, and faces with landmarks."""

from npuflow.tasks.detect.agreement import agreement, checks, distance, finds_nothing
from npuflow.tasks.detect.average_precision import AveragePrecision, box_likeness
from npuflow.tasks.pose.similarity import labelled_poses, likeness_to_float, likeness_to_labels
from npuflow.tasks.record import Measure, Task

_MOST_POSES = 20  # in one picture, as COCO counts

TASK = Task(
    labels=["keypoints"],
    unit="a point of keypoint AP",
    labelled=Measure(lambda _: AveragePrecision("keypoint AP", likeness_to_labels, most=_MOST_POSES)),
    truth=labelled_poses,
    agreement=agreement("keypoint agreement", likeness_to_float),
    checks=[agreement("the boxes", box_likeness), *checks()],
    lifeless=finds_nothing,
    distance=distance,
)
