"""Run a job with a Python that has the toolchain, for users who are already inside Kneron's image."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from npuflow.backends.toolchain.interface import GRACE_SECONDS, Ending, Identity, Limits, pump
from npuflow.backends.toolchain.job import RESULTS, WORKER
from npuflow.backends.toolchain.secret import KEY_VARIABLE, Secret
from npuflow.backends.toolchain.transcript import Transcript
from npuflow.backends.toolchain.worker import SECRET_VARIABLE
from npuflow.basics.errors import ToolchainUnavailableError, one_line
from npuflow.store.files import value_digest

# Hashes the toolchain's Python sources without importing them, which would take seconds.
_PROBE = """
import glob, hashlib, importlib.util, os, sys
origin = importlib.util.find_spec("ktc").origin
files = glob.glob(os.path.join(os.path.dirname(origin), "*.py")) if origin.endswith("__init__.py") else [origin]
files += glob.glob("/workspace/version.txt")
print(hashlib.sha256(b"".join(open(path, "rb").read() for path in sorted(files))).hexdigest())
"""
_SHARED_SCRATCH = Path("/workspace")


class InPlace:
    def __init__(self, python: str) -> None:
        # Not resolved: a virtual environment's Python is a link that must be called by its own name.
        self._python = os.path.abspath(shutil.which(python) or python)
        try:
            probe = subprocess.run(
                [self._python, "-c", _PROBE], capture_output=True, stdin=subprocess.DEVNULL, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", None) or one_line(error, 80)
            raise ToolchainUnavailableError(f"Cannot run {python}: {cause}. Check --toolchain-python.") from error
        digest = re.search(rb"^[0-9a-f]{64}", probe.stdout, re.MULTILINE)
        if probe.returncode or not digest:
            raise ToolchainUnavailableError(
                f"{python} cannot import ktc, so it is not the toolchain's Python.",
                "Inside Kneron's image, use:",
                "--toolchain-python /workspace/miniconda/envs/onnx1.13/bin/python",
            )
        self.identity = Identity(str(python), f"ktc:{digest[0].decode()}", ("--toolchain-python", str(python)))

    def run(self, job: Path, limits: Limits, secret: Secret | None, transcript: Transcript) -> Ending:
        # The toolchain refuses some characters in paths, so the job runs under a plain one.
        plain = re.fullmatch(r"[\w/.-]+", tempfile.gettempdir(), re.ASCII)
        with tempfile.TemporaryDirectory(prefix="npuflow-", dir=None if plain else "/tmp") as folder:
            home = Path(folder, "job")
            shutil.copytree(job, home, copy_function=_link_or_copy)
            # Its fixed scratch folder allows one run at a time; elsewhere there is nothing to share.
            turn = Path(folder).parent / f"npuflow-{value_digest(os.getuid())[:8]}.lock"
            try:
                with FileLock(turn if _SHARED_SCRATCH.is_dir() else Path(folder, "lock")):
                    return self._execute(home, limits, secret, transcript)
            finally:  # after an interrupt too: a finished quantization may have taken hours
                if (home / RESULTS).is_dir():
                    shutil.copytree(home / RESULTS, job / RESULTS, ignore=_links, copy_function=_link_or_copy)

    def _execute(self, home: Path, limits: Limits, secret: Secret | None, transcript: Transcript) -> Ending:
        environment = {key: value for key, value in os.environ.items() if key != KEY_VARIABLE}
        if secret:
            environment[SECRET_VARIABLE] = secret.to_json()
        process = subprocess.Popen(
            [self._python, "-u", home / WORKER],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
            bufsize=0,
        )
        output = process.stdout
        assert output
        try:
            ended = pump(
                iter(lambda: output.read(1 << 16), b""),
                transcript,
                time.monotonic() + limits.timeout + GRACE_SECONDS,
            )
            return Ending(process.wait() if ended else None, timed_out=not ended)
        finally:
            process.terminate()  # the worker ends whatever it started
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()
            process.wait()


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]
