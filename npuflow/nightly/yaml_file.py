"""YAML that remembers its line numbers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from npuflow.errors import InputError
from npuflow.text import read_text

MAX_DEPTH = 20
MAX_VALUES = 200_000  # after aliases are expanded

Location = tuple[str | int, ...]

# Their keys are the user's own names, so case and hyphens matter.
_NAMED_BY_USER = ("calib", "input_shape", "per_input", "pin")
# YAML would read 0010 as an octal number, 1e5 as a float and `no` as false.
_ALWAYS_TEXT = ("name", "path", "model_version", "calib", "models", "wide_nodes", "image", "targets", "data", "labels")


@dataclass
class YamlFile:
    path: Path
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def where(self, location: Location) -> str:
        """The file and the line of a value, or of the nearest thing around it."""
        known = next((location[:size] for size in range(len(location), 0, -1) if location[:size] in self.lines), None)
        return f"{self.path}, line {self.lines[known] if known else 1}"


def load_yaml(path: Path) -> YamlFile:
    file = YamlFile(path)
    try:
        loader = yaml.SafeLoader(read_text(path).replace("\u00a0", " "))
        root = loader.get_single_node()
        file.value = None if root is None else _convert(loader, root, (), file)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem)
        hint = (
            " Indent with spaces."
            if "\\t" in problem
            else " Write Windows paths with / or in single quotes."
            if "escape" in problem
            else ""
        )
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML: {problem}.{hint}"
        ) from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a YAML text file: {str(error).splitlines()[0]}.") from error
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    return file


def _convert(loader: yaml.SafeLoader, node: yaml.Node, location: Location, file: YamlFile) -> Any:
    file.lines.setdefault(location, node.start_mark.line + 1)
    if len(location) > MAX_DEPTH or len(file.lines) > MAX_VALUES:
        raise InputError(f"{file.where(location)}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
    parent = next((part for part in reversed(location) if isinstance(part, str)), "")
    if isinstance(node, yaml.SequenceNode):
        return [_convert(loader, item, (*location, index), file) for index, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        value = loader.construct_object(node)
        return (
            node.value
            if value is not None and (parent in _ALWAYS_TEXT or not isinstance(value, bool | int | float))
            else value
        )

    def spelled(key: yaml.Node) -> str:
        return str(key.value) if parent in _NAMED_BY_USER else str(key.value).strip().lower().replace("-", "_")

    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{file.path}, line {key.start_mark.line + 1}: a key must be plain text.")
        if key.value == "<<":
            for source in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                merged |= _convert(loader, source, (*location, "<<", len(file.lines)), file)
        elif spelled(key) in pairs:
            raise InputError(f"{file.path}, line {key.start_mark.line + 1}: {key.value!r} is given twice.")
        elif location or not spelled(key).startswith("x_"):  # x- keys at the top only hold anchors
            pairs[spelled(key)] = key, value
            file.lines[(*location, spelled(key))] = key.start_mark.line + 1
    return merged | {name: _convert(loader, value, (*location, name), file) for name, (_, value) in pairs.items()}
