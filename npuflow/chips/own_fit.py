"""A chip whose estimates follow a fit to the user's own builds."""

import hashlib
from dataclasses import astuple, replace
from pathlib import Path

from pydantic import ValidationError

from npuflow.basics.errors import InputError
from npuflow.basics.text import read_text
from npuflow.chips.fit import timing_of
from npuflow.chips.record import CHIPS, Chip
from npuflow.report.estimates import FitFile

_REFIT = "Make a new one with `npuflow estimates fit`."


def time_model_of(chip: Chip) -> str:
    return hashlib.sha256(repr(astuple(timing_of(CHIPS[chip.name]))).encode()).hexdigest()[:16]


def with_own_fit(chip: Chip, path: Path | None) -> Chip:
    """A chip that the file has no fit for stays as it is."""
    if path is None:
        return chip
    try:
        stored = FitFile.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path} is not a fit that this npuflow can read. {_REFIT}") from error
    fit = stored.chips.get(chip.name)
    if fit and fit.time_model != time_model_of(chip):
        raise InputError(f"{path} was fitted on top of another release's time model. {_REFIT}")
    return replace(chip, own_fit=fit) if fit else chip
