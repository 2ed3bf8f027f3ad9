"""The reference material that the scripts measure against."""

import argparse
import csv
import runpy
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
    make = runpy.run_path(str(script))["make"]
    homes = {name: "more" if (script.parent / "more" / f"{name}.onnx.gz").exists() else "graphs" for name in names}
    return {name: make(name, folder, script.parent / home) for name, home in homes.items()}


def published_figures(shared: Path) -> list[dict[str, str]]:
    """Those from Kneron's table and from the logs. A figure from a much newer toolchain is not like them."""
    tables = (shared / "models" / name for name in ("fps.csv", "more/fps.csv"))
    rows = [row for table in tables for row in csv.DictReader(table.read_text().splitlines())]
    return [row for row in rows if row["source"].startswith(("Kneron", "logs"))]
