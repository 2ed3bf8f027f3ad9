"""The NEF, the toolchain that makes it, and the device that runs it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from npuflow.options.base import Settings, Size, Word, as_text

DEFAULT_IMAGE = "kneron/toolchain:v0.33.1"
FIRST_USER_MODEL_ID = 32768


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _ports(value: object) -> object:
    listed = list(value) if isinstance(value, list | tuple) else [value]
    if value is None or listed == ["all"]:
        return value and "all"
    if not all(str(port).isdecimal() for port in listed):
        raise ValueError("give USB port ids, or all")
    return listed


# Not a Path, which drops the `./` that tells a file here from a program on PATH.
Program = Annotated[str | None, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]


class NefOptions(Settings):
    model_id: int | None = Field(
        default=None, ge=0, lt=2**31, description="The model's id in the NEF; 32768 and up by default."
    )
    model_version: Annotated[
        str, Field(pattern="^[0-9a-fA-F]{1,4}$"), BeforeValidator(as_text, json_schema_input_type=str | int)
    ] = Field(default="0001", description="The model's version, up to four hex digits.")
    input_format: Annotated[Annotated[str, Field(pattern=r"^\w+$")] | None, BeforeValidator(_upper)] = Field(
        default=None, description="kdp730: the input layout, such as 4W4C8B or HW4C8B_DROP_A."
    )
    tiling: Annotated[Literal["default", "deep-search"], Word] = Field(
        default="default",
        description="How layers are cut into pieces for the NPU. deep-search takes longer and may find a faster way.",
    )
    weight_compress: bool = Field(default=False, description="Compress the weights in the NEF.")
    dedicated_output_buffer: bool = Field(default=True, description="Give each model in the NEF its own output buffer.")
    encrypt: Annotated[Literal["custom", "efuse"] | None, Word] = Field(
        default=None, description="Encrypt the NEF: custom (Kneron's mode 1) or efuse (mode 2)."
    )
    key_file: Path | None = Field(
        default=None, description="A file that holds the hex key; otherwise NPUFLOW_ENCRYPTION_KEY."
    )
    key_material: Path | None = Field(
        default=None, description="For custom encryption: the file that Kneron calls key_file."
    )


class RunOptions(Settings):
    backend: Annotated[Literal["auto", "toolchain", "simulator"], Word] = Field(
        default="auto",
        description="What builds the model. auto takes Kneron's toolchain if it is there, and otherwise the simulator.",
    )
    image: str | None = Field(
        default=None, description="The toolchain's container image; otherwise NPUFLOW_IMAGE or kneron/toolchain."
    )
    toolchain_python: Program = Field(
        default=None,
        description="When you work inside Kneron's image: the Python that has the toolchain. No container is started.",
    )
    pull: bool = Field(default=False, description="Download the toolchain's image (several GB) when it is missing.")
    timeout: float = Field(default=14400, gt=0, le=1e6, description="Seconds that the toolchain may take.")
    memory: Size = Field(
        default=None, description="The most memory that the toolchain's container may use, such as 20G."
    )
    threads: int = Field(default=4, ge=1, le=256, description="Threads for the toolchain's quantization.")
    cache: bool = Field(default=True, description="Reuse and keep results in the cache.")


class DeviceOptions(Settings):
    device_python: Program = Field(
        default=None, description="A Python that has Kneron's kp package, when this one has not."
    )
    firmware: Path | None = Field(
        default=None,
        description="The firmware folder of Kneron PLUS, for chips that need it uploaded; otherwise KNERON_FIRMWARE.",
    )
    port: Annotated[list[int] | Literal["all"] | None, BeforeValidator(_ports)] = Field(
        default=None,
        description="A device's USB port id; by default the first free one. Repeat it, or say all, to share the "
        "frames.",
    )
