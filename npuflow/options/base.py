"""What every group of settings shares: how words are read, and how a fault is explained."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from npuflow.basics.errors import InputError, suggest
from npuflow.basics.text import parse_size

ONLY_INPUT = ""  # the key for a value given without an input's name


def _word(value: object) -> object:
    return re.sub(r"[ _]", "-", value.strip().lower()) if isinstance(value, str) else value


def as_list(value: object) -> object:
    """Several values may be written as one text, with commas or spaces."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int | float) else value


def _size(value: object) -> object:
    return parse_size(value) if isinstance(value, str) else value


def as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


Word = BeforeValidator(_word)
Size = Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_size, json_schema_input_type=str | int | None)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    @property
    def given(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.model_fields_set}

    def changed(self, changes: Mapping[str, object]) -> Self:
        """With some settings given anew. None takes a setting back to its default."""
        return parse_options(type(self), self.given | dict(changes))

    def only(self, group: type["SettingsT"]) -> "SettingsT":
        """The settings of one group alone, so that a stage cannot read any that it did not declare."""
        given = self.model_fields_set & group.model_fields.keys()
        return group.model_construct(given, **{key: getattr(self, key) for key in group.model_fields})


SettingsT = TypeVar("SettingsT", bound=Settings)


def without_none(values: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}


def parse_options(kind: type[SettingsT], values: Mapping[str, object]) -> SettingsT:
    """Check keywords, explaining the first fault. None stands for the default."""
    try:
        return kind.model_validate(without_none(values))
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            raise InputError(f"Unknown setting {key!r}.{suggest(key, kind.model_fields)}") from None
        where = f"--{key.replace('_', '-')}" if key else "settings"
        raise InputError(f"Bad {where}: {explain(problem)}.") from None


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's complaints, in our words."""
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    given = problem["input"]
    seen = repr(given)[:60] if isinstance(given, str | int | float | None) else f"a {type(given).__name__}"
    return f"{problem['msg'].replace('Input should', 'it should')}, not {seen}"
