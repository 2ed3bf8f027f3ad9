"""The device's own image normalizations, which are the same on every chip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceMode:
    formula: str
    gain: float
    offset: float
    """The nominal value of a pixel p is p × gain + offset. That is what a model is trained and calibrated on."""
    radix: int
    subtracts: int
    divides: int
    """The device really gives the NPU the byte floor((p − subtracts) / divides), to be read with that radix."""
    plus_name: str
    """Its name in Kneron PLUS."""

    def byte_terms(self) -> tuple[float, float]:
        """The factor and the addend that turn a nominal value into one that rounds to the device's byte."""
        rounds_down = (self.divides - 1) / 2
        return 1 / (self.gain * self.divides), (-self.offset / self.gain - self.subtracts - rounds_down) / self.divides


DEVICE_MODES = {
    "kneron": DeviceMode(
        "x/256 - 0.5", 1 / 256, -0.5, radix=8, subtracts=128, divides=1, plus_name="KP_NORMALIZE_KNERON"
    ),
    "tensorflow": DeviceMode(
        "x/127.5 - 1", 1 / 127.5, -1.0, radix=7, subtracts=128, divides=1, plus_name="KP_NORMALIZE_TENSOR_FLOW"
    ),
    "yolo": DeviceMode("x/255", 1 / 255, 0.0, radix=7, subtracts=0, divides=2, plus_name="KP_NORMALIZE_YOLO"),
}
