"""What `evaluate` and `analysis` print: a verdict, a status table, a summary and a table of nodes."""

import re

from npuflow.chips import CHIPS
from npuflow.chips.timing import MANUAL
from npuflow.readers.kneron.console.attempts import Attempts, Match
from npuflow.readers.kneron.nodes import NodeTable, count_cells, is_node_header, split_cells
from npuflow.readers.kneron.run import NO_FPS
from npuflow.readers.kneron.status_table import Flow, StatusTable
from npuflow.readers.lines import number

_NUMBERED_ROW = re.compile(r"\d+, ")
_FPS_KEYS = ("output_fps", "estimate FPS float")
_TIME_KEYS = ("output_total_time", "total time")


def verdict(log: Attempts, match: Match) -> None:
    if log.call_ended:
        log.next_attempt()
    log.settle()
    chip, _, step = match[2].partition("/")
    failed = match[1] == "Failure"
    log.flow = Flow(chip if chip.startswith("kdp") else None, failed=failed, failed_step=step if failed else None)
    log.summary_phase = None
    log.run.stopped_midway = False


def status_banner(log: Attempts, _: Match) -> None:
    if log.flow is None or log.flow.has_table:
        log.settle()
        log.flow = Flow()
    log.status = StatusTable(log.flow)
    log.summary_phase = None
    log.run.stopped_midway = False


def summary_start(log: Attempts, _: Match) -> None:
    log.summary_phase = None
    _open_summary(log)
    log.run.stopped_midway = True


def _open_summary(log: Attempts, key: str = "", target: str | None = None) -> str:
    """The phase that summary lines belong to. A key seen before, or another chip, starts another summary."""
    if log.flow:
        log.summary_phase = log.flow.phase or "evaluate"
        log.settle("evaluate")
    stage = log.run.stages.get("evaluate")
    if key in log.run.facts or (target and log.run.target not in (None, target)):
        log.new_run()
        log.summary_phase = "evaluate"
    elif log.summary_phase is None:
        if stage is None or stage.fps:
            log.begin("evaluate")
        log.summary_phase = "evaluate"
    log.run.target = target or log.run.target
    log.run.stopped_midway = False
    return log.summary_phase


def summary_entry(log: Attempts, match: Match) -> None:
    phase = _open_summary(log, match[2], match[1])
    log.run.summarize(phase, match[2], match[3].strip())
    # A whole summary, which starts with the version, goes on to the names of its files.
    log.run.stopped_midway = "docker_version" in log.run.facts or not log.run.stages[phase].fps


def summary_end(log: Attempts, _: Match) -> None:
    phase = _open_summary(log)
    log.run.stopped_midway = False
    if not log.run.stage(phase).fps:
        log.run.fail(phase, message=NO_FPS)


def figure(log: Attempts, match: Match) -> None:
    key = match[1].strip()
    value = match[2]
    if log.summary_phase is None and key not in _FPS_KEYS:
        return
    log.recognised = True
    stage = log.run.stage(_open_summary(log, key))
    log.run.note(key, value)
    if key in _FPS_KEYS:
        stage.fps = number(value) or None
        stage.status = "ok"
    elif key in _TIME_KEYS:
        stage.latency_ms = number(value)
    log.run.likely_target = _likely_target(log.run.facts) or log.run.likely_target


def cpu_warning(log: Attempts, match: Match) -> None:
    before_figures(log)
    if match[1]:
        log.run.cpu_count = int(match[1])
    else:
        log.run.cpu_types = re.findall(r"\w+", match[2])


def before_figures(log: Attempts, _: Match | None = None) -> None:
    if any(key in log.run.facts for key in _FPS_KEYS):
        log.summary_phase = None
    _open_summary(log)


def node_header(log: Attempts, match: Match) -> None:
    cells = split_cells(match[0])
    if is_node_header(cells):
        _open_summary(log)
        log.table = log.run.table = NodeTable(cells)


def read_row(log: Attempts, table: NodeTable, text: str) -> bool:
    cells = count_cells(text) if _NUMBERED_ROW.match(text) or table.header[0] else 0
    if cells >= len(table.header):
        table.add(text)
    elif cells and not table.header[0]:
        table.cut_short = True
    elif not text.startswith("[") or "%" not in text:  # a progress bar may land between rows
        log.table = None
    return log.table is not None


def legacy_evaluation(log: Attempts, match: Match) -> None:
    stage = (log.run if match[1] else log.begin("evaluate")).stage("evaluate")
    stage.status = "ok" if match[1] else stage.status


def quantized(log: Attempts, match: Match) -> None:
    if log.flow:
        log.flow.phase = "quantize"
        log.settle()
    else:
        log.begin("quantize").stage("quantize").status = "ok"
    log.summary_phase = None
    log.name_chip(match[0])


def busy(log: Attempts, _: Match) -> None:
    log.settle()
    log.run.stopped_midway = True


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
