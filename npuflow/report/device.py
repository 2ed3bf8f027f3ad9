"""The parts of a report that describe a NEF and the device's memory."""

from pydantic import Field

from npuflow.report.base import Part


class Memory(Part):
    ddr_bytes: int | None = None
    limit_bytes: int | None = None
    estimated: bool = False
    parts: dict[str, int] = Field(default_factory=dict)
    """Bytes of `input`, `output`, `work`, `commands`, `weights` and `setup`."""
    start_address: int | None = None
    end_address: int | None = None
    flash_bytes: int | None = None
    flash_limit_bytes: int | None = None


class NefTensor(Part):
    """A real value is the stored integer / (scale × 2^radix)."""

    name: str | None = None
    shape: list[int] = Field(default_factory=list)
    onnx_shape: list[int] | None = None
    layout: str | None = None
    format_code: int | None = None
    bits: int | None = None
    radix: list[int] = Field(default_factory=list)
    scale: list[float] = Field(default_factory=list)
    channel_axis: int | None = None
    stride: list[int] | None = None
    device_modes: list[str] | None = None
    """For an input: the device's normalizations that can feed it."""


class NefModel(Part):
    id: int | None = None
    name: str | None = None
    version: int | str | None = None
    inputs: list[NefTensor] = Field(default_factory=list)
    outputs: list[NefTensor] = Field(default_factory=list)
    memory: dict[str, int] = Field(default_factory=dict)
    addresses: dict[str, int] = Field(default_factory=dict)


class Nef(Part):
    size_bytes: int
    sha256: str
    file_crc: int
    models_crc: int | None = None
    checksums_ok: bool
    encryption: str
    kn_number: int | None = None
    compiler_version: str | None = None
    toolchain_version: str | None = None
    format_version: str | None = None
    body: str | None = None
    """`legacy`, `flatbuffer` or `kne`; null when only the header could be read."""


class DeviceRun(Part):
    """What was measured on a USB device."""

    port: int | None = None
    ports: list[int] = Field(default_factory=list)
    """Of all the devices that shared the frames."""
    inference: str
    """`image` when the device normalized the frames, and `data` when the host did."""
    frames: int
    fps: float | None = None
    """Over the time in which a frame was in flight, USB included."""
    npu_ms: float | None = None
    """The device's own figure for one inference."""
    estimated_fps: float | None = None
    """The build's figure, which leaves out USB and CPU time."""
    simulator_agreement_db: float | None = None
    """The SNR of the worst output against npuflow's simulator."""
