"""What a bare word in a config means. YAML alone would read 0100 as 64, 1:30 as 90 and a name `no` as false."""

import re

import yaml

_NAMES = frozenset(
    {
        "name",
        "models",
        "targets",
        "image",
        "model_version",
        "input_format",
        "cut",
        "cut_front",
        "wide_nodes",
        "planes",
        "waive",
    }
)
_PATHS = frozenset(
    {"path", "calib", "data", "labels", "nefs", "weights", "decode", "key_file", "key_material", "toolchain_python"}
)
_DURATIONS = ("timeout", "time_budget")
_CAN_BE_OFF = ("cut", "cut_front", "optimize", "max_cpu_nodes", "min_fps")
_LONGEST_NUMBER = 100
_WHOLE = re.compile(r"[+-]?[0-9][0-9_]*")
_WITH_EXPONENT = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]+")
_CONSTRUCTOR = yaml.constructor.SafeConstructor


def scalar_value(node: yaml.ScalarNode, setting: str, listed: bool) -> object:
    """What is neither a number nor empty stays text, and the setting's own type reads it, as it does a flag."""
    text = str(node.value)
    kind = node.tag.removeprefix("tag:yaml.org,2002:")
    if kind == "null":
        return None
    if kind not in ("str", "bool", "int", "float"):
        _CONSTRUCTOR().construct_object(node)  # refuses an unknown tag
        return text
    if kind == "bool":
        truth = text.lower() in ("true", "yes", "on")
        is_switch = setting == "pin" or (setting in _CAN_BE_OFF and not listed and (not truth or setting in _NAMES))
        return truth if is_switch else text
    if node.style or setting in _NAMES or setting in _PATHS or len(text) > _LONGEST_NUMBER:
        return text
    if _WHOLE.fullmatch(text):
        return int(text.replace("_", ""))
    if _WITH_EXPONENT.fullmatch(text):
        return float(text)
    if kind == "str" or (":" in text and setting not in _DURATIONS):
        return text
    return _CONSTRUCTOR().construct_object(node)
