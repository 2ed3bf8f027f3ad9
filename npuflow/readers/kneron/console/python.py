"""What Python prints around the toolchain: tracebacks, and the marks of npuflow's worker."""

import re

from npuflow.readers.kneron.console.attempts import Attempts, Match

_CALLS = {"evaluate": "evaluate", "analysis": "quantize", "gen_fx_model": "quantize", "compile": "compile"}
EXCEPTION = re.compile(r"[\w.]{0,100}(?:Error|Exception|SystemExit|KeyboardInterrupt)(?::.*)?$")


def worker_mark(log: Attempts, match: Match) -> None:
    log.from_worker = True
    phase = match[1]
    state = match[2]
    log.settle(phase if state != "started" else None)
    log.summary_phase = None
    if phase not in ("optimize", "evaluate", "quantize", "compile"):
        return
    if state == "started":
        log.begin(phase)
    elif state == "failed":
        log.run.fail(phase, message=match[3].strip() or None)
    elif not log.run.failure:
        log.run.stage(phase).status = "ok"
        log.run.stopped_midway = False


def traceback(log: Attempts, _: Match | None) -> None:
    if log.call_ended:
        log.next_attempt()
    log.through_api = False
    log.in_traceback = True
    log.traceback_phase = None


def chained(log: Attempts, _: Match) -> None:
    log.call_ended = False


def frame(log: Attempts, match: Match) -> None:
    if "/ktc/" in match[1] or "/sys_flow" in match[1]:
        log.recognised = True
        log.through_api |= "/ktc/" in match[1]
        log.traceback_phase = log.traceback_phase or _CALLS.get(match[2])


def exception(log: Attempts, match: Match) -> None:
    if not log.in_traceback:
        return
    log.in_traceback = False
    message = match[0][:300]
    if log.flow and log.flow.failed:
        log.flow.phase = log.flow.phase or log.traceback_phase
        log.flow.message = message
        log.call_ended = log.through_api
        return
    log.settle()
    if not log.run.failure:
        unfinished = (phase for phase, stage in log.run.stages.items() if stage.status == "incomplete")
        log.run.fail(log.traceback_phase or next(unfinished, None), message=message)
    log.call_ended = log.through_api
