"""The runs that a console holds so far, and where one ends and the next begins."""

import re
from collections import deque

from npuflow.readers.kneron.memory_map import MemoryMap
from npuflow.readers.kneron.nodes import NodeTable
from npuflow.readers.kneron.run import Run
from npuflow.readers.kneron.status_table import Flow, StatusTable

MAX_RUNS = 200  # of a longer log, the last ones
MAX_TABLES = 20  # the last runs that keep their node tables

Match = re.Match[str]


class Attempts:
    def __init__(self) -> None:
        self.runs: deque[Run] = deque([Run()], maxlen=MAX_RUNS)
        self.recognised = False
        self.flow: Flow | None = None
        self.status: StatusTable | None = None
        self.table: NodeTable | None = None
        self.memory: MemoryMap | None = None
        self.summary_phase: str | None = None
        self.traceback_phase: str | None = None
        self.in_traceback = False
        self.through_api = False  # the traceback has a frame of the toolchain's Python API
        self.call_ended = False  # an exception has left that API, so a further failure is another attempt's
        self.from_worker = False  # npuflow's worker marks its own phases

    @property
    def run(self) -> Run:
        return self.runs[-1]

    def next_attempt(self, _: Match | None = None) -> None:
        """Close a failed run, so that it is not given the causes of what follows."""
        self.call_ended = False
        if not self.from_worker and (self.run.failure or (self.flow and self.flow.failed)):
            self.settle()
            self.new_run()
            self.summary_phase = None

    def begin(self, phase: str, target: str | None = None) -> Run:
        """The run in which this phase starts: a new one when the current run is past it."""
        run = self.run
        ended = any(key in run.stages and run.stages[key].status != "incomplete" for key in (phase, "compile"))
        if ended or (run.failure and phase != "compile") or (target and run.target not in (None, target)):
            self.new_run()
        self.run.target = target or self.run.target
        self.run.stopped_midway = False
        self.run.stage(phase)
        return self.run

    def new_run(self) -> None:
        self.call_ended = False
        self.runs.append(Run())
        if len(self.runs) > MAX_TABLES:
            self.runs[-MAX_TABLES - 1].table = None

    def settle(self, phase: str | None = None) -> None:
        """File the pending flow, now that what follows it has shown which call it was."""
        flow = self.flow
        self.flow = None
        if flow is None:
            return
        phase = flow.phase or phase or (None if flow.failed else "evaluate")
        causes = self.run.causes
        self.run.causes = {}
        run = self.begin(phase, flow.target) if phase else self.run
        run.target = run.target or flow.target
        if flow.failed:
            run.causes = causes
            run.fail(phase, flow.failed_step, flow.message)
        stage = run.stages[phase or ""]
        stage.status = "failed" if flow.failed else "ok"
        stage.fps = flow.fps
        stage.details = flow.cells

    def name_chip(self, text: str) -> None:
        if chip := re.search(r"\.kdp(\d{3})\.|models_(\d{3})\.nef", text):
            self.run.target = self.run.target or f"kdp{chip[1] or chip[2]}"
