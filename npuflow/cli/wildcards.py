"""Expand `*.jpg` and `~` on Windows, whose shells leave that to the program.

Click would expand every word, and so turn the pattern in `--only "d*"` into the names of files.
"""

import glob
import os
from typing import Any

import typer


def expand_file_names(app: typer.Typer, words: list[str]) -> list[str]:
    """The words of a command line, with patterns expanded unless they are the value of a flag."""
    words = [os.path.expanduser(word) for word in words]
    if not any(map(_is_pattern, words)):
        return words
    takes_value = _flags_with_a_value(app, words)
    expanded = []
    for before, word in zip(["", *words], words, strict=False):
        names_files = _is_pattern(word) and before not in takes_value
        # Brackets are common in the names of files, and are no wildcard on Windows.
        matches = sorted(glob.glob(word.replace("[", "[[]"), recursive=True)) if names_files else []
        expanded += matches or [word]
    return expanded


def _is_pattern(word: str) -> bool:
    return not word.startswith("-") and ("*" in word or "?" in word)


def _flags_with_a_value(app: typer.Typer, words: list[str]) -> set[str]:
    commands = getattr(typer.main.get_command(app), "commands", {})
    parameters: list[Any] = next((commands[word].params for word in words if word in commands), [])
    options = [each for each in parameters if each.param_type_name == "option" and not each.is_flag]
    return {flag for option in options for flag in option.opts}
