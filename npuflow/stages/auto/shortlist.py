"""The candidates that a search leaves, and the judgement of each one that is really built."""

import time
from dataclasses import dataclass
from typing import Any

from npuflow.findings.accuracy import ACCURACY_LOSS
from npuflow.report import Report
from npuflow.report.search import Search, SearchTrial
from npuflow.review.findings import review
from npuflow.review.verdict import breaking_findings
from npuflow.text import beside, decibels

_MOST_BUILDS = 3


@dataclass
class Shortlist:
    search: Search
    structure: dict[str, Any]
    candidates: list[SearchTrial]
    """The best first. Each later one is more exact, and slower."""
    wanted_snr: float
    deadline: float
    builds: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        return self.structure | self.candidates[0].settings

    def judge(self, report: Report) -> bool:
        """Put the search into the report of a build. Returns whether the next candidate should be built instead."""
        self.builds += 1
        trial = self.candidates[0]
        if not any(trial is listed for listed in self.search.trials):
            self.search.trials.append(trial)
        accurate, outcome = self._accuracy(report, trial)
        obstacles = breaking_findings(review(report.model_copy(deep=True)))
        obstacles = [finding for finding in obstacles if finding.id != ACCURACY_LOSS.id]
        can_go_on = len(self.candidates) > 1 and self.builds < _MOST_BUILDS and time.monotonic() < self.deadline
        if not accurate and report.status != "failed" and can_go_on:
            trial.note = f"Built, and {outcome}."
            self.candidates.pop(0)
            return True
        trial.chosen = True
        if report.status == "failed":
            outcome = "the build failed"
        self.search.met = accurate and not obstacles and report.status != "failed"
        self.search.outcome = outcome + (f". {obstacles[0].message.removesuffix('.')}" if obstacles else "")
        self.search.settings = self.settings
        report.search = self.search
        report.provenance.settings = self.settings
        for preprocessing in report.preprocessing:
            for group, key in (("scaling", "norm"), ("scaling", "mean"), ("color", "color"), ("resize", "resize")):
                if key in self.settings:
                    preprocessing.origins[group] = "chosen"
        return False

    def _accuracy(self, report: Report, trial: SearchTrial) -> tuple[bool, str]:
        search = self.search
        allowed = search.allowed_loss
        if search.measure == "snr":
            snr = report.snr_db if report.snr_db is not None else trial.score
            if snr is None:
                return False, "the model could not be simulated"
            missed = f", so it misses by {beside(self.wanted_snr - snr, 0)} dB" if snr < self.wanted_snr else ""
            return (
                not missed,
                f"no task was measured; the SNR is {decibels(snr)} dB and the aim is {self.wanted_snr:g} dB{missed}",
            )
        measured = report.accuracy
        loss = measured.drop if measured else trial.loss or 0
        met = loss <= allowed or (trial.meets_aim and (measured is None or measured.drop_low <= allowed))
        where = "samples that the search did not see" if measured else "the search's own samples"
        aim = (
            f"it loses {beside(loss, allowed)} points of {search.metric} on {where}, and the aim is at most {allowed:g}"
        )
        return met, aim + (
            ""
            if loss <= allowed
            else ", which is within the noise"
            if met
            else f", so it misses by {beside(loss - allowed, 0)} points"
        )
