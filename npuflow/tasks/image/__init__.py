"""A picture or a map out: upscaling, denoising, depth."""

from PIL import Image

from npuflow.basics.errors import InputError
from npuflow.calibration.images import read_picture
from npuflow.datasets.records import Example
from npuflow.runtime.errors import UnreadablePictureError
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import Picture
from npuflow.store.input_log import InputLog
from npuflow.tasks.image.fidelity import Fidelity
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Truth


def _target(example: Example, framing: Framing, processing: Processing, inputs: InputLog) -> Truth:
    assert example.picture
    try:
        target: Image.Image = read_picture(example.picture, None, inputs)
    except UnreadablePictureError as error:
        raise InputError(f"The target {example.picture} cannot be read ({error}). Mend or remove it.") from error
    return Truth(target)


TASK = Task(
    labels=["pictures"],
    unit="half a dB of PSNR",
    labelled=Measure(lambda _: Fidelity(), per_point=0.5),
    truth=_target,
    outputs_per_point=0.25,
    chance=lambda _: 12,
    in_picture=Picture.in_picture,
)
