#!/usr/bin/env python3
"""Task accuracy of trained models in the simulator, beside what npuflow says of them without labels."""

import shutil
import tempfile
from pathlib import Path

from reference import parser

import npuflow

YOLOV5 = {"path": "yolov5n.onnx", "resize": "letterbox"}
YOLOX = {"path": "yolox_nano.onnx", "norm": "none", "color": "bgr", "resize": "letterbox", "cut": "auto"}
RESNET = {"path": "timm:resnet18.a1_in1k"}
BUILDS = {
    "yolov5n": (YOLOV5, 720, {}),
    "yolov5n-cut": (YOLOV5, 720, {"cut": "auto"}),
    "yolov5n-full-ranges": (YOLOV5, 720, {"cut": "auto", "percentage": 1.0}),
    "yolox-int8": (YOLOX, 720, {}),
    "yolox-wide-data": (YOLOX, 720, {"datapath_width": "int16"}),
    "yolox-int16": (YOLOX, 720, {"precision": "int16"}),
    "yolox-nine-wide": (
        YOLOX,
        730,
        {
            "wide_nodes": [
                "Conv_41",
                "Sigmoid_42",
                "Mul_43",
                "Conv_44",
                "Sigmoid_45",
                "Mul_46",
                "Conv_47",
                "Sigmoid_48",
                "Mul_49",
            ]
        },
    ),
    "resnet18": (RESNET, 720, {}),
    "resnet18-int4": (RESNET, 730, {"weight_width": "int4"}),
    "yolov5n-auto": ({"path": "yolov5n.onnx"}, 720, {"auto": True}),
    "yolox-auto": ({"path": "yolox_nano.onnx"}, 730, {"auto": True}),
    "resnet18-auto": (RESNET, 720, {"auto": True}),
}


def data_for(trained: Path, model: str, scratch: Path) -> tuple[Path, Path]:
    """Calibration images and labelled data that share no picture."""
    if not model.startswith("timm:"):
        return trained / "coco128/images/train2017", trained / "coco128/data.yaml"
    if not (scratch / "calibration").exists():
        for index, folder in enumerate(sorted((trained / "imagenet1000").iterdir())):
            if index % 2 == 0 or index % 4 == 1:
                shutil.copytree(folder, scratch / ("calibration" if index % 2 else "labelled") / folder.name)
    return scratch / "calibration", scratch / "labelled"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("builds", nargs="*", default=list(BUILDS), help=", ".join(BUILDS))
    chosen = arguments.parse_args()
    trained = chosen.shared / "trained"
    print("| Build | Chip | Float | Quantized | Loss (95%) | Agreement | SNR, dB | FPS | Verdict without labels |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen.builds:
            model, chip, settings = BUILDS[name]
            calib, data = data_for(trained, model["path"], Path(scratch))
            path = model["path"] if ":" in model["path"] else trained / model["path"]
            out = Path(scratch, name)
            built = npuflow.compile(model | {"path": path}, chip, out, calib=calib, backend="simulator", **settings)
            scored = npuflow.eval(out, data).accuracy
            loss = f"{scored.drop:.1f} ({scored.drop_low:.1f} to {scored.drop_high:.1f})"
            figures = (f"{value:.1f}" for value in (built.accuracy.fixed, built.snr_db))
            cells = (name, built.target, f"{scored.float:.1f}", f"{scored.fixed:.1f}", loss, *figures)
            print("|", " | ".join([*cells, f"{built.performance.fps:.0f}", built.verdict.state]), "|", flush=True)


if __name__ == "__main__":
    main()
