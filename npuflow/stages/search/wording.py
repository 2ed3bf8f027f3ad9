"""How each choice of the search is told to the user."""

from collections.abc import Mapping
from typing import Any

from npuflow.basics.text import plural
from npuflow.graph.prepared import Prepared
from npuflow.judge.command_line import setting_flags
from npuflow.report.search import Choice

SUITS_THE_HOST = "That part suits the NPU badly."
EMBEDDED = Choice(
    name="the normalization inside",
    settings={"embed_norm": True, "device_mode": "kneron"},
    what="The model now normalizes by itself: feed it RGB with the device's kneron mode.",
    why="No mode of the device gives its own preprocessing.",
    interface=True,
)


def moved(move: Mapping[str, Any], prepared: Prepared, name: str, why: str) -> Choice:
    if "channels_first" in move:
        what = "The input now has its channels first (NCHW)."
    elif "cut_front" in move:
        what = f"The NPU takes other inputs than the model's: the host first runs {name}.head.onnx."
    else:
        gives = (
            "logits in place of scores" if "cut_sigmoid" in move else plural(len(prepared.npu.outputs), "raw output")
        )
        what = f"The NPU gives {gives}, and the host runs {name}.tail.onnx to get the model's own outputs."
    return Choice(name=" ".join(setting_flags(move)), settings=dict(move), what=what, why=why, interface=True)


def refed(settings: Mapping[str, Any], why: str) -> Choice:
    what = f"The model is fed otherwise than was assumed: {' '.join(setting_flags(settings))}."
    return Choice(name="another feed", settings=dict(settings), what=what, why=why, interface=True)


def tuned(name: str, settings: Mapping[str, Any], why: str) -> Choice:
    """Whoever reads or writes the device's buffers must know of a width at the model's edge."""
    widens_outputs = settings.get("output_width") == "int16"
    return Choice(
        name=name, settings=dict(settings), what=f"It is quantized with {name}.", why=why, interface=widens_outputs
    )
