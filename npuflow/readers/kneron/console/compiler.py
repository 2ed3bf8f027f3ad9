"""What the batch compiler prints, with its map of the device's memory."""

import re

from npuflow.readers.kneron.console.attempts import Attempts, Match
from npuflow.readers.kneron.memory_map import MemoryMap, read_ioinfo_row

_EXIT_CODE = re.compile(r"complete\[(-?\d{1,9})\]")


def native_line(log: Attempts, match: Match) -> None:
    text = match[0]
    if "batch_compile" not in match[1]:
        log.run.stopped_midway |= not log.run.stages
        return
    log.settle()
    log.summary_phase = None
    if "compile" not in log.run.stages or "] compiling " in text or "] Use compiler" in text:
        log.begin("compile")
        log.name_chip(text)
    if (code := _EXIT_CODE.search(text)) and int(code[1]):
        log.run.compiler_gave_up = True
        log.run.fail("compile", message=f"batch_compile ended with code {code[1]}.")
    elif "[error]" in text[:40]:
        log.run.fail("compile", message=match[2].strip()[:300])
    elif code and not log.run.failure:
        log.run.stage("compile").status = "ok"
    elif "VerifyOutput" in match[1]:
        _memory_map(log).feed(match[2].strip())


def firmware_start(log: Attempts, _: Match) -> None:
    log.settle()
    log.summary_phase = None
    log.run.stage("compile")
    log.memory = MemoryMap(log.run)


def map_line(log: Attempts, match: Match) -> None:
    if log.memory:
        log.memory.feed(match[0])


def _memory_map(log: Attempts) -> MemoryMap:
    if log.memory is None or log.memory.run is not log.run:
        log.memory = MemoryMap(log.run)
    return log.memory


def compiled(log: Attempts, match: Match) -> None:
    log.settle()
    log.name_chip(match[0])
    log.run.stopped_midway = False
    if not log.run.failure:
        log.run.stage("compile").status = "ok"


def ioinfo(log: Attempts, match: Match) -> None:
    read_ioinfo_row(log.run, match)
    log.run.stage("evaluate").status = "ok"  # the compiler writes it for evaluation too, so it proves no NEF
