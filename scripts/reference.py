"""The reference material that the scripts measure against."""

import argparse
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="the reference folder")
    return made


def make_models(shared: Path, folder: Path, names: Iterable[str]) -> dict[str, Path]:
    script = shared / "models" / "make_models.py"
    if not script.is_file():
        sys.exit(f"The reference models are not in {shared}. Name their folder with --shared.")
    names = sorted(set(names))
    subprocess.run([sys.executable, script, folder, *names], check=True, stdout=subprocess.DEVNULL)
    return {name: folder / f"{name}.onnx" for name in names}
