"""The one family of errors that the library raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from npuflow.runtime.errors import DeviceError, HostError, NoDeviceError


class NpuflowError(Exception):
    """The work could not be done. The message names the cause and the way out."""

    exit_code = 1


class InputError(NpuflowError):
    """A file or a setting is at fault."""

    exit_code = 2


class ToolchainUnavailableError(NpuflowError):
    """Kneron's toolchain was required and cannot be reached."""

    exit_code = 3

    def __init__(self, problem: str, advice: str = "", command: str = "") -> None:
        """`command` mends it, and is shown on a line of its own."""
        super().__init__(problem, advice, command)
        self.problem = problem
        self.advice = advice
        self.command = command

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}".strip() + (f"\n{self.command}" if self.command else "")


class DeviceUnavailableError(ToolchainUnavailableError):
    """A device was required, and it or Kneron's `kp` package cannot be reached."""


class Interrupted(BaseException):
    """The command line got this signal."""

    def __init__(self, number: int) -> None:
        self.number = number


def suggest(wrong: str, known: Iterable[str], count: int = 1) -> str:
    """A sentence offering the nearest known names, or nothing when none is near."""
    by_folded = {name.lower(): name for name in known}
    near = difflib.get_close_matches(wrong[:200].lower(), by_folded, n=count, cutoff=0.5)
    return f" Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?" if near else ""


def one_line(error: object, limit: int = 300) -> str:
    """Another library's message, short enough to quote."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 3] + "..."


@contextmanager
def file_errors(action: str, path: object) -> Iterator[None]:
    """Report a failed file operation as bad input that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action} {path}: {error.strerror or one_line(error)}.") from error
    except UnicodeEncodeError as error:
        raise InputError(f"Cannot {action} {path}: this locale lacks some of its letters. Set PYTHONUTF8=1.") from error


@contextmanager
def host_errors() -> Iterator[None]:
    """The runtime imports nothing of npuflow, so its errors are translated here."""
    try:
        yield
    except NoDeviceError as error:
        raise DeviceUnavailableError(
            str(error), "`npuflow doctor` checks the set-up, and --device-python names another Python."
        ) from error
    except DeviceError as error:
        raise NpuflowError(str(error)) from error
    except HostError as error:
        raise InputError(str(error)) from error
