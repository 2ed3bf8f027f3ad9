"""The Report that every command ends in. This package imports nothing else of ours."""

from npuflow.report.accuracy import Accuracy, Comparison, ModelTask, Preprocessing, Score, Verdict
from npuflow.report.base import Document, Part
from npuflow.report.device import Memory, Nef, NefModel, NefTensor
from npuflow.report.graph import (
    Advice,
    CpuNode,
    Cut,
    Layer,
    Measures,
    OpTotal,
    Placement,
    Preparation,
    Rewrite,
    Segment,
    Violation,
)
from npuflow.report.quantization import (
    Calibration,
    InputQuantization,
    OutputQuantization,
    PrecisionTrial,
    Quantization,
    Verification,
)
from npuflow.report.run import Finding, GateResult, InputFile, Performance, Provenance, Report, Stage
