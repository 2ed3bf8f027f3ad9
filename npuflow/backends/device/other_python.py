"""A device that is driven by another Python, because Kneron's `kp` package is often installed in an old one."""

import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from npuflow import runtime
from npuflow.basics.errors import one_line
from npuflow.ir.runtime import Feed
from npuflow.runtime.device.remote import receive_message, send_message
from npuflow.runtime.errors import DeviceError, HostError, NoDeviceError

_GOODBYE_SECONDS = 15
# The runtime is imported by itself, since the rest of npuflow needs a newer Python. The working folder is not searched.
_SERVE = """
import sys
sys.path = [sys.argv[1], *filter(None, sys.path)]
import runtime
del sys.path[0]
from runtime.device.remote import serve
serve()
"""


class DeviceInOtherPython:
    """It stands for the runtime's `DevicePool`, and runs that very class in the other Python."""

    def __init__(self, python: str, request: Mapping[str, Any]) -> None:
        self._python = python
        self._request = request
        self._asking = threading.Lock()
        self._listener = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._output = tempfile.TemporaryFile()
        try:
            # In a session of its own, Ctrl-C reaches only us; it disconnects when its input closes.
            self._process = subprocess.Popen(
                [self._python, "-c", _SERVE, Path(runtime.__file__).parent.parent],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                start_new_session=True,
            )
        except OSError as error:
            self._output.close()
            raise NoDeviceError(f"Cannot run {self._python}: {error.strerror}. Check --device-python.") from error
        try:
            self.ports: list[int] = self._ask(self._request, {}, NoDeviceError).result()[0]["ports"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GOODBYE_SECONDS)
        self._process.kill()
        self._process.wait()
        self._listener.shutdown()
        self._process.stdout.close()
        self._output.close()

    def start(self, feed: Feed, model: int = 0) -> Callable[[], Feed]:
        answer = self._ask({"model": model}, feed, DeviceError)
        return lambda: answer.result()[1]

    def statistics(self) -> dict[str, Any]:
        figures = self._ask({}, {}, DeviceError).result()[0]
        return {key: value for key, value in figures.items() if key != "names"}

    def _ask(
        self, header: Mapping[str, Any], arrays: Feed, if_it_dies: type[HostError]
    ) -> Future[tuple[dict[str, Any], Feed]]:
        """Answers come in the order of the questions."""
        assert self._process.stdin
        with self._asking:
            with suppress(OSError):  # then its answer, or its last words, say why
                send_message(self._process.stdin, header, arrays)
            return self._listener.submit(self._answer, if_it_dies)

    def _answer(self, if_it_dies: type[HostError]) -> tuple[dict[str, Any], Feed]:
        assert self._process.stdout
        answer = receive_message(self._process.stdout)
        if answer is None:
            code = self._process.wait()
            self._output.seek(0)
            last_words = one_line(
                self._output.read().decode(errors="replace").strip().rpartition("\n")[2] or "no message"
            )
            raise if_it_dies(
                f"{self._python} ended with exit code {code} ({last_words}). It needs Python 3.7 or newer, "
                "numpy and kp."
            )
        if "error" in answer[0]:
            kind = NoDeviceError if answer[0]["exit_code"] == NoDeviceError.exit_code else DeviceError
            raise kind(answer[0]["error"])
        return answer
