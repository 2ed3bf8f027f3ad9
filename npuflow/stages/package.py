"""Write a folder that runs a model without npuflow."""

import json
import shutil
from pathlib import Path

from npuflow import runtime
from npuflow.backends.device.description import device_description
from npuflow.basics.errors import InputError, NpuflowError
from npuflow.basics.text import printable
from npuflow.render.package_texts import INFER_SCRIPT, c_header, package_readme
from npuflow.report import Report
from npuflow.stages.finished_build import OpenBuild
from npuflow.store.files import file_digests


def write_package(build: OpenBuild, folder: Path) -> bool:
    """Returns whether it holds a simulated model in place of a NEF."""
    model = build.model
    nef = build.nef()
    simulated = None if build.whole.source == "toolchain" else model.file("simulated")
    if not nef and not simulated:
        raise InputError(f"{model.folder} has no NEF to package. Its report says why.")
    folder.mkdir(parents=True, exist_ok=True)
    description = device_description(model, folder)
    files = description["files"]
    parts = {"nef": nef, "simulated": simulated, "head": model.file("head"), "tail": model.file("tail")}
    for role, source in parts.items():
        if source:
            files[role] = source.name if role == "nef" else f"{role}.onnx"
            shutil.copyfile(source, folder / files[role])
    if build.host.decoder_source is not None:
        files["decoder"] = "decoder.py"
        (folder / "decoder.py").write_bytes(build.host.decoder_source)
        description["decoder"] = "decoder.py:" + description["decoder"].rpartition(":")[2]
    if build.host.decoder_modules is not None:
        files["modules"] = "decoder.zip"
        (folder / "decoder.zip").write_bytes(build.host.decoder_modules)
    description["checksums"] = file_digests({name: folder / name for name in files.values()})
    description["simulated"] = nef is None
    description["verdict"] = build.whole.verdict and build.whole.verdict.model_dump(
        include={"state", "reasons", "summary"}
    )
    texts = {
        "infer.py": INFER_SCRIPT,
        "model.json": json.dumps(description, indent=1) + "\n",
        "labels.txt": "".join(f"{printable(label)}\n" for label in description["labels"]),
        "model.h": c_header(description, model.report, build.whole),
        "README.md": package_readme(description, model.report),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")
    own = Path(runtime.__file__).parent
    for source in own.rglob("*.py"):
        copy = folder / "npuflow_runtime" / source.relative_to(own)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    return nef is None


def refuse_if_broken(report: Report) -> None:
    if report.verdict and report.verdict.state == "broken":
        raise NpuflowError(
            f"This build is not packaged, because its verdict is `broken`. {report.verdict.summary} Mend it, "
            "or add --force."
        )
