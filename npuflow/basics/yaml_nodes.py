"""YAML text as a tree of nodes, which keep their lines and their spelling."""

from pathlib import Path

import yaml

from npuflow.basics.errors import InputError

MAX_DEPTH = 20
MAX_VALUES = 200_000
_MOST_FOR_PYTHON = 30_000  # characters; PyYAML's own parser explains faults better, and libyaml is far quicker


def compose(text: str, path: Path) -> yaml.Node | None:
    """A file past a limit is refused as soon as the limit is reached, and the rest is never parsed."""
    loader = yaml.CSafeLoader if len(text) > _MOST_FOR_PYTHON and yaml.__with_libyaml__ else yaml.SafeLoader
    values = 0.0
    weights = [1.0]  # in a mapping, a key and its value count as one
    for event in iter(loader(text).get_event, None):  # quicker than `yaml.parse`
        if isinstance(event, yaml.CollectionEndEvent):
            weights.pop()
        elif isinstance(event, yaml.NodeEvent):
            values += weights[-1]
            if values > MAX_VALUES:
                raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values. Split it into several files.")
            if len(weights) > MAX_DEPTH + 1:
                raise InputError(f"{path} is nested more than {MAX_DEPTH} deep. Check its brackets and indents.")
            if isinstance(event, yaml.CollectionStartEvent):
                weights.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1.0)
    root: yaml.Node | None = yaml.compose(text, loader)
    return root
