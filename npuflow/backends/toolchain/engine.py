"""The container engine: reaching it, finding the image, and our own containers on it."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import requests
import urllib3

import docker
from npuflow.errors import InputError, ToolchainUnavailableError, one_line
from npuflow.options import DEFAULT_IMAGE
from npuflow.progress import Event, Progress
from npuflow.system import is_windows
from npuflow.text import command

LABEL = "npuflow"
PLATFORM = "linux/amd64"
# OSError is left out: it may be our own disk.
ENGINE_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)

_PING_SECONDS = 10
_CALL_SECONDS = 120
_STRAGGLER_SECONDS = 3600  # past its time limit, for copying in and out


def connect() -> Any:
    """The low-level client of the engine that DOCKER_HOST or the CLI's context names."""
    try:
        api = docker.from_env(timeout=_PING_SECONDS).api
    except (*ENGINE_ERRORS, OSError, ValueError) as error:
        where = os.environ.get("DOCKER_HOST", "the default socket")
        if "Permission" in str(error):
            raise ToolchainUnavailableError(
                f"You are not permitted to use the container engine at {where}.",
                "Join its group, then log in again:",
                "net localgroup docker-users %USERNAME% /add" if is_windows() else "sudo usermod -aG docker $USER",
            ) from error
        raise ToolchainUnavailableError(
            f"No container engine answers at {where}.",
            "Install Docker or Podman and start it, or set DOCKER_HOST:",
            "docker desktop start" if is_windows() else "sudo systemctl start docker",
        ) from error
    api.timeout = _CALL_SECONDS
    return api


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise ToolchainUnavailableError(f"The container engine failed while {doing}: {one_line(error)}") from error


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
        if "error" in update:
            raise ToolchainUnavailableError(f"Pulling {reference} failed: {one_line(update['error'])}")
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
    return [item for item in api.containers(all=True, filters={"label": LABEL}) if _is_abandoned(item["Labels"])]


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
