"""The toolchain's figure for each graph that it has evaluated here. Clearing the cache leaves them."""

from contextlib import suppress

from npuflow.report.estimates import KnownBuild
from npuflow.store.cache import cache_dir
from npuflow.store.files import replacing

_FOLDER = "known-builds"


def remember(key: str, build: KnownBuild) -> None:
    """A record that cannot be written is no reason to fail a build."""
    with suppress(OSError), replacing(cache_dir() / _FOLDER / f"{key}.json") as fresh:
        fresh.write_text(build.to_json(), encoding="utf-8")


def known_builds() -> list[KnownBuild]:
    """The oldest first."""
    builds = []
    for path in (cache_dir() / _FOLDER).glob("*.json"):
        with suppress(OSError, ValueError):
            builds.append(KnownBuild.model_validate_json(path.read_bytes()))
    return sorted(builds, key=lambda build: (build.created, build.name))
