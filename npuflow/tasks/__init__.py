"""What a model's outputs mean. A task is one folder here, whose `TASK` lists its parts, and a name in `TASK_NAMES`."""

from importlib import import_module

from npuflow.basics.errors import InputError
from npuflow.options import TASK_NAMES
from npuflow.tasks.record import Task


def task_named(name: str) -> Task:
    if name not in TASK_NAMES:
        raise InputError(f"The task {name!r} is not known. These are: {', '.join(TASK_NAMES)}.")
    task: Task = import_module(f"{__name__}.{name}").TASK
    return task
