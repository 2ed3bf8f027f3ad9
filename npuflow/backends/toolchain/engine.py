"""The container engine: reaching it, finding the image, and our own containers on it."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import paramiko
import psutil
import requests
import urllib3

import docker
from npuflow.basics.errors import InputError, ToolchainUnavailableError, one_line
from npuflow.basics.progress import Event, Progress
from npuflow.basics.system import is_windows
from npuflow.basics.text import command
from npuflow.options import DEFAULT_IMAGE

LABEL = "npuflow"
PLATFORM = "linux/amd64"
# OSError is left out: it may be our own disk.
ENGINE_ERRORS: tuple[type[Exception], ...] = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
    paramiko.SSHException,
    EOFError,  # paramiko's, for a connection that was cut
)
if pywintypes := sys.modules.get("pywintypes"):  # docker loads it on Windows, for Docker Desktop's pipe
    ENGINE_ERRORS += (pywintypes.error,)

# Without a handler, paramiko prints a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_CONNECT_ERRORS: tuple[type[Exception], ...] = (*ENGINE_ERRORS, OSError, ValueError)
_PING_SECONDS = 10
_CALL_SECONDS = 120
_STRAGGLER_SECONDS = 3600  # past its time limit, for copying in and out


def connect() -> Any:
    """The low-level client of the engine that DOCKER_HOST or the CLI's context names."""
    try:
        api = docker.from_env(timeout=_PING_SECONDS).api
    except _CONNECT_ERRORS as error:
        where = os.environ.get("DOCKER_HOST", "the default socket")
        problem = f"No container engine answers at {where}: {reason(error)}."
        if where.startswith("ssh://"):
            raise ToolchainUnavailableError(
                problem,
                "This must work with no password or question, and the host must be in ~/.ssh/known_hosts:",
                command("ssh", where, "docker", "version"),
            ) from error
        if "Permission" in str(error):
            raise ToolchainUnavailableError(
                f"You are not permitted to use the container engine at {where}.",
                "Join its group, then log in again:",
                "net localgroup docker-users %USERNAME% /add" if is_windows() else "sudo usermod -aG docker $USER",
            ) from error
        raise ToolchainUnavailableError(
            problem,
            "Install Docker or Podman and start it, or set DOCKER_HOST:",
            "docker desktop start" if is_windows() else "sudo systemctl start docker",
        ) from error
    api.timeout = _CALL_SECONDS
    return api


def reason(error: BaseException) -> str:
    """The first cause of an engine error, without the layers that the HTTP libraries wrap around it."""
    while not isinstance(error, docker.errors.APIError) and (inner := _wrapped(error)):
        error = inner
    said = getattr(error, "explanation", None) or getattr(error, "strerror", None) or error
    return one_line(said).rstrip(".")


def _wrapped(error: BaseException) -> BaseException | None:
    held = (part for part in error.args if isinstance(part, BaseException))
    return error.__cause__ or next(held, None)


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise ToolchainUnavailableError(f"The container engine failed while {doing}: {reason(error)}.") from error


def find_image(api: Any, wanted: str | None, pull: bool, progress: Progress) -> tuple[str, str]:
    """The image's name and id. Unless one is named, any release that is already there will do."""
    reference = wanted or DEFAULT_IMAGE
    with engine_errors(f"looking for {reference}"):
        if image := _inspect(api, reference):
            return reference, image
        if pull:
            _pull(api, reference, progress)
        elif not wanted:
            repository = DEFAULT_IMAGE.partition(":")[0]
            images = sorted(api.images(), key=lambda item: -item.get("Created", 0))
            tags = (tag for item in images for tag in item.get("RepoTags") or ())
            reference = next(
                (tag for tag in tags if tag.removeprefix("docker.io/").startswith(f"{repository}:")),
                reference,
            )
        if image := _inspect(api, reference):
            return reference, image
    raise ToolchainUnavailableError(
        f"The image {reference} is not on the engine.",
        "It is several GB; add --pull, or run:",
        command("docker", "pull", "--platform", PLATFORM, reference),
    )


def _inspect(api: Any, reference: str) -> str | None:
    try:
        return str(api.inspect_image(reference)["Id"])
    except docker.errors.NotFound:
        return None
    except docker.errors.APIError as error:
        if "reference format" in str(error) or "must be lowercase" in str(error):
            raise InputError(f"{reference!r} is not an image name, such as {DEFAULT_IMAGE}.") from error
        raise


def _pull(api: Any, reference: str, progress: Progress) -> None:
    progress(Event("pull", reference))
    for update in api.pull(reference, stream=True, decode=True, platform=PLATFORM):
        # A pull that fails midway still has status 200. Engines fill in either key, or both.
        if failure := update.get("errorDetail") or update.get("error"):
            said = failure.get("message") or update.get("error") if isinstance(failure, dict) else None
            raise ToolchainUnavailableError(f"Pulling {reference} failed: {one_line(said or failure)}")
        progress(Event("pull", f"{update.get('id', '')} {update.get('status', '')}", passing=True))


def _machine() -> str:
    """Process ids mean something only within one boot of one machine, and one namespace on it."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            os.readlink("/proc/self/ns/pid"),
        ]
    return " ".join(parts)


def labels(timeout: float) -> dict[str, str]:
    return {
        LABEL: "job",
        f"{LABEL}.machine": _machine(),
        f"{LABEL}.pid": str(os.getpid()),
        f"{LABEL}.started": f"{psutil.Process().create_time() - psutil.boot_time():.0f}",
        f"{LABEL}.expires": f"{time.time() + timeout + _STRAGGLER_SECONDS:.0f}",
    }


def remove(api: Any, container: str) -> None:
    with suppress(*ENGINE_ERRORS):
        api.kill(container)  # Podman's forced removal would first wait for a polite stop
    with suppress(*ENGINE_ERRORS):
        api.remove_container(container, force=True, v=True)


def leftovers(api: Any) -> list[dict[str, Any]]:
    """Our containers whose run is certainly over."""
    return [item for item in _listing(api) if _is_abandoned(item.get("Labels") or {})]


def _listing(api: Any) -> list[dict[str, Any]]:
    try:
        return list(api.containers(all=True, filters={"label": LABEL}))
    except docker.errors.APIError:
        # One half-made container fails Podman's whole Docker-style listing, but not its own.
        answer = api.get(f"{api.base_url}/v4.0.0/libpod/containers/json", params={"all": "true"}, timeout=api.timeout)
        if not answer.ok:
            raise
        return list(answer.json())


def _is_abandoned(found: dict[str, str]) -> bool:
    try:
        if found[f"{LABEL}.machine"] != _machine():
            return time.time() > float(found[f"{LABEL}.expires"])
        owner = psutil.Process(int(found[f"{LABEL}.pid"]))
        reused = abs(owner.create_time() - psutil.boot_time() - float(found[f"{LABEL}.started"])) > 5
        return reused or owner.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (KeyError, ValueError, psutil.Error):
        return False
