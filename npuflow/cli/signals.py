"""Turn a signal into one orderly exit."""

import _thread
import os
import signal
import stat
import threading
from contextlib import suppress
from types import FrameType

from npuflow.basics.errors import Interrupted

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_HANGUP = getattr(signal, "SIGHUP", None)
_RETRY_SECONDS = 0.02


def unwind_on_signals() -> None:
    for number in _SIGNALS:
        if number != _HANGUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup has it ignored
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    if _is_importing(frame):  # a native module would turn the exception into an ImportError, or crash
        retry = threading.Timer(_RETRY_SECONDS, _raise_again, [number])
        retry.daemon = True
        retry.start()
        return
    for each in _SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(each, signal.SIG_IGN)
    if number == _HANGUP:
        _drop_lost_output()
    raise Interrupted(number)


def _drop_lost_output() -> None:
    """The terminal is gone, with any pipe's reader, and a failed write would cut the clean-up short."""
    for descriptor in (1, 2):
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(nowhere.fileno(), descriptor)


def _raise_again(number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # this also wakes a main thread that is waiting
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        _thread.interrupt_main(signal.Signals(number))


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
