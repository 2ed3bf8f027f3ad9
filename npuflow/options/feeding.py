"""How samples are chosen, and how a picture becomes the model's input."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from npuflow.options.base import ONLY_INPUT, Settings, Word, as_list, explain, without_none

PER_INPUT_KEYS = ("input_kind", "norm", "mean", "std", "color", "resize", "crop_share", "interpolation", "bit_depth")


def _per_input(value: object) -> object:
    return {ONLY_INPUT: value} if isinstance(value, str | Path) else value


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
            parsed = CalibrationOptions.model_validate({"norm": "none"} | without_none(given))
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"for {'.'.join(map(str, (name, *problem['loc'][:1])))}, {explain(problem)}") from None
        checked[name] = parsed.model_dump(mode="json", include=set(given))
    return checked


Numbers = Annotated[
    Annotated[list[float], Field(min_length=1)] | None,
    BeforeValidator(as_list, json_schema_input_type=str | float | list[float] | None),
]
Sources = Annotated[dict[str, Path], BeforeValidator(_per_input, json_schema_input_type=str | dict[str, str])]
PerInput = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_input_settings, json_schema_input_type=list[str] | dict[str, dict[str, Any]]),
]


class PixelOptions(Settings):
    norm: Annotated[Literal["yolo", "kneron", "tensorflow", "none"], Word] = Field(
        default="yolo",
        description="How pixels were scaled in training: yolo (x/255), kneron (x/256-0.5), tensorflow (x/127.5-1) or "
        "none.",
    )
    mean: Numbers = Field(
        default=None, description="The mean of each channel, subtracted after the scaling, such as 0.485,0.456,0.406."
    )
    std: Numbers = Field(
        default=None, description="The deviation of each channel, divided by after the mean, such as 0.229,0.224,0.225."
    )
    color: Annotated[Literal["rgb", "bgr"], Word] = Field(
        default="rgb", description="The channel order that the model expects: rgb or bgr."
    )
    input_kind: Annotated[Literal["auto", "image", "array"], Word] = Field(
        default="auto",
        description="Say `array` for an input that is shaped like an image and is none, such as a spectrogram.",
    )
    per_input: PerInput = Field(
        default_factory=dict,
        description="A preprocessing setting for one of several inputs, such as depth.norm=none. Repeat it for more.",
    )
    embed_norm: bool = Field(
        default=False,
        description="Put mean, deviation and channel order into the model, so that the device can feed it.",
    )
    device_mode: Annotated[Literal["yolo", "kneron", "tensorflow"] | None, Word] = Field(
        default=None,
        description="For --embed-norm: the device's scaling that feeds the model. kneron keeps all 8 bits of a pixel.",
    )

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


class CalibrationOptions(PixelOptions):
    calib: Sources = Field(
        default_factory=dict,
        description="Sample inputs like those that the device will see: a folder, list file, .npy or .npz. Or "
        "NAME=PATH.",
    )
    resize: Annotated[Literal["stretch", "letterbox", "corner", "crop", "squash", "border"], Word] = Field(
        default="stretch",
        description="How images get their size: stretch, letterbox, corner (padded right and below), crop, squash or "
        "border.",
    )
    crop_share: float = Field(
        default=1.0,
        ge=0.1,
        le=2,
        description="For crop, squash and border: the share that is kept, such as 0.875. Over 1, the picture is "
        "padded.",
    )
    interpolation: Annotated[Literal["bilinear", "bicubic"], Word] = Field(
        default="bilinear", description="How images are resized."
    )
    bit_depth: int | None = Field(
        default=None, ge=8, le=16, description="How many bits of a 16-bit image file are in use, such as 10 or 12."
    )
    max_samples: int = Field(default=500, ge=1, description="Use at most this many samples, picked by the seed.")
    seed: int = Field(default=0, ge=0, description="Seed for picking samples and for synthetic ones.")
