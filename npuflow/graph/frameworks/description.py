"""What a model says of itself. It is kept in the ONNX file's metadata, so that it outlives the export."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx


@dataclass(frozen=True)
class Description:
    library: str
    task: str
    """Empty for a model without a head."""
    shape: tuple[int, ...] | None
    """The input that it was made for."""
    preprocessing: dict[str, Any]
    names: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    """A second name for each class, such as its WordNet id."""

    def write_into(self, path: Path) -> None:
        model = onnx.load(path)
        values = {"npuflow.preprocessing": self.preprocessing, "names": self.names, "npuflow.aliases": self.aliases}
        texts = {key: json.dumps(value) for key, value in values.items() if value}
        for key, text in (texts | {"npuflow.source": self.library, "task": self.task}).items():
            if text:
                model.metadata_props.add(key=key, value=text)
        onnx.save(model, path)
