"""A second Python process that runs our functions, so that a native crash there is only an error here."""

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from npuflow.errors import NpuflowError, one_line


class HelperDiedError(NpuflowError):
    """The helper ended without answering."""


class Helper:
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
            home = str(Path(__file__).parent.parent)
            boot = f"import sys; sys.path.append({home!r}); from npuflow.helper import serve; serve()"
            self._owner = os.getpid()
            self._output = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the child
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", boot, self._preload],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                start_new_session=True,  # Ctrl-C reaches only us, and we end the child in order
            )
            atexit.register(self.stop)
        return self._process

    def call(self, function: str, *arguments: object) -> Any:
        with self._lock:
            process = self.start()
            assert process.stdin and process.stdout
            self._busy = True
            try:
                pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()
                succeeded, value = pickle.load(process.stdout)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
                raise HelperDiedError(self._last_words(process)) from error
            except BaseException:
                self.stop()
                raise
            self._busy = False
        if succeeded:
            return value
        raise value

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
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(self._grace_seconds)
        process.kill()
        process.wait()

    def _last_words(self, process: subprocess.Popen[bytes]) -> str:
        code = process.wait()
        assert self._output
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 2000))
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        ending = f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        return f"the process ended with {ending}" + (f" ({one_line(lines[-1])})" if lines else "")


def serve() -> None:
    """The child's loop."""
    questions = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries that print must not corrupt the answers
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    calls: queue.SimpleQueue[tuple[str, tuple[object, ...]]] = queue.SimpleQueue()

    def leave(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit(143)

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(questions))
        os.kill(os.getpid(), signal.SIGTERM)  # the parent is gone: unwind, removing any container

    signal.signal(signal.SIGTERM, leave)
    threading.Thread(target=listen, daemon=True).start()
    if sys.argv[1]:
        import_module(sys.argv[1])
    while True:
        answers.write(pickle.dumps(_answer(*calls.get()), pickle.HIGHEST_PROTOCOL))
        answers.flush()


def _answer(function: str, arguments: tuple[object, ...]) -> tuple[bool, object]:
    module, name = function.split(":")
    try:
        return True, getattr(import_module(module), name)(*arguments)
    except NpuflowError as error:
        return False, error
    except Exception as error:  # other libraries' errors may not survive pickling
        traceback.print_exc()
        return False, NpuflowError(f"{type(error).__name__}: {one_line(error, 600)}")
