"""`estimates`: how far off the simulator was on the user's own builds, and a fit to them."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from npuflow.basics.progress import Progress, silent
from npuflow.chips import CHIPS, Chip
from npuflow.chips.own_fit import time_model_of
from npuflow.report.estimates import ChipRecord, EstimateRecord, FitFile, KnownBuild, OwnFit
from npuflow.store.known_builds import known_builds
from npuflow.store.ownership import write_named_file

FEWEST_BUILDS = 4
_CLEARLY_BETTER = 0.8
_PULL_TOGETHER = 0.1  # a few builds cannot tell the two factors apart, so they part only on good evidence
_LEAST_FACTOR = 0.01


def estimate_record(fit_to: Path | None = None, progress: Progress = silent) -> EstimateRecord:
    """With `fit_to`, the fits that help are written there."""
    builds = known_builds()
    by_chip = {chip: [build for build in builds if build.target == chip.name] for chip in CHIPS.values()}
    record = EstimateRecord(chips=[_chip_record(chip, own) for chip, own in by_chip.items() if own])
    fits = {item.target: item.fit for item in record.chips if item.fit}
    if fit_to and fits:
        write_named_file(fit_to, FitFile(chips=fits).to_json().encode(), progress)
        record.written = str(fit_to)
    return record


def _chip_record(chip: Chip, builds: list[KnownBuild]) -> ChipRecord:
    """Releases differ in their figures, so only the builds of the toolchain that was used last are fitted."""
    record = ChipRecord(target=chip.name, builds=builds, median_error=_median_error(builds), note="")
    alike = (builds[-1].toolchain_digest, time_model_of(chip))
    usable = [build for build in builds if (build.toolchain_digest, build.time_model) == alike]
    if len(usable) < FEWEST_BUILDS:
        record.note = f"A fit needs {FEWEST_BUILDS} different graphs from one toolchain, and there are {len(usable)}."
        return record
    errors = []
    for build in usable:
        factors = _factors([other for other in usable if other is not build])
        fps = 1000 / np.dot(factors, (build.compute_ms, build.memory_ms))
        errors.append(abs(float(fps) / build.toolchain_fps - 1))
    before = _median_error(usable)
    after = statistics.median(errors)
    record.note = f"On builds left out, a fit has a median error of {after:.0%}, against {before:.0%} without it."
    if after < _CLEARLY_BETTER * before:
        compute, memory = _factors(usable)
        record.fit = OwnFit(
            compute=compute,
            memory=memory,
            builds=len(usable),
            toolchain=usable[-1].toolchain,
            time_model=alike[1],
            median_error=after,
            worst_error=max(errors),
        )
    else:
        record.note += " That is no clear gain, so there is no fit."
    return record


def _median_error(builds: Sequence[KnownBuild]) -> float:
    return statistics.median(abs(build.error) for build in builds)


def _factors(builds: Sequence[KnownBuild]) -> list[float]:
    """Least squares on the relative error of the time."""
    shares = np.array([(build.compute_ms, build.memory_ms) for build in builds])
    shares *= np.array([[build.toolchain_fps / 1000] for build in builds])
    pull = _PULL_TOGETHER * shares.sum(axis=1).mean()
    solution = np.linalg.lstsq(np.vstack([shares, (pull, -pull)]), np.append(np.ones(len(builds)), 0), rcond=None)[0]
    return [max(float(factor), _LEAST_FACTOR) for factor in solution]
