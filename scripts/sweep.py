"""Check torchvision and timm architectures on every chip, and print the table of docs/operators.md.

    python scripts/sweep.py FOLDER [NAME ...]

Each architecture is exported once, with random weights, and kept in FOLDER.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import npuflow
from npuflow import Report

SIZE = 224
TORCHVISION = (
    "resnet18",
    "resnext50_32x4d",
    "squeezenet1_1",
    "googlenet",
    "densenet121",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "mnasnet0_5",
    "shufflenet_v2_x0_5",
    "efficientnet_b0",
    "regnet_x_400mf",
    "regnet_y_400mf",
    "lraspp_mobilenet_v3_large",
)
TIMM = (
    "convnext_atto",
    "ghostnet_050",
    "mixnet_s",
    "rexnet_100",
    "tf_efficientnet_lite0",
    "lcnet_050",
    "repghostnet_050",
    "resnest14d",
    "skresnet18",
    "dla46_c",
    "ese_vovnet19b_dw",
    "hardcorenas_a",
    "vit_tiny_patch16_224",
    "mobilevit_xxs",
)


def exported(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    import timm
    import torch
    import torchvision

    torch.set_num_threads(1)
    torch.manual_seed(0)
    if name in TIMM:
        model = timm.create_model(name)
    else:
        # A segmentation model would otherwise download its backbone.
        extras = {"weights_backbone": None} if name.startswith("lraspp") else {}
        model = torchvision.models.get_model(name, weights=None, **extras)
    unfinished = path.with_suffix(".part")
    with torch.no_grad():
        torch.onnx.export(model.eval(), (torch.zeros(1, 3, SIZE, SIZE),), unfinished, opset_version=17, dynamo=False)
    return unfinished.rename(path)


def reason(report: Report) -> str:
    """The operators that are left on the CPU, and the first rule that each breaks."""
    causes: Counter[str] = Counter()
    for node in report.cpu_nodes:
        cause = node.violations[0]
        missing = cause.rule == "operator-not-on-npu"
        causes[f"{node.op} (not on this NPU)" if missing else f"{node.op} (limit: {cause.limit})"] += 1
    return ", ".join(f"{count} {cause}" for cause, count in causes.items())


def tables(results: dict[str, list[Report]]) -> str:
    chips = [str(run.target) for run in next(iter(results.values()))]
    counts = [sum(not runs[index].cpu_nodes for runs in results.values()) for index in range(len(chips))]
    rows = [["Architecture", *chips], ["---"] * (len(chips) + 1)]
    rows += [[name, *(str(len(run.cpu_nodes) or "yes") for run in runs)] for name, runs in results.items()]
    rows.append(["**Wholly on the NPU**", *(f"**{count} of {len(results)}**" for count in counts)])
    reasons = [["Architecture", "Chips", "Left on the CPU"], ["---"] * 3]
    for name, runs in results.items():
        alike: dict[str, list[str]] = {}
        for run in runs:
            if run.cpu_nodes:
                alike.setdefault(reason(run), []).append(str(run.target))
        reasons += [[name, ", ".join(targets), text] for text, targets in alike.items()]
    return "\n\n".join("\n".join(f"| {' | '.join(row)} |" for row in table) for table in (rows, reasons))


def main() -> None:
    known = sorted(TORCHVISION + TIMM)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the exports are kept")
    parser.add_argument("names", nargs="*", help="only these architectures")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"{unknown[0]} is not in the sweep. Choose from {', '.join(known)}.")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # the exporter warns about every traced condition
    names = arguments.names or known
    print(tables({name: npuflow.check(exported(name, arguments.folder), "all", cut="auto").runs for name in names}))


if __name__ == "__main__":
    main()
