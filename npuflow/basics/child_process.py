"""A second Python process that runs our functions, so that a native crash there is only an error here."""

import atexit
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from logging.handlers import QueueHandler
from pathlib import Path
from typing import IO, Any

from npuflow.basics.errors import NpuflowError, one_line
from npuflow.basics.system import is_windows

log = logging.getLogger(__name__)

# CREATE_NO_WINDOW: the child gets a hidden console of its own, which Ctrl-C and the closing of ours do not reach.
_OWN_CONSOLE = 0x08000000


class ChildDiedError(NpuflowError):
    """The child ended without answering."""


class ChildProcess:
    """Calls `module:function` in a child process that is kept between calls and replaced when it dies."""

    def __init__(self, preload: str = "", grace_seconds: float = 0) -> None:
        self._preload = preload
        self._grace_seconds = grace_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._busy = False

    def start(self) -> subprocess.Popen[bytes]:
        """Start now, so that the child's imports overlap with the caller's."""
        if self._process is None or self._owner != os.getpid() or self._process.poll() is not None:
            home = str(Path(__file__).parents[2])
            boot = f"import sys; sys.path.append({home!r}); from npuflow.basics.child_process import serve; serve()"
            self._owner = os.getpid()
            self._output = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the child
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", boot, self._preload, str(self._grace_seconds)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                start_new_session=True,  # Ctrl-C reaches only us, and we end the child in order
                creationflags=_OWN_CONSOLE if is_windows() and self._grace_seconds else 0,
            )
            atexit.register(self.stop)
        return self._process

    def call(self, function: str, *arguments: object) -> Any:
        with self._lock:
            process = self.start()
            assert process.stdin and process.stdout
            self._busy = True
            try:
                pickle.dump(
                    (function, arguments, log.isEnabledFor(logging.DEBUG)), process.stdin, pickle.HIGHEST_PROTOCOL
                )
                process.stdin.flush()
                succeeded, value = _receive(process.stdout)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
                raise ChildDiedError(self._last_words(process)) from error
            except BaseException:
                self.stop()
                raise
            self._busy = False
        if succeeded:
            return value
        raise value

    def release(self) -> None:
        """Give back the child's memory once no call is under way. The next call starts another child."""
        with self._lock:
            self.stop()

    def stop(self) -> None:
        """End the child. A busy one is interrupted and given its grace to clean up."""
        process = self._process
        self._process = None
        atexit.unregister(self.stop)
        if process is None or self._owner != os.getpid():
            return
        assert process.stdin
        with suppress(OSError):
            process.stdin.close()
        if self._busy:
            if not is_windows():  # there it kills outright, and the closed pipe is the only request to leave
                process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(self._grace_seconds)
        process.kill()
        process.wait()

    def _last_words(self, process: subprocess.Popen[bytes]) -> str:
        code = process.wait()
        assert self._output
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 20_000))
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        log.debug("The child process's last output:\n%s", "\n".join(lines))
        ending = f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        return f"the process ended with {ending}" + (f" ({one_line(lines[-1])})" if lines else "")


def _receive(answers: IO[bytes]) -> tuple[bool, Any]:
    """The child's answer. Its log records come first, and join this process's log."""
    while isinstance(message := pickle.load(answers), logging.LogRecord):
        logging.getLogger(message.name).handle(message)
    succeeded, value = message
    return succeeded, value


class _Answers:
    """The child's end of the pipe, as the queue of a logging handler too."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock:
            self._pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._pipe.flush()


def serve() -> None:
    """The child's loop."""
    questions = os.fdopen(os.dup(0), "rb")
    answers = _Answers(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # libraries that print must not corrupt the answers
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    calls: queue.SimpleQueue[tuple[str, tuple[object, ...], bool]] = queue.SimpleQueue()

    def leave(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit(143)

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(questions))
        # The parent is gone, or wants us gone: unwind, removing any container.
        if is_windows():  # there `os.kill` runs no handler, so it comes only after the grace
            signal.raise_signal(signal.SIGTERM)
            calls.put(("os:getpid", (), False))  # a signal alone does not wake an idle loop
            time.sleep(float(sys.argv[2]))
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, leave)
    if hasattr(signal, "SIGHUP"):  # a logout may send it to every process; the parent decides, and ends us in order
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=listen, daemon=True).start()
    if sys.argv[1]:
        import_module(sys.argv[1])
    ours = logging.getLogger("npuflow")
    ours.addHandler(QueueHandler(answers))  # type: ignore[arg-type]  # it only puts
    ours.propagate = False
    while True:
        function, arguments, debug = calls.get()
        ours.setLevel(logging.DEBUG if debug else logging.WARNING)
        answers.put_nowait(_answer(function, arguments))


def _answer(function: str, arguments: tuple[object, ...]) -> tuple[bool, object]:
    module, name = function.split(":")
    try:
        return True, getattr(import_module(module), name)(*arguments)
    except NpuflowError as error:
        log.debug("%s failed in the child process", function, exc_info=True)
        return False, error
    except Exception as error:  # other libraries' errors may not survive pickling
        log.debug("%s failed in the child process", function, exc_info=True)
        return False, NpuflowError(f"{type(error).__name__}: {one_line(error, 600)}")
