"""The toolchain's known errors, each with its cause and its fix."""

import re
from dataclasses import dataclass

from npuflow.report import Finding


@dataclass(frozen=True)
class Known:
    id: str
    pattern: str
    cause: str
    """`{0}`, `{1}` and so on are the pattern's groups."""
    fix: str


MEMORY_FIX = "Use fewer samples (--max-samples) or threads (--threads), or give the container more memory."
_CRASH_FIX = "Run `npuflow check` for operators that are known to crash it, or try another toolchain release."

# The more exact a cause, the earlier it stands.
KNOWN = (
    Known(
        "unsupported-op",
        r"undefined CPU op \[(\w{1,80})\] of node \[(.{1,500}?)\](?:\W*$|[\s.,])",
        "Node {1} is a {0}, which neither the NPU nor its CPU has",
        "Let `npuflow compile` rewrite it, cut it off with --cut, or replace it in the model.",
    ),
    Known(
        "unquantized-nef",
        r"Cannot found fixed-point info",
        "The compiler was given a model that was not quantized, so its NEF is useless",
        "Run the analysis first, and compile its BIE.",
    ),
    Known(
        "calibration-shape",
        r"but the numpy list has different shapes of: \[?(\([\d, ]{1,80}\))",
        "The calibration arrays have shape {0}, not the input's; channel-last data is the usual reason",
        "Transpose them to NCHW with the batch axis, or give them to `npuflow compile --calib`.",
    ),
    Known(
        "calibration-shape",
        r"Input node \((.{1,200}?)\) has shape \(?(\([\d, ]{1,80}\))",
        "Input {0} takes {1}",
        "Give every calibration array exactly that shape.",
    ),
    Known(
        "ir-version",
        r"Unsupported model IR version: (\d{1,3})",
        "The model has IR version {0}, which the toolchain's onnx is too old for",
        "Convert it with `npuflow prepare`.",
    ),
    Known(
        "external-data",
        r"External data.{0,300} is not loaded",
        "The model keeps its weights in a side file",
        "Make it one file with `npuflow prepare`.",
    ),
    Known(
        "compiler-crash",
        r"ConvTransposeNode",
        "The compiler refused a ConvTranspose, as it does depthwise ones",
        "Use Resize followed by a depthwise Conv.",
    ),
    Known(
        "compiler-crash",
        r"ResizeNode",
        "The compiler refused a Resize, as it does one with computed sizes",
        "Fold the sizes with `npuflow prepare`.",
    ),
    Known("disk-full", r"No space left on device", "The disk was full", "Free space where the toolchain runs."),
    Known(
        "wrong-processor",
        r"Illegal instruction|exec format error",
        "The processor cannot run the toolchain, which needs x86-64; ARM hosts fail this way",
        "Use an x86-64 machine, or point DOCKER_HOST at one.",
    ),
    Known(
        "out-of-memory",
        r"[Uu]pdater.{0,300}(?:SIGABRT|Abort|\b134\b|-6\b)|SIGABRT.{0,300}[Uu]pdater|bad_alloc|MemoryError"
        r"|^Killed$|exited with code 137",
        "The toolchain probably ran out of memory",
        MEMORY_FIX,
    ),
    Known(
        "no-toolchain",
        r"No module named '(ktc|kneronnxopt)'",
        "This Python has no {0}, so it is not the toolchain's",
        "Use Kneron's image, and in it /workspace/miniconda/envs/onnx1.13/bin/python.",
    ),
    Known(
        "unsupported-op",
        r"(?:UnimplementedFeature|Invalid program input): ?(.{0,200})",
        "The compiler cannot handle part of the model: {0}",
        "Run `npuflow check` to find the node.",
    ),
    Known(
        "compiler-crash",
        r"compiler invalid input",
        "The compiler reported `compiler invalid input`",
        _CRASH_FIX,
    ),
    Known("compiler-crash", r"Err: ?(13[49])\b", "The compiler crashed with exit code {0}", _CRASH_FIX),
)

_PATTERNS = [re.compile(known.pattern) for known in KNOWN]
# Nearly every line holds none of these, and a search for plain words is far quicker.
_HINT = re.compile(
    "undefined CPU|Cannot found|numpy list|Input node|IR version|External data|Node|No space|Illegal|exec format|pdater"
    "|bad_alloc|MemoryError|Killed|code 137|No module|Unimplemented|nvalid |Err:"
)


def match_causes(line: str) -> list[tuple[int, Finding]]:
    """The known errors in a line, each with its rank."""
    if not _HINT.search(line):
        return []
    found = []
    for rank, (known, pattern) in enumerate(zip(KNOWN, _PATTERNS, strict=True)):
        if match := pattern.search(line[:5000]):
            message = known.cause.format(*match.groups()).rstrip(": .") + "."
            nodes = [match[2]] if known.id == "unsupported-op" and pattern.groups == 2 else []
            found.append((rank, Finding(id=known.id, severity="error", message=message, nodes=nodes, fix=known.fix)))
    return found


def is_only_a_hint(finding: Finding) -> bool:
    """Class names in a backtrace explain a failure, but do not show that there was one."""
    return finding.message.startswith("The compiler refused")
