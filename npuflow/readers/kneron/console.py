"""A toolchain console of any release, read line by line. It may hold several runs."""

import re
from collections import deque
from collections.abc import Callable

from npuflow.chips import CHIPS
from npuflow.chips.timing import MANUAL
from npuflow.judge.catalogue.log_causes import LOG_CAUSES, match_causes
from npuflow.readers.kneron.memory_map import IOINFO_ROW, MemoryMap, read_ioinfo_row
from npuflow.readers.kneron.nodes import NodeTable, count_cells, is_node_header, split_cells
from npuflow.readers.kneron.run import NO_FPS, Run
from npuflow.readers.kneron.status_table import Flow, StatusTable
from npuflow.readers.lines import number

MAX_RUNS = 200  # of a longer log, the last ones
MAX_TABLES = 20  # the last runs that keep their node tables

Match = re.Match[str]
_CALLS = {"evaluate": "evaluate", "analysis": "quantize", "gen_fx_model": "quantize", "compile": "compile"}
_EXIT_CODE = re.compile(r"complete\[(-?\d{1,9})\]")
_EXCEPTION = re.compile(r"[\w.]{0,100}(?:Error|Exception|SystemExit|KeyboardInterrupt)(?::.*)?$")
_NUMBERED_ROW = re.compile(r"\d+, ")
_FPS_KEYS = ("output_fps", "estimate FPS float")
_TIME_KEYS = ("output_total_time", "total time")


class Console:
    def __init__(self) -> None:
        self.runs: deque[Run] = deque([Run()], maxlen=MAX_RUNS)
        self.recognised = False
        self._flow: Flow | None = None
        self._status: StatusTable | None = None
        self._table: NodeTable | None = None
        self._memory: MemoryMap | None = None
        self._summary_phase: str | None = None
        self._traceback_phase: str | None = None
        self._in_traceback = False
        self._through_api = False  # the traceback has a frame of the toolchain's Python API
        self._call_ended = False  # an exception has left that API, so a further failure is another attempt's
        self._from_worker = False  # npuflow's worker marks its own phases

    @property
    def run(self) -> Run:
        return self.runs[-1]

    def feed(self, line: str) -> None:
        text = line.strip()
        if self._table is not None and (not text or self._read_row(self._table, text)):
            return
        if self._call_ended and _EXCEPTION.match(text):  # another attempt's, pasted without its traceback
            self._traceback(None)
        for rank, finding in match_causes(text):
            cause = LOG_CAUSES[rank]
            if not cause.only_when_compiling or "compile" in self.run.stages or not self.run.stages:
                self.run.note_cause(rank, finding)
                self.recognised |= cause.shows == "a Kneron failure"
                if cause.only_when_compiling:
                    self.run.fail("compile")
        if self._status is not None:
            # A row without its newline was cut off, so the table stays open.
            self._status = self._status if self._status.feed(line) or not line.endswith("\n") else None
            return
        for word, pattern, handle in _HANDLERS:
            if word in text and (match := pattern.match(text)):
                self.recognised |= handle not in _IN_ANY_LOG
                handle(self, match)
                return

    def finish(self) -> list[Run]:
        self._settle()
        self.run.stopped_midway |= self._status is not None
        if len(self.runs) > 1 and self.run == Run():  # a command that printed nothing of the toolchain's
            self.runs.pop()
        return list(self.runs)

    def _next_attempt(self, _: Match | None = None) -> None:
        """Close a failed run, so that it is not given the causes of what follows."""
        self._call_ended = False
        if not self._from_worker and (self.run.failure or (self._flow and self._flow.failed)):
            self._settle()
            self._new_run()
            self._summary_phase = None

    def _chained(self, _: Match) -> None:
        self._call_ended = False

    def _begin(self, phase: str, target: str | None = None) -> Run:
        """The run in which this phase starts: a new one when the current run is past it."""
        run = self.run
        ended = any(key in run.stages and run.stages[key].status != "incomplete" for key in (phase, "compile"))
        if ended or (run.failure and phase != "compile") or (target and run.target not in (None, target)):
            self._new_run()
        self.run.target = target or self.run.target
        self.run.stopped_midway = False
        self.run.stage(phase)
        return self.run

    def _new_run(self) -> None:
        self._call_ended = False
        self.runs.append(Run())
        if len(self.runs) > MAX_TABLES:
            self.runs[-MAX_TABLES - 1].table = None

    def _settle(self, phase: str | None = None) -> None:
        """File the pending flow, now that what follows it has shown which call it was."""
        flow = self._flow
        self._flow = None
        if flow is None:
            return
        phase = flow.phase or phase or (None if flow.failed else "evaluate")
        causes = self.run.causes
        self.run.causes = {}
        run = self._begin(phase, flow.target) if phase else self.run
        run.target = run.target or flow.target
        if flow.failed:
            run.causes = causes
            run.fail(phase, flow.failed_step, flow.message)
        stage = run.stages[phase or ""]
        stage.status = "failed" if flow.failed else "ok"
        stage.fps = flow.fps
        stage.details = flow.cells

    def _verdict(self, match: Match) -> None:
        if self._call_ended:
            self._next_attempt()
        self._settle()
        chip, _, step = match[2].partition("/")
        failed = match[1] == "Failure"
        self._flow = Flow(chip if chip.startswith("kdp") else None, failed=failed, failed_step=step if failed else None)
        self._summary_phase = None
        self.run.stopped_midway = False

    def _status_banner(self, _: Match) -> None:
        if self._flow is None or self._flow.has_table:
            self._settle()
            self._flow = Flow()
        self._status = StatusTable(self._flow)
        self._summary_phase = None
        self.run.stopped_midway = False

    def _summary_start(self, _: Match) -> None:
        self._summary_phase = None
        self._open_summary()
        self.run.stopped_midway = True

    def _open_summary(self, key: str = "", target: str | None = None) -> str:
        """The phase that summary lines belong to. A key seen before, or another chip, starts another summary."""
        if self._flow:
            self._summary_phase = self._flow.phase or "evaluate"
            self._settle("evaluate")
        stage = self.run.stages.get("evaluate")
        if key in self.run.facts or (target and self.run.target not in (None, target)):
            self._new_run()
            self._summary_phase = "evaluate"
        elif self._summary_phase is None:
            if stage is None or stage.fps:
                self._begin("evaluate")
            self._summary_phase = "evaluate"
        self.run.target = target or self.run.target
        self.run.stopped_midway = False
        return self._summary_phase

    def _summary_entry(self, match: Match) -> None:
        phase = self._open_summary(match[2], match[1])
        self.run.summarize(phase, match[2], match[3].strip())
        # A whole summary, which starts with the version, goes on to the names of its files.
        self.run.stopped_midway = "docker_version" in self.run.facts or not self.run.stages[phase].fps

    def _summary_end(self, _: Match) -> None:
        phase = self._open_summary()
        self.run.stopped_midway = False
        if not self.run.stage(phase).fps:
            self.run.fail(phase, message=NO_FPS)

    def _figure(self, match: Match) -> None:
        key = match[1].strip()
        value = match[2]
        if self._summary_phase is None and key not in _FPS_KEYS:
            return
        self.recognised = True
        stage = self.run.stage(self._open_summary(key))
        self.run.note(key, value)
        if key in _FPS_KEYS:
            stage.fps = number(value) or None
            stage.status = "ok"
        elif key in _TIME_KEYS:
            stage.latency_ms = number(value)
        self.run.likely_target = _likely_target(self.run.facts) or self.run.likely_target

    def _cpu_warning(self, match: Match) -> None:
        self._before_figures()
        if match[1]:
            self.run.cpu_count = int(match[1])
        else:
            self.run.cpu_types = re.findall(r"\w+", match[2])

    def _before_figures(self, _: Match | None = None) -> None:
        if any(key in self.run.facts for key in _FPS_KEYS):
            self._summary_phase = None
        self._open_summary()

    def _node_header(self, match: Match) -> None:
        cells = split_cells(match[0])
        if is_node_header(cells):
            self._open_summary()
            self._table = self.run.table = NodeTable(cells)

    def _read_row(self, table: NodeTable, text: str) -> bool:
        cells = count_cells(text) if _NUMBERED_ROW.match(text) or table.header[0] else 0
        if cells >= len(table.header):
            table.add(text)
        elif cells and not table.header[0]:
            table.cut_short = True
        elif not text.startswith("[") or "%" not in text:  # a progress bar may land between rows
            self._table = None
        return self._table is not None

    def _legacy_evaluation(self, match: Match) -> None:
        stage = (self.run if match[1] else self._begin("evaluate")).stage("evaluate")
        stage.status = "ok" if match[1] else stage.status

    def _quantized(self, match: Match) -> None:
        if self._flow:
            self._flow.phase = "quantize"
            self._settle()
        else:
            self._begin("quantize").stage("quantize").status = "ok"
        self._summary_phase = None
        self._name_chip(match[0])

    def _native_line(self, match: Match) -> None:
        text = match[0]
        if "batch_compile" not in match[1]:
            self.run.stopped_midway |= not self.run.stages
            return
        self._settle()
        self._summary_phase = None
        if "compile" not in self.run.stages or "] compiling " in text or "] Use compiler" in text:
            self._begin("compile")
            self._name_chip(text)
        if (code := _EXIT_CODE.search(text)) and int(code[1]):
            self.run.compiler_gave_up = True
            self.run.fail("compile", message=f"batch_compile ended with code {code[1]}.")
        elif "[error]" in text[:40]:
            self.run.fail("compile", message=match[2].strip()[:300])
        elif code and not self.run.failure:
            self.run.stage("compile").status = "ok"
        elif "VerifyOutput" in match[1]:
            self._memory_map().feed(match[2].strip())

    def _firmware_start(self, _: Match) -> None:
        self._settle()
        self._summary_phase = None
        self.run.stage("compile")
        self._memory = MemoryMap(self.run)

    def _map_line(self, match: Match) -> None:
        if self._memory:
            self._memory.feed(match[0])

    def _memory_map(self) -> MemoryMap:
        if self._memory is None or self._memory.run is not self.run:
            self._memory = MemoryMap(self.run)
        return self._memory

    def _compiled(self, match: Match) -> None:
        self._settle()
        self._name_chip(match[0])
        self.run.stopped_midway = False
        if not self.run.failure:
            self.run.stage("compile").status = "ok"

    def _ioinfo(self, match: Match) -> None:
        read_ioinfo_row(self.run, match)
        self.run.stage("evaluate").status = "ok"  # the compiler writes it for evaluation too, so it proves no NEF

    def _busy(self, _: Match) -> None:
        self._settle()
        self.run.stopped_midway = True

    def _worker_mark(self, match: Match) -> None:
        self._from_worker = True
        phase = match[1]
        state = match[2]
        self._settle(phase if state != "started" else None)
        self._summary_phase = None
        if phase not in ("optimize", "evaluate", "quantize", "compile"):
            return
        if state == "started":
            self._begin(phase)
        elif state == "failed":
            self.run.fail(phase, message=match[3].strip() or None)
        elif not self.run.failure:
            self.run.stage(phase).status = "ok"
            self.run.stopped_midway = False

    def _traceback(self, _: Match | None) -> None:
        if self._call_ended:
            self._next_attempt()
        self._through_api = False
        self._in_traceback = True
        self._traceback_phase = None

    def _frame(self, match: Match) -> None:
        if "/ktc/" in match[1] or "/sys_flow" in match[1]:
            self.recognised = True
            self._through_api |= "/ktc/" in match[1]
            self._traceback_phase = self._traceback_phase or _CALLS.get(match[2])

    def _exception(self, match: Match) -> None:
        if not self._in_traceback:
            return
        self._in_traceback = False
        message = match[0][:300]
        if self._flow and self._flow.failed:
            self._flow.phase = self._flow.phase or self._traceback_phase
            self._flow.message = message
            self._call_ended = self._through_api
            return
        self._settle()
        if not self.run.failure:
            unfinished = (phase for phase, stage in self.run.stages.items() if stage.status == "incomplete")
            self.run.fail(self._traceback_phase or next(unfinished, None), message=message)
        self._call_ended = self._through_api

    def _name_chip(self, text: str) -> None:
        if chip := re.search(r"\.kdp(\d{3})\.|models_(\d{3})\.nef", text):
            self.run.target = self.run.target or f"kdp{chip[1] or chip[2]}"


def _likely_target(facts: dict[str, str]) -> str | None:
    """The chip whose evaluator words the FPS this way, or whose documented clock and MAC count these are."""
    stated = number(facts.get("Frequency")), number(facts.get("MAC#"))
    for chip in CHIPS.values():
        clock_hz, source = chip.timing["clock_hz"]
        if source == MANUAL and stated == (clock_hz / 1e6, chip.timing["macs_per_cycle"][0]):
            return chip.name
        if chip.nef.body == "first-generation" and _FPS_KEYS[1] in facts:
            return chip.name
    return None


# A word that the line must hold, which is far quicker to look for; the pattern; and what to do.
_LINES: list[tuple[str, str, Callable[[Console, Match], None]]] = [
    (
        "[npuflow] ",
        r".{0,200}?\[npuflow\] (\w+) (started|done|failed)(?: model=\d+)?:?(.*)",
        Console._worker_mark,
    ),
    ("][", r".{0,200}?(?:\[\w{1,20}\]){2}(\[[\w.]{1,60}:\d{1,9}\]\[[^\]]{0,80}\])(.*)", Console._native_line),
    (
        " for model ",
        r'.{0,200}?(Success|Failure) for model ".{0,300}?" when running "(.{0,200}?)"',
        Console._verdict,
    ),
    ("flow status", r"= +report on flow status", Console._status_banner),
    ("Npu performance evaluation result", "", Console._summary_start),
    ("gen fx model report:", "gen", Console._summary_end),
    (":", r"(?:(kdp\d{3})/|(?=docker_version:))([^:]{1,100}):(.*)", Console._summary_entry),
    (
        "CPU ops",
        r"\*+ Warning: (?:this model has (\d{1,9}) CPU ops|CPU ops types:(.{0,2000}))",
        Console._cpu_warning,
    ),
    ("[Evaluation Result]", "", Console._before_figures),
    ("node origin", r"[\w ,()/#%.-]{1,4000}$", Console._node_header),
    (
        "valuat",
        r"running compiler and (?i:ip ?e)valuator|Compilation and IP Evaluation (finished)",
        Console._legacy_evaluation,
    ),
    ("analysis done", r".{0,200}?Fix(?:ed)?[ -]point analysis done.*", Console._quantized),
    ("Compile done", r".{0,200}?Compile done\. Saved? Nef file.*", Console._compiled),
    ("] models", r"Total \[\d+\] models", Console._firmware_start),
    ("[", r"(?:\[[^\[\]]{1,200}\]$|id: \[|size: input|addr: input|dram_addr_end).*", Console._map_line),
    ("use toolchain binaries", "", Console._busy),
    ("has been added to the bie", "", Console._busy),
    ("python", r"[^$#>]{0,200}[$#>] *(?:\S{0,200}/)?python[\d.]{0,5} ", Console._next_attempt),
    ("above exception", "During handling of|The above exception", Console._chained),
    ("Traceback (most recent call last)", "", Console._traceback),
    ('File "', r'File "(.{0,500}?)", line \d+, in (\w+)', Console._frame),
    (" = ", r"([A-Za-z][\w #]{1,60}) = ([-\d.].{0,60})$", Console._figure),
    ("", IOINFO_ROW + "$", Console._ioinfo),
    ("", _EXCEPTION.pattern, Console._exception),
]
_HANDLERS = [(word, re.compile(pattern), handle) for word, pattern, handle in _LINES]
# These lines alone do not make a log Kneron's.
_IN_ANY_LOG = (
    Console._traceback,
    Console._exception,
    Console._frame,
    Console._figure,
    Console._map_line,
    Console._next_attempt,
    Console._chained,
)
