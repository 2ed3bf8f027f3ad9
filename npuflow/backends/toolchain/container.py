"""Run a job in a container. Files are copied in and out, so the engine may be anywhere."""

import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import docker
from npuflow.backends.toolchain import engine, launcher
from npuflow.backends.toolchain.archive import BadArchiveError, pack, unpack
from npuflow.backends.toolchain.interface import GRACE_SECONDS, Ending, Identity, Limits, pump
from npuflow.backends.toolchain.job import RESULTS, WORKER
from npuflow.backends.toolchain.secret import Secret
from npuflow.backends.toolchain.transcript import Transcript
from npuflow.basics.errors import Interrupted, one_line

# The first is the default since v0.25; older images have the toolchain in the second.
PYTHONS = ("/workspace/miniconda/envs/onnx1.13/bin/python", "/workspace/miniconda/bin/python")
_HOME = "npuflow-job"
_LAUNCHER = "launcher.py"


class Container:
    def __init__(self, api: Any, image: str, digest: str) -> None:
        self._api = api
        self.identity = Identity(image, digest, ("--image", image))

    def run(self, job: Path, limits: Limits, secret: Secret | None, transcript: Transcript) -> Ending:
        # Named before it exists, so that it can be removed even if we are interrupted while creating it.
        name = f"npuflow-{secrets.token_hex(6)}"
        # Podman is left with a half-made container if one is removed while it is being created.
        # Interrupts reach only the main thread, so another one creates it, and the clean-up waits for that.
        creating = threading.Lock()
        is_over = threading.Event()

        def create() -> bool:
            with creating:  # an interrupt can come before this thread has begun, and so can the clean-up
                return not is_over.is_set() and self._create(name, limits)

        def clean_up() -> None:
            is_over.set()
            with creating:
                engine.remove(self._api, name)

        try:
            if not ThreadPoolExecutor(1).submit(create).result():
                return Ending(None, trouble=f"The image has no {PYTHONS[0]}, so it is not Kneron's toolchain.")
            extra = {"secret.json": secret.to_json().encode()} if secret else {}
            extra[_LAUNCHER] = Path(launcher.__file__).read_bytes()
            self._api.put_archive(name, "/", pack(job, _HOME, extra))
            # Attached before it starts: unlike the engine's logs, this is byte-exact and needs no log driver.
            output = self._api.attach(name, stream=True)
            self._api.start(name)
            try:
                ended = pump(output, transcript, time.monotonic() + limits.timeout + GRACE_SECONDS)
            except (Interrupted, KeyboardInterrupt):
                with suppress(BadArchiveError, docker.errors.APIError, *engine.ENGINE_ERRORS):
                    self._finish(name, job, kill=True)  # a finished quantization may have taken hours
                raise
            return Ending(self._finish(name, job, kill=not ended), timed_out=not ended)
        except BadArchiveError as error:
            return Ending(None, trouble=f"The results could not be copied out: {error}.")
        except docker.errors.APIError as error:
            return Ending(None, trouble=f"The container engine refused: {one_line(error.explanation or error)}")
        except engine.ENGINE_ERRORS as error:
            return Ending(None, trouble=f"The container engine stopped answering in mid-run: {engine.reason(error)}.")
        finally:
            try:
                clean_up()
            except BaseException:  # an interrupt that lands in the clean-up itself
                clean_up()
                raise

    def _finish(self, name: str, job: Path, *, kill: bool) -> int:
        """Copy the results out, and return the exit code."""
        if kill:
            with suppress(docker.errors.APIError):
                self._api.kill(name)
        code: int = self._api.wait(name, timeout=60)["StatusCode"]
        with self._file("GET", name, f"/{_HOME}/{RESULTS}") as results:
            if results.status_code != HTTPStatus.NOT_FOUND:
                results.raise_for_status()
                unpack(results.raw, job / RESULTS)
        return code

    def _create(self, name: str, limits: Limits) -> bool:
        host = self._api.create_host_config(
            network_mode="none",
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            log_config={"type": "none"},
        )
        for python in PYTHONS:
            self._api.create_container(
                self.identity.digest,
                entrypoint=[python],
                command=[f"/{_HOME}/{_LAUNCHER}", f"/{_HOME}/{WORKER}", *PYTHONS],
                name=name,
                labels=engine.labels(limits.timeout),
                platform=engine.PLATFORM,
                host_config=host,
                use_config_proxy=False,
            )
            if self._file("HEAD", name, python).status_code != HTTPStatus.NOT_FOUND:
                return True
            engine.remove(self._api, name)
        return False

    def _file(self, method: str, name: str, path: str) -> Any:
        """The client has no call that gives an archive as a file, nor one that only asks whether a path exists."""
        url = f"{self._api.base_url}/v{self._api.api_version}/containers/{name}/archive"
        plain = {"Accept-Encoding": "identity"}
        return self._api.request(method, url, {"path": path}, headers=plain, timeout=self._api.timeout, stream=True)
