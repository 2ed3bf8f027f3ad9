"""YAML that remembers its line numbers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from npuflow.basics.errors import InputError
from npuflow.basics.text import read_text
from npuflow.basics.yaml_nodes import MAX_DEPTH, MAX_VALUES, compose
from npuflow.nightly.yaml_values import scalar_value

Location = tuple[str | int, ...]

_HINTS = {"\\t": " Indent with spaces.", "escape": " Write Windows paths with / or in single quotes."}
# Their keys are the user's own names, so case and hyphens matter.
_NAMED_BY_USER = ("calib", "input_shape", "per_input", "pin")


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
        root = compose(read_text(path).replace("\u00a0", " "), path)
        file.value = None if root is None else _convert(root, (), file)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem)
        hint = next((hint for word, hint in _HINTS.items() if word in problem), "")
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML: {problem}.{hint}"
        ) from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a YAML text file: {str(error).splitlines()[0]}.") from error
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    return file


def _convert(node: yaml.Node, location: Location, file: YamlFile, setting: str = "", named: bool = False) -> Any:
    """`setting` is the one that this value belongs to; `named` says that an input's name lies between them."""
    file.lines.setdefault(location, node.start_mark.line + 1)
    if len(location) > MAX_DEPTH or len(file.lines) > MAX_VALUES:  # aliases multiply what was written
        raise InputError(f"{file.where(location)}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*location, index), file, setting, named) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        return scalar_value(node, setting, listed=bool(location) and isinstance(location[-1], int))
    has_names = setting in _NAMED_BY_USER and not named

    def spelled(key: yaml.Node) -> str:
        return str(key.value) if has_names else str(key.value).strip().lower().replace("-", "_")

    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{file.path}, line {key.start_mark.line + 1}: a key must be plain text.")
        if key.value == "<<":
            for source in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                merged |= _convert(source, (*location, "<<", len(file.lines)), file, setting, named)
        elif spelled(key) in pairs:
            raise InputError(f"{file.path}, line {key.start_mark.line + 1}: {key.value!r} is given twice.")
        elif location or not spelled(key).startswith("x_"):  # x- keys at the top only hold anchors
            pairs[spelled(key)] = key, value
            file.lines[(*location, spelled(key))] = key.start_mark.line + 1
    return merged | {
        name: _convert(value, (*location, name), file, setting if has_names else name, has_names)
        for name, (_, value) in pairs.items()
    }
