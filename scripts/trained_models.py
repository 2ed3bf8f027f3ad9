"""The trained models of the reference folder, each with pictures to calibrate on and other, labelled ones."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from npuflow.datasets.coco import STANDARD_IDS

UNLABELLED = 128


@dataclass(frozen=True)
class Trained:
    path: str | Path
    calib: Path
    data: Path | None
    settings: dict[str, Any] = field(default_factory=dict)
    """What its owner would have to say."""


def trained_models(shared: Path, scratch: Path) -> dict[str, Trained]:
    trained = shared / "trained"
    more = trained / "more"
    photos, boxes = trained / "coco128/images/train2017", trained / "coco128/data.yaml"
    val = trained / "coco128/images/val2017"
    classes = sorted((trained / "imagenet1000").iterdir())
    people = sorted(folder for folder in (more / "orl_faces").iterdir() if folder.is_dir())
    faces = [file for person in people[:13] for file in sorted(person.iterdir())][:UNLABELLED]
    poses = _labelled(scratch / "poses", val, more / "pose_labels", int)
    masks = _labelled(scratch / "masks", val, more / "polygon_labels", STANDARD_IDS.index)
    return {
        "YOLOv5n": Trained(trained / "yolov5n.onnx", photos, boxes),
        "YOLOX-nano": Trained(trained / "yolox_nano.onnx", photos, boxes),
        "YOLO26n": Trained(more / "yolo26n_int8.onnx", photos, boxes),
        "YOLOv8n-seg": Trained(more / "yolov8n-seg_int8.onnx", photos, masks),
        "YOLO11n-pose": Trained(more / "yolo11n-pose_int8.onnx", photos, poses),
        "ResNet-18": Trained(
            "timm:resnet18.a1_in1k",
            linked(scratch / "objects", [next(folder.iterdir()) for folder in classes[1::6][:UNLABELLED]]),
            linked(scratch / "classes", [file for folder in classes[::2] for file in folder.iterdir()]),
        ),
        "MobileFaceNet": Trained(
            more / "mobilefacenet.onnx",
            linked(scratch / "faces", faces),
            linked(scratch / "people", [file for person in people[13:] for file in person.iterdir()]),
            {"task": "embed", "norm": "tensorflow"},
        ),
        "Super-resolution": Trained(more / "super_resolution.onnx", photos, _shrunk(scratch / "sharp", val)),
        "UltraFace": Trained(trained / "ultraface_rfb320.onnx", photos, None, {"norm": "tensorflow"}),
        "YuNet": Trained(more / "yunet_n_320.onnx", photos, None),
        "RetinaFace": Trained(more / "retinaface_mobile320.onnx", photos, None),
    }


def linked(folder: Path, files: list[Path]) -> Path:
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file.resolve())
    return folder


def _labelled(folder: Path, pictures: Path, labels: Path, class_of: Any) -> Path:
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    for file in labels.glob("*.txt"):
        (folder / "images" / f"{file.stem}.jpg").symlink_to((pictures / f"{file.stem}.jpg").resolve())
        rows = (line.split(maxsplit=1) for line in file.read_text().splitlines())
        (folder / "labels" / file.name).write_text("".join(f"{class_of(int(first))} {rest}\n" for first, rest in rows))
    return folder


def _shrunk(folder: Path, pictures: Path) -> Path:
    """Photographs at 672 pixels as targets, and at a third of that as inputs."""
    for name in ("images", "targets"):
        (folder / name).mkdir(parents=True)
    for file in sorted(pictures.iterdir())[:24]:
        sharp = Image.open(file).convert("L").resize((672, 672), Image.Resampling.BICUBIC)
        sharp.save(folder / "targets" / f"{file.stem}.png")
        sharp.resize((224, 224), Image.Resampling.BICUBIC).save(folder / "images" / f"{file.stem}.png")
    return folder
