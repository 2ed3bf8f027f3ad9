"""Try the toolchain's levers in the simulator, the fastest first, until a trial meets the aim."""

import math
import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from npuflow.backends.simulator.estimate import Estimate, estimate_graph
from npuflow.backends.simulator.fixed_point.sensitivity import widening_steps
from npuflow.backends.simulator.fixed_point.simulation import Simulation
from npuflow.chips.widths import resolve_widths
from npuflow.findings.fixed_point import ACCEPTABLE_SNR_DB
from npuflow.graph.rescaling import scalable_pairs
from npuflow.ir.graph import Graph
from npuflow.ir.runtime import CannotRunError, Session
from npuflow.options import GraphOptions
from npuflow.progress import Event, Progress
from npuflow.report.search import Search, SearchTrial
from npuflow.review.command_line import setting_flags
from npuflow.stages.auto.measure import Yardstick, clearly_smaller
from npuflow.stages.auto.shortlist import Shortlist
from npuflow.stages.auto.structure import choose_structure
from npuflow.stages.staging import Stager
from npuflow.text import plural, rough

_WIDTH_KEYS = {"precision", "datapath_width", "weight_width", "wide_nodes", "min_snr"}
_RANGE_KEYS = {"range_method", "percentage", "percentage_16b", "percentile", "outlier_factor"}
_OTHER_RANGES: tuple[dict[str, Any], ...] = ({"percentage": 0.9999}, {"percentage": 1.0}, {"range_method": "mmse"})
_RANKING_SAMPLES = 4
_RANKING_MEASUREMENTS = 56
Changes = dict[str, Any]


def search_settings(stager: Stager, scratch: Path, progress: Progress) -> Shortlist:
    budget = stager.model.options.time_budget
    deadline = time.monotonic() + (budget or math.inf)
    structure = choose_structure(stager, progress)
    try:
        with ExitStack() as open_files:
            return _Search(stager, structure, scratch, deadline, open_files, progress).run()
    except CannotRunError as error:  # nothing can be measured, so the plainest build is all that is left
        trial = SearchTrial(name="8 bits", settings={}, meets_aim=False, note=str(error))
        search = Search(measure="snr", metric="SNR in dB", samples=0, allowed_loss=0, trials=[trial])
        return Shortlist(search, structure, [trial], ACCEPTABLE_SNR_DB, deadline)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class _Search:
    def __init__(
        self,
        stager: Stager,
        structure: Changes,
        scratch: Path,
        deadline: float,
        open_files: ExitStack,
        progress: Progress,
    ) -> None:
        self._stager = stager
        self._chip = stager.chip
        self._structure = structure
        self._deadline = deadline
        self._progress = progress
        self._given = stager.model.options.model_fields_set
        self._options = stager.model.options.changed(structure)
        staged = stager.stage(structure, scratch, slow=False)
        self._model = staged.model
        self._yardstick = Yardstick(staged, stager.inputs, open_files, _only_passing(progress))
        self._search = self._yardstick.search
        can_widen = (
            self._chip.has_int16 and "output_width" not in self._given and self._model.estimate.bits.edge("output") < 16
        )
        self._wide_outputs: Changes = {"output_width": "int16"} if can_widen else {}
        self._margins: dict[str, float] = {}
        # Statistics are gathered once for each graph, and serve every trial on it.
        self._simulations: dict[bool, tuple[Graph, Simulation]] = {}

    def run(self) -> Shortlist:
        plain = self._try("the given precision" if self._given & _WIDTH_KEYS else "8 bits", {})
        tuned: Changes = {}
        if not plain.meets_aim:
            names, tuned = self._tune({})
            if tuned and self._has_time():
                self._try(" and ".join(names), tuned)
        ladder = self._wider(tuned, measure=not self._met())
        # Wider is more exact, so halving finds the first that is enough.
        low = 0
        high = 0 if self._met() else len(ladder)
        while low < high and self._has_time():
            middle = (low + high) // 2
            trial = self._try(*ladder[middle])
            if trial.meets_aim or not trial.fits:
                high = middle
            else:
                low = middle + 1
        tried = {trial.name for trial in self._search.trials}
        reserve = [self._untried(name, changes) for name, changes in ladder[high:] if name not in tried]
        return Shortlist(
            self._search, self._structure, self._ranked(reserve), self._yardstick.wanted_snr, self._deadline
        )

    def _met(self) -> bool:
        return any(trial.meets_aim for trial in self._search.trials)

    def _has_time(self) -> bool:
        self._search.out_of_time |= time.monotonic() > self._deadline
        return not self._search.out_of_time

    def _ranked(self, untried: list[SearchTrial]) -> list[SearchTrial]:
        """The fastest that meets the aim, with two more exact ones in reserve. Else the fastest of the closest."""
        trials = [trial for trial in self._search.trials if trial.fits] or self._search.trials[:1]
        if any(trial.meets_aim for trial in trials):
            best = max((trial for trial in trials if trial.meets_aim), key=lambda trial: trial.fps or 0)
            others = (trial for trial in (*trials, *untried) if trial.meets_aim and trial.fits and trial is not best)
            reserve = sorted(others, key=lambda trial: -(trial.fps or 0))
            return [best, *reserve[:-1][:1], *reserve[-1:]]
        closest = min(trials, key=lambda trial: trial.loss or 0)
        near = [trial for trial in trials if (trial.loss or 0) <= (closest.loss or 0) + self._margins[closest.name] / 2]
        return [max(near, key=lambda trial: trial.fps or 0)]

    def _tune(self, base: Changes) -> tuple[list[str], Changes]:
        """The levers that cost little or no time. Each is kept only where it clearly brings the results closer."""
        rounds: list[list[tuple[str, Changes]]] = []
        if self._wide_outputs and "output_width" not in base:
            rounds.append([("16-bit outputs", self._wide_outputs)])
        if not (self._given | base.keys()) & _RANGE_KEYS:
            rounds.append([(" ".join(setting_flags(changes)), changes) for changes in _OTHER_RANGES])
        if (
            not self._chip.has_layer_widths
            and "equalize" not in self._given
            and scalable_pairs(self._model.estimate.graph)
        ):
            rounds.append([("equalized channels", {"equalize": True})])
        names = []
        kept = dict(base)
        best = self._yardstick.distances(self._session(kept))
        for candidates in rounds:
            tried = []
            for name, changes in (candidate for candidate in candidates if self._has_time()):
                self._progress(Event("auto", f"comparing {name}"))
                tried.append((self._yardstick.distances(self._session(kept | changes)), name, changes))
            if winners := [item for item in tried if clearly_smaller(item[0], best)]:
                best, name, changes = min(winners, key=lambda item: sum(item[0]))
                names.append(name)
                kept |= changes
        return names, kept

    def _wider(self, tuned: Changes, *, measure: bool) -> list[tuple[str, Changes]]:
        """Ever more of the model in 16 bits, the fastest first. mixbw and mix balance cannot be screened here."""
        if not self._chip.has_int16 or self._given & _WIDTH_KEYS:
            return []
        tuned = (
            tuned | self._wide_outputs
        )  # they cost next to nothing, and no wide layer helps an output that saturates
        camera = bool(self._model.processing.formats) and "input_width" not in self._given
        edges = tuned | ({"input_width": "int8"} if camera else {})
        candidates: list[tuple[str, Changes]] = [
            ("mix-light", edges | {"precision": "mix-light"}),
            ("16-bit weights", tuned | {"weight_width": "int16"}),
            ("16-bit activations", edges | {"datapath_width": "int16"}),
            ("16 bits", edges | {"precision": "int16"}),
        ]
        if self._chip.has_layer_widths and measure and self._has_time():
            estimate, simulation = self._simulated(tuned)
            effects = simulation.effects(estimate, self._yardstick.distance, _RANKING_SAMPLES, _RANKING_MEASUREMENTS)
            steps = widening_steps(estimate, effects)
            # With the worst layers out of the way, other ranges may show a gain that they hid.
            _, tuned = self._tune(tuned | {"wide_nodes": list(steps[len(steps) // 2])}) if steps else ([], tuned)
            candidates[:2] = [
                (f"{plural(len(names), 'layer')} in 16 bits", tuned | {"wide_nodes": list(names)}) for names in steps
            ]
        return sorted(candidates, key=lambda candidate: self._simulated(candidate[1])[0].latency_ms)

    def _simulated(self, changes: Changes) -> tuple[Estimate, Simulation]:
        options = self._options.changed(changes)
        equalized = "equalize" in changes
        if equalized not in self._simulations:
            graph = self._model.estimate.graph
            if equalized:
                graph = self._stager.preparer.varied(options.only(GraphOptions)).unverified(self._chip).npu
            self._simulations[equalized] = (
                graph,
                Simulation(estimate_graph(graph, self._chip), self._model.samples, options, self._progress),
            )
        graph, simulation = self._simulations[equalized]
        return estimate_graph(graph, self._chip, resolve_widths(options, self._chip)), simulation.with_ranges(options)

    def _session(self, changes: Changes) -> Session:
        estimate, simulation = self._simulated(changes)
        return Session(simulation.quantized(estimate.bits).to_model())

    def _untried(self, name: str, changes: Changes) -> SearchTrial:
        estimate, _ = self._simulated(changes)
        fits = estimate.ddr_bytes <= (self._chip.memory_limit or math.inf)
        return SearchTrial(name=name, settings=changes, fps=estimate.fps, fits=fits, meets_aim=True)

    def _try(self, name: str, changes: Changes) -> SearchTrial:
        trial = self._untried(name, changes)
        self._search.trials.append(trial)
        if not trial.fits and len(self._search.trials) > 1:
            trial.meets_aim = False
            trial.note = "It does not fit in memory."
            return trial
        self._progress(Event("auto", f"trial {len(self._search.trials)}: {name}", passing=True))
        reading = self._yardstick.read(self._session(changes))
        trial.score = reading.score
        trial.loss = reading.loss
        trial.meets_aim = self._yardstick.meets_aim(reading)
        self._margins[name] = reading.margin
        speed = f", about {rough(trial.fps)} FPS" if trial.fps else ""
        self._progress(
            Event(
                "auto",
                f"Trial {len(self._search.trials)}, {name}: {self._search.metric} {reading.score:.1f}{speed}",
                notice=True,
            )
        )
        return trial


def _only_passing(progress: Progress) -> Progress:
    """Each trial gets one line, so the steps within it show only in a live bar."""
    return lambda event: progress(replace(event, passing=True))
