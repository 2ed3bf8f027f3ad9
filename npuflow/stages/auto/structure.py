"""The choices that need no trials: the cuts, the order of the axes, the preprocessing, and how the device feeds it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from npuflow.calibration.samples import spread_over
from npuflow.calibration.source import SampleSource
from npuflow.errors import InputError
from npuflow.graph.input_changes import channel_last_inputs
from npuflow.graph.prepared import Prepared
from npuflow.options import CalibrationOptions, GraphOptions
from npuflow.progress import Event, Progress, silent
from npuflow.stages.recognize import HostSide, preprocessing_of
from npuflow.stages.score import float_scorer
from npuflow.stages.scoring_sets import read_labelled
from npuflow.stages.staging import Stager
from npuflow.tasks.scoring import ScoringSet

_SAMPLES_TO_LOOK_AT = 8
_LETTERBOXED = ("yolov5", "yolov8", "yolox")  # these families are trained that way


def choose_structure(stager: Stager, progress: Progress) -> dict[str, Any]:
    options = stager.model.options
    chosen: dict[str, Any] = {}

    def prepare(changes: Mapping[str, Any]) -> Prepared:
        return stager.preparer.varied(options.changed(chosen | dict(changes)).only(GraphOptions)).unverified(
            stager.chip
        )

    def is_open(*keys: str) -> bool:
        return not options.model_fields_set.intersection(keys)

    if is_open("channels_first") and options.input_kind != "array" and channel_last_inputs(prepare({}).whole):
        chosen["channels_first"] = True
    for key, part in (("cut", "tail"), ("cut_front", "head")):
        with suppress(InputError):  # a tensor of unknown shape may cross it
            if is_open(key) and getattr(prepare({key: "auto"}), part):
                chosen[key] = "auto"
    prepared = prepare({})
    source, host = stager.host_side(prepared, options.changed(chosen))
    if source.arrays_as_given or not host.preprocessing:
        return chosen
    origins = host.preprocessing[0].origins
    if origins["resize"] == "assumed" and host.processing.description["decoder"] in _LETTERBOXED:
        chosen["resize"] = "letterbox"
    if origins["scaling"] == "assumed" and len(prepared.takes.inputs) == 1:
        progress(Event("auto", "checking the preprocessing"))
        better = _better_preprocessing(stager, source, host)
        chosen |= {key: value for key, value in better.items() if is_open(key) and value is not None}
    images = preprocessing_of(prepared, options.changed(chosen).only(CalibrationOptions))
    feedable = (
        prepared.head is None
        and not channel_last_inputs(prepared.npu)
        and all(prepared.npu.dtype(name).kind == "f" for name in images if name in prepared.npu.inputs)
    )
    if is_open("embed_norm") and feedable and any(item.device_mode is None for item in images.values()):
        chosen |= {"embed_norm": True, "device_mode": "kneron"}
    return chosen


def _better_preprocessing(stager: Stager, source: SampleSource, host: HostSide) -> Mapping[str, Any]:
    """Only what the float model clearly shows: a higher score on labels, or objects where it found none."""
    options = stager.model.options
    if host.processing.task is None or not (options.calib or options.data):
        return {}
    if options.data:
        samples = (
            read_labelled(host, options.data, options.score_samples and 2 * options.score_samples, stager.inputs)
            .half(0)
            .samples
        )
    else:
        samples = ScoringSet(spread_over(len(source), _SAMPLES_TO_LOOK_AT), source.load, None, "")
    if samples.truth or host.processing.task == "detect":
        with float_scorer(host, samples, stager.inputs, False, silent) as (_, doubts):
            return doubts[0].settings if doubts else {}
    return {}
