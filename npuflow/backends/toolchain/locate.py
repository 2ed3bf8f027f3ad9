"""Find the toolchain that the settings ask for."""

import os
from typing import TYPE_CHECKING

from npuflow.basics.errors import InputError, ToolchainUnavailableError
from npuflow.basics.progress import Event, Progress
from npuflow.options import RunOptions

if TYPE_CHECKING:  # `check` with the simulator needs nothing of it
    from npuflow.backends.toolchain.interface import Toolchain

IMAGE_VARIABLE = "NPUFLOW_IMAGE"
PYTHON_VARIABLE = "NPUFLOW_TOOLCHAIN_PYTHON"


def toolchain_python(options: RunOptions) -> str | None:
    from_environment = None if options.image else os.environ.get(PYTHON_VARIABLE)
    return options.toolchain_python or from_environment or None


def wanted_image(options: RunOptions) -> str | None:
    return options.image or os.environ.get(IMAGE_VARIABLE) or None


def locate(options: RunOptions, progress: Progress) -> "Toolchain | None":
    """None stands for the simulator: asked for, or the fallback of `auto` when there is no toolchain."""
    if options.backend == "simulator":
        return None
    if python := toolchain_python(options):
        from npuflow.backends.toolchain.in_place import InPlace

        if options.memory:
            raise InputError("--memory caps a container, and --toolchain-python runs without one. Leave one out.")
        return InPlace(python)
    from npuflow.backends.toolchain import engine  # docker is slow to import
    from npuflow.backends.toolchain.container import Container

    try:
        api = engine.connect()
        return Container(api, *engine.find_image(api, wanted_image(options), options.pull, progress))
    except ToolchainUnavailableError as error:
        if options.backend == "toolchain" or options.pull:
            raise
        progress(Event("backend", "Using the simulator: estimates only, and no NEF.", notice=True))
        progress(Event("backend", error.problem, notice=True))
        return None
