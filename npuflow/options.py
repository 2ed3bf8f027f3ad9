"""Every setting, declared once: the CLI's flags, the API's keywords and the build config all come from here."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from npuflow.basics.errors import InputError, suggest
from npuflow.basics.field_docs import DocumentedModel
from npuflow.basics.text import parse_size
from npuflow.runtime.heads import HEAD_NAMES

DEFAULT_IMAGE = "kneron/toolchain:v0.33.1"
DEFAULT_AIM = 1.0
FIRST_USER_MODEL_ID = 32768
TASK_NAMES = (  # each is a folder in npuflow/tasks
    *("classify", "detect", "segment", "pose", "instances", "oriented"),
    *("keypoints", "embed", "text", "image", "values"),
)
PER_INPUT_KEYS = ("input_kind", "norm", "mean", "std", "color", "resize", "crop_share", "interpolation", "bit_depth")
ONLY_INPUT = ""  # the key for a value given without an input's name


def _word(value: object) -> object:
    return re.sub(r"[ _]", "-", value.strip().lower()) if isinstance(value, str) else value


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _numbers(value: object) -> object:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int | float) else value


def _shapes(value: object) -> object:
    if isinstance(value, list | tuple) and value and all(isinstance(size, int) for size in value):
        return {ONLY_INPUT: value}
    if isinstance(value, Mapping):
        return {name: _shape(shape) for name, shape in value.items()}
    if not isinstance(value, str | list | tuple):
        return value
    shapes = {}
    for text in [value] if isinstance(value, str) else value:
        match = re.fullmatch(r"(?:(.+)[=:])?([^=:]+)", str(text).strip())
        if not match:
            raise ValueError("write it as NAME=1x3x224x224")
        shapes[match[1] or ONLY_INPUT] = _shape(match[2])
    return shapes


def _shape(value: object) -> object:
    if not isinstance(value, str):
        return value
    sizes = re.split(r"\s*[x,×]\s*", value.strip("[]() ").lower())
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"{value!r} is not a shape such as 1x3x224x224")
    return sizes


def _pins(value: object) -> object:
    if isinstance(value, str | list | tuple):
        pairs = [str(text).rpartition("=") for text in ([value] if isinstance(value, str) else value)]
        if not all(name.strip() for name, _, _ in pairs):
            raise ValueError("write it as NAME=VALUE, such as sr=16000")
        value = {name.strip(): numbers for name, _, numbers in pairs}
    if not isinstance(value, Mapping):
        return value
    listed = {name: _numbers(numbers) for name, numbers in value.items()}
    return {name: list(map(_pinned, own)) if isinstance(own, list | tuple) else own for name, own in listed.items()}


def _pinned(value: object) -> int | float:
    text = str(value).lower()
    text = {"true": "1", "false": "0"}.get(text, text)
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", text):
        raise ValueError(f"{value!r} is not a number, true or false")
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _cut(value: object) -> object:
    if value is False or (isinstance(value, str) and value.lower() == "none"):
        return None
    if value is True:
        raise ValueError("write auto, or the names of tensors")
    if isinstance(value, int | list | tuple):  # older exporters number their tensors
        return [_text(name) for name in ([value] if isinstance(value, int) else value)]
    if isinstance(value, str):
        return "auto" if value.lower() == "auto" else [name.strip() for name in value.split(",") if name]
    return value


def _per_input(value: object) -> object:
    return {ONLY_INPUT: value} if isinstance(value, str | Path) else value


def _size(value: object) -> object:
    return parse_size(value) if isinstance(value, str) else value


def _text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


def _decoder(value: str | None) -> str | None:
    if value is None or re.fullmatch(r"(?i).+\.py:\w+", value):
        return value
    if value.lower() not in HEAD_NAMES:
        raise ValueError(f"write one of {', '.join(HEAD_NAMES)}, or FILE.py:FUNCTION, not {value!r}")
    return value.lower()


def _input_settings(value: object) -> object:
    """From NAME.KEY=VALUE texts or a mapping, to the checked settings of each input."""
    if isinstance(value, str | list | tuple):
        assigned: dict[str, dict[str, object]] = {}
        for text in [value] if isinstance(value, str) else value:
            if not (match := re.fullmatch(r"(.+)\.([\w-]+)=(.*)", str(text))):
                raise ValueError(f"write it as NAME.KEY=VALUE, not {text!r}")
            assigned.setdefault(match[1], {})[match[2]] = match[3]
        value = assigned
    if not isinstance(value, Mapping) or not all(isinstance(own, Mapping) for own in value.values()):
        return value
    checked = {}
    for name, own in value.items():
        given = {str(key).replace("-", "_"): item for key, item in own.items()}
        for key in given.keys() - set(PER_INPUT_KEYS):
            raise ValueError(f"{key!r} cannot be set for one input; these can: {', '.join(PER_INPUT_KEYS)}")
        try:
            parsed = parse_options(CalibrationOptions, {"norm": "none"} | given)
        except InputError as error:
            raise ValueError(f"for input {name!r}: {str(error).rstrip('.')}") from None
        checked[name] = parsed.model_dump(mode="json", include=set(given))
    return checked


Word = BeforeValidator(_word)
Shapes = Annotated[
    dict[str, Annotated[list[Annotated[int, Field(ge=1, lt=2**31)]], Field(max_length=16)]],
    BeforeValidator(_shapes, json_schema_input_type=str | list[int | str] | dict[str, str | list[int]]),
]
Numbers = Annotated[
    Annotated[list[float], Field(min_length=1)] | None,
    BeforeValidator(_numbers, json_schema_input_type=str | float | list[float] | None),
]
CutChoice = Annotated[
    Literal["auto"] | Annotated[list[str], Field(min_length=1)] | None,
    BeforeValidator(_cut, json_schema_input_type=str | int | list[str | int] | Literal[False] | None),
]
Pins = Annotated[
    dict[str, Annotated[list[int | float], Field(min_length=1)]],
    BeforeValidator(_pins, json_schema_input_type=str | list[str] | dict[str, str | bool | float | list[float]]),
]
Sources = Annotated[dict[str, Path], BeforeValidator(_per_input, json_schema_input_type=str | dict[str, str])]
Size = Annotated[
    Annotated[int, Field(ge=1)] | None,
    BeforeValidator(_size, json_schema_input_type=str | int | None),
]
PerInput = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_input_settings, json_schema_input_type=list[str] | dict[str, dict[str, Any]]),
]
# Not a Path, which drops the `./` that tells a file here from a program on PATH.
Program = Annotated[str | None, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
if TYPE_CHECKING:
    TaskChoice = str
else:
    TaskChoice = Literal["auto", *TASK_NAMES, "none"]
Precision = Literal["int8", "int16", "mix-light", "mix-balance", "mixbw"]
EdgeWidth = Annotated[Literal["int8", "int16"] | None, Word]


class Settings(DocumentedModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    def changed(self, changes: Mapping[str, object]) -> Self:
        """With some settings given anew. None takes a setting back to its default."""
        return parse_options(type(self), {key: getattr(self, key) for key in self.model_fields_set} | dict(changes))

    def only(self, group: type["SettingsT"]) -> "SettingsT":
        """The settings of one group alone, so that a stage cannot read any that it did not declare."""
        given = self.model_fields_set & group.model_fields.keys()
        return group.model_construct(given, **{key: getattr(self, key) for key in group.model_fields})


class SourceOptions(Settings):
    input_shape: Shapes = Field(default_factory=dict)
    """An input's shape, as NAME=1x3x224x224. Repeat it for several inputs."""
    weights: Path | None = None
    """A file of trained weights, for a model given as timm:NAME or module:callable."""
    trust_pickle: bool = False
    """Load a model that was saved as pickled Python objects. Such a file can run any code."""
    compare_export: bool = True
    """Refuse an export whose results differ from the framework's own."""


class PixelOptions(Settings):
    norm: Annotated[Literal["yolo", "kneron", "tensorflow", "none"], Word] = "yolo"
    """How pixels were scaled in training: yolo (x/255), kneron (x/256-0.5), tensorflow (x/127.5-1) or none."""
    mean: Numbers = None
    """The mean of each channel, subtracted after the scaling, such as 0.485,0.456,0.406."""
    std: Numbers = None
    """The deviation of each channel, divided by after the mean, such as 0.229,0.224,0.225."""
    color: Annotated[Literal["rgb", "bgr"], Word] = "rgb"
    """The channel order that the model expects: rgb or bgr."""
    input_kind: Annotated[Literal["auto", "image", "array"], Word] = "auto"
    """Say `array` for an input that is shaped like an image and is none, such as a spectrogram."""
    per_input: PerInput = Field(default_factory=dict)
    """A preprocessing setting for one of several inputs, such as depth.norm=none. Repeat it for more."""
    embed_norm: bool = False
    """Put mean, deviation and channel order into the model, so that the device can feed it."""
    device_mode: Annotated[Literal["yolo", "kneron", "tensorflow"] | None, Word] = None
    """For --embed-norm: the device's scaling that feeds the model. kneron keeps all 8 bits of a pixel."""

    @model_validator(mode="after")
    def _normalization_makes_sense(self) -> Self:
        if self.std and min(self.std) <= 0:
            raise ValueError("std must be above 0")
        if self.device_mode and not self.embed_norm:
            raise ValueError("device_mode says what feeds an embedded normalization, so it needs embed_norm")
        if self.norm != "none" and max(map(abs, self.mean or [0])) > 2:
            raise ValueError(
                f"mean is in 0-255 pixel units, but norm {self.norm} scales pixels first; set norm to none"
            )
        return self


class GraphOptions(PixelOptions, SourceOptions):
    cut: CutChoice = None
    """Leave the last layers, which often suit the NPU badly, to your computer. Write auto, or tensors to cut at."""
    cut_sigmoid: bool = False
    """Leave each output's last Sigmoid to your computer, so that rare high scores are not clipped."""
    cut_front: CutChoice = None
    """Leave the first layers, such as a Cast or a spectrogram, to your computer. Write auto, or tensors."""
    rewrite: bool = True
    """Replace operators that the chip lacks with others that give the same result."""
    equalize: bool = False
    """Even out the ranges of channels between layers, so that 8 bits lose less. No float result changes."""
    approximate: bool = False
    """Also allow replacements that are only close, such as Erf from Tanh. Their error is reported."""
    channels_first: bool = False
    """Change inputs that have their channels last (NHWC) to channels first (NCHW)."""
    pin: Pins = Field(default_factory=dict)
    """Fix an input to a constant, such as sr=16000, so that branches on it go away. Repeat it for more."""


class CalibrationOptions(PixelOptions):
    calib: Sources = Field(default_factory=dict)
    """Sample inputs like those that the device will see: a folder, list file, .npy or .npz. Or NAME=PATH."""
    resize: Annotated[Literal["stretch", "letterbox", "corner", "crop", "squash", "border"], Word] = "stretch"
    """How images get their size: stretch, letterbox, corner (padded right and below), crop, squash or border."""
    crop_share: float = Field(default=1.0, ge=0.1, le=2)
    """For crop, squash and border: the share that is kept, such as 0.875. Over 1, the picture is padded."""
    interpolation: Annotated[Literal["bilinear", "bicubic"], Word] = "bilinear"
    """How images are resized."""
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    """How many bits of a 16-bit image file are in use, such as 10 or 12."""
    max_samples: int = Field(default=500, ge=1)
    """Use at most this many samples, picked by the seed."""
    seed: int = Field(default=0, ge=0)
    """Seed for picking samples and for synthetic ones."""


class TaskOptions(Settings):
    task: Annotated[TaskChoice, Word] = "auto"
    """What the outputs mean, for measuring accuracy. auto works it out, and none measures nothing."""
    decode: Annotated[str | None, AfterValidator(_decoder)] = Field(
        default=None, description=f"How outputs become results: {', '.join(HEAD_NAMES)}, or FILE.py:FUNCTION."
    )
    labels: Path | None = None
    """A file with the model's class names, one a line."""

    @property
    def own_decoder(self) -> tuple[Path, str] | None:
        """The file and the function, when `decode` names the user's."""
        file, _, function = (self.decode or "").rpartition(":")
        return (Path(file).expanduser(), function) if file else None


class ScoreOptions(TaskOptions):
    data: Path | None = None
    """Labelled data to measure accuracy on: a data.yaml, COCO JSON, list file or folder."""
    score_samples: int | None = Field(default=None, ge=1)
    """Score at most this many samples. The toolchain takes seconds for each, and scores 64 unless told."""
    threshold: float | None = Field(default=None, gt=0, lt=1)
    """The score from which your application counts a detection (0.25 unless given). `run` and packages keep it."""


class GoalOptions(Settings):
    auto: bool | None = None
    """Choose the fastest build that stays accurate. --no-auto builds exactly what was given. Else faults are mended."""
    time_budget: float | None = Field(default=None, gt=0)
    """The seconds after which a search takes the best that it has found."""
    max_drop: float | None = Field(default=None, ge=0, le=100)
    """The points of accuracy that may be lost: the aim of the verdict and of a search (1 unless given), and a gate."""

    @property
    def aim(self) -> float:
        return DEFAULT_AIM if self.max_drop is None else self.max_drop


class PrecisionOptions(Settings):
    precision: Annotated[Precision, Word] = "int8"
    """int8 is fastest and int16 most exact. mix-light, mix-balance and mixbw use some of each."""
    datapath_width: Annotated[Precision | None, Word] = None
    """Another precision for the values that pass between layers."""
    weight_width: Annotated[Precision | Literal["int4"] | None, Word] = None
    """Another precision for the weights, which may also be int4."""
    input_width: EdgeWidth = None
    """int8 or int16 for the model's inputs."""
    output_width: EdgeWidth = None
    """int8 or int16 for the model's outputs."""
    cpu_width: EdgeWidth = None
    """int8 or int16 for CPU nodes."""
    flops_ratio: float = Field(default=0.2, gt=0, le=1)
    """For mixbw: the share of the work done in 16 bits."""
    wide_nodes: list[str] = Field(default_factory=list)
    """On kdp730, run this node in 16 bits. Repeat it for several."""
    fit: Path | None = None
    """Estimate FPS with this fit to your own builds, from `npuflow estimates fit`."""


class QuantizeOptions(Settings):
    min_snr: float | None = None
    """Pick the fastest precision whose simulated signal-to-noise ratio (SNR) reaches this many dB."""
    range_method: Annotated[Literal["percentage", "mmse"], Word] = "percentage"
    """How each range is chosen: to cover a percentage of the values, or for the least error (mmse)."""
    percentage: float = Field(default=0.999, gt=0.5, le=1)
    """The share of values that an 8-bit range covers."""
    percentage_16b: float | None = Field(default=None, gt=0.5, le=1)
    """The share of values that a 16-bit range covers; 0.999999 unless percentage is higher."""
    percentile: float = Field(default=0.001, ge=0, lt=0.5)
    """For mmse: the share of values that count as outliers."""
    outlier_factor: float = Field(default=1.0, gt=0)
    """For mmse: a higher factor keeps more outliers within the range."""
    quantize_mode: Annotated[Literal["default", "post-sigmoid"], Word] = "default"
    """Choose post-sigmoid when every output's last Sigmoid was cut off."""
    optimize: int = Field(default=0, ge=0, le=4)
    """How hard the toolchain adjusts biases to make up for rounding, from 0 (not at all) to 4."""
    verify: bool = False
    """Check on a few samples that the toolchain's float, quantized (BIE) and compiled (NEF) models agree."""


class NefOptions(Settings):
    model_id: int | None = Field(default=None, ge=0, lt=2**31)
    """The model's id in the NEF; 32768 and up by default."""
    model_version: Annotated[
        str, Field(pattern="^[0-9a-fA-F]{1,4}$"), BeforeValidator(_text, json_schema_input_type=str | int)
    ] = "0001"
    """The model's version, up to four hex digits."""
    input_format: Annotated[Annotated[str, Field(pattern=r"^\w+$")] | None, BeforeValidator(_upper)] = None
    """kdp730: the input layout, such as 4W4C8B or HW4C8B_DROP_A."""
    tiling: Annotated[Literal["default", "deep-search"], Word] = "default"
    """How layers are cut into pieces for the NPU. deep-search takes longer and may find a faster way."""
    weight_compress: bool = False
    """Compress the weights in the NEF."""
    dedicated_output_buffer: bool = True
    """Give each model in the NEF its own output buffer."""
    encrypt: Annotated[Literal["custom", "efuse"] | None, Word] = None
    """Encrypt the NEF: custom (Kneron's mode 1) or efuse (mode 2)."""
    key_file: Path | None = None
    """A file that holds the hex key; otherwise NPUFLOW_ENCRYPTION_KEY."""
    key_material: Path | None = None
    """For custom encryption: the file that Kneron calls key_file."""


class RunOptions(Settings):
    backend: Annotated[Literal["auto", "toolchain", "simulator"], Word] = "auto"
    """What builds the model. auto takes Kneron's toolchain if it is there, and otherwise the simulator."""
    image: str | None = None
    """The toolchain's container image; otherwise NPUFLOW_IMAGE or kneron/toolchain."""
    toolchain_python: Program = None
    """When you work inside Kneron's image: the Python that has the toolchain. No container is started."""
    pull: bool = False
    """Download the toolchain's image (several GB) when it is missing."""
    timeout: float = Field(default=14400, gt=0, le=1e6)
    """Seconds that the toolchain may take."""
    memory: Size = None
    """The most memory that the toolchain's container may use, such as 20G."""
    threads: int = Field(default=4, ge=1, le=256)
    """Threads for the toolchain's quantization."""
    cache: bool = True
    """Reuse and keep results in the cache."""


class DeviceOptions(Settings):
    device_python: Program = None
    """A Python that has Kneron's kp package, when this one has not."""
    firmware: Path | None = None
    """The firmware folder of Kneron PLUS, for chips that need it uploaded; otherwise KNERON_FIRMWARE."""
    port: int | None = None
    """The device's USB port id; by default the first free device of the build's chip."""


class CheckOptions(PrecisionOptions, GraphOptions):
    """The settings of `check` and `prepare`."""


class Options(RunOptions, NefOptions, QuantizeOptions, GoalOptions, ScoreOptions, CheckOptions, CalibrationOptions):
    """The settings of `compile`."""

    def values(self, *groups: type[Settings]) -> dict[str, Any]:
        """The settings of some groups, as JSON values."""
        return self.model_dump(mode="json", include={key for group in groups for key in group.model_fields})


# One NEF is made by one toolchain call, so its models must agree on these.
SHARED_BY_A_NEF = (
    *RunOptions.model_fields,
    *("tiling", "weight_compress", "dedicated_output_buffer", "encrypt", "key_file", "key_material"),
)

SettingsT = TypeVar("SettingsT", bound=Settings)


def parse_options(kind: type[SettingsT], values: Mapping[str, object]) -> SettingsT:
    """Check keywords, explaining the first fault. None stands for the default."""
    try:
        return kind.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            raise InputError(f"Unknown setting {key!r}.{suggest(key, kind.model_fields)}") from None
        where = f"--{key.replace('_', '-')}" if key else "settings"
        raise InputError(f"Bad {where}: {explain(problem)}.") from None


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's complaints, in our words."""
    if problem["type"] == "value_error":
        return str(problem["msg"]).removeprefix("Value error, ")
    given = problem["input"]
    seen = repr(given)[:60] if isinstance(given, str | int | float | None) else f"a {type(given).__name__}"
    return f"{problem['msg'].replace('Input should', 'it should')}, not {seen}"


BUILD_USER_SETTINGS = (
    "task",
    "decode",
    "labels",
    "resize",
    "crop_share",
    "bit_depth",
    "image",
    "toolchain_python",
    "timeout",
    "memory",
)
"""What the commands that use a finished build may set."""
