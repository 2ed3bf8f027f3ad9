"""A job is one folder: job.json, the models, their calibration arrays, and the worker."""

import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from npuflow.chips.widths import Widths
from npuflow.options import FIRST_USER_MODEL_ID, Options
from npuflow.report import Document, Part

JOB_FILE = "job.json"
WORKER = "worker.py"
REDUCER = "reducer.py"
RESULTS = "out"
VERIFY_SAMPLES = 3

_WIDTH_KEYWORDS = {
    "datapath": "datapath_bitwidth_mode",
    "weight": "weight_bitwidth_mode",
    "input": "model_in_bitwidth_mode",
    "output": "model_out_bitwidth_mode",
    "cpu": "cpu_node_bitwidth_mode",
}
_ANALYSIS_KEYWORDS = {
    "range_method": "datapath_range_method",
    "percentage": "percentage",
    "percentage_16b": "percentage_16b",
    "percentile": "percentile",
    "outlier_factor": "outlier_factor",
    "quantize_mode": "quantize_mode",
    "optimize": "optimize",
    "tiling": "compiler_tiling",
}


class JobModel(Part):
    name: str = "the model"
    id: int = FIRST_USER_MODEL_ID
    version: str = "0001"
    onnx: str = ""
    calibration: str = "samples"
    samples: int = 1
    inputs: list[str]
    outputs: list[str]
    input_shapes: list[list[int]] = Field(default_factory=list)
    output_shapes: list[list[int]] = Field(default_factory=list)
    config: dict[str, Any] = Field(default_factory=dict)
    evaluate: dict[str, Any] = Field(default_factory=dict)
    analysis: dict[str, Any] = Field(default_factory=dict)
    """With the two before it: keywords for the toolchain's calls, as its newest release names them."""
    verify: int = 0
    bie: str | None = None
    """From the cache; the worker then skips to compiling."""


class Job(Document):
    schema_version: int = 2
    """From 2, samples may be bytes, which the worker widens."""
    action: Literal["build", "infer", "evaluate", "reduce"] = "build"
    """`infer` runs the BIE of the one model on its samples, and `evaluate` stops before quantizing.
    `reduce` takes two models: the one that fails, and the same with random weights."""
    trial_timeout: float | None = None
    """For `reduce`: the seconds after which one trial counts as hanging."""
    platform: str
    timeout: float
    models: list[JobModel]
    compile: dict[str, Any] = Field(default_factory=dict)
    encrypt: int | None = None
    combine: list[str] = Field(default_factory=list)
    oldest_release: list[int] = Field(default_factory=list)
    """The worker refuses a toolchain whose version is lower."""

    @property
    def nef_name(self) -> str:
        return f"models_{self.platform}.nef"

    def bie_name(self, index: int) -> str:
        return f"model{index}.kdp{self.platform}.scaled.bie"

    def write(self, folder: Path) -> None:
        (folder / JOB_FILE).write_text(self.to_json(), encoding="utf-8")
        for script in (WORKER, REDUCER) if self.action == "reduce" else (WORKER,):
            shutil.copyfile(Path(__file__).with_name(script), folder / script)


def _changed(options: Options, keywords: dict[str, str]) -> dict[str, Any]:
    """Only what differs from the toolchain's defaults is sent, so that older releases can run the rest."""
    values = {
        keyword: getattr(options, key)
        for key, keyword in keywords.items()
        if getattr(options, key) != Options.model_fields[key].default
    }
    return {key: value.replace("-", "_") if isinstance(value, str) else value for key, value in values.items()}


def width_keywords(widths: Widths) -> dict[str, str]:
    if set(widths.modes.values()) == {"int8"}:
        return {}
    return {_WIDTH_KEYWORDS[part]: mode.replace("-", " ") for part, mode in widths.modes.items()}


def evaluate_keywords(options: Options, widths: Widths) -> dict[str, Any]:
    """`evaluate` has no mixbw; the figure that counts comes from the analysis."""
    modes = {} if "mixbw" in widths.modes.values() else width_keywords(widths)
    return modes | _changed(options, {"tiling": "compiler_tiling"})


def analysis_keywords(options: Options, widths: Widths, wide_nodes: list[str]) -> dict[str, Any]:
    keywords = width_keywords(widths) | _changed(options, _ANALYSIS_KEYWORDS)
    if options.percentage > 0.999999:  # it may not exceed the 16-bit one
        keywords.setdefault("percentage_16b", options.percentage)
    if "mixbw" in widths.modes.values():
        keywords["flops_ratio"] = widths.flops_ratio
    if wide_nodes:
        keywords["quan_config"] = {name: {"bitwidth": {"all": 15}} for name in wide_nodes}
    return keywords


def compile_keywords(options: Options) -> dict[str, Any]:
    same = {key: key for key in ("weight_compress", "dedicated_output_buffer")}
    return _changed(options, same | {"tiling": "compiler_tiling"})
