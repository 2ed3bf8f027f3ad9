"""Every setting, declared once: the CLI's flags, the API's keywords and the build config all come from here."""

from typing import Any

from npuflow.options.accuracy import DEFAULT_AIM, TASK_NAMES, GoalOptions, ScoreOptions, TaskOptions
from npuflow.options.base import ONLY_INPUT, Settings, Size, Word, explain, parse_options
from npuflow.options.feeding import PER_INPUT_KEYS, CalibrationOptions, PixelOptions
from npuflow.options.hardware import DEFAULT_IMAGE, FIRST_USER_MODEL_ID, DeviceOptions, NefOptions, RunOptions
from npuflow.options.model import GraphOptions, SourceOptions
from npuflow.options.precision import CureOptions, PrecisionOptions, QuantizeOptions


class CheckOptions(PrecisionOptions, GraphOptions):
    """The settings of `check` and `prepare`."""


class Options(
    RunOptions, NefOptions, QuantizeOptions, CureOptions, GoalOptions, ScoreOptions, CheckOptions, CalibrationOptions
):
    """The settings of `compile`."""

    def values(self, *groups: type[Settings]) -> dict[str, Any]:
        """The settings of some groups, as JSON values."""
        return self.model_dump(mode="json", include={key for group in groups for key in group.model_fields})


# One NEF is made by one toolchain call, so its models must agree on these.
SHARED_BY_A_NEF = (
    *RunOptions.model_fields,
    *("tiling", "weight_compress", "dedicated_output_buffer", "encrypt", "key_file", "key_material"),
)

TOOLCHAIN_SETTINGS = ("image", "toolchain_python", "timeout", "memory")
"""Which toolchain runs, and within what limits."""
READING_SETTINGS = (*TaskOptions.model_fields, "resize", "crop_share", "bit_depth")
"""How a finished build is fed and read."""
BUILD_USER_SETTINGS = (*READING_SETTINGS, *TOOLCHAIN_SETTINGS)
"""What the commands that use a finished build may set."""
