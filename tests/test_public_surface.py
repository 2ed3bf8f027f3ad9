"""Whatever the first release offered is still offered. Only additions pass."""

import inspect
import json
import pkgutil
from enum import Enum
from importlib import import_module

import pytest
import typer.main
from pydantic import BaseModel

import npuflow
from npuflow.cli.app import make_app
from npuflow.nightly.config import Config
from npuflow.options import Options
from npuflow.report import Document
from tests.support import ROOT

SNAPSHOT = ROOT / "tests/stored/v1/surface.json"


def public(test):
    return {name: item for name in npuflow.__all__ if test(item := getattr(npuflow, name))}


def functions():
    for name, function in public(inspect.isfunction).items():
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.kind == parameter.VAR_KEYWORD:
                yield f"{name} takes settings as keywords"
                continue
            default = parameter.default
            yield f"{name} takes {parameter.name}"
            if default is not parameter.empty:
                yield f"{name} defaults {parameter.name} to {getattr(default, '__name__', default)!r}"
            if parameter.kind != parameter.KEYWORD_ONLY:
                yield f"{name} takes {parameter.name} at position {position}"


def command_line_parameters():
    root = typer.main.get_command(make_app())
    for name, command in {"npuflow": root, **root.commands}.items():
        for parameter in command.params:
            yield name, parameter


def commands():
    positions = {}
    for command, parameter in command_line_parameters():
        if parameter.param_type_name == "argument":
            positions[command] = positions.get(command, 0) + 1
            spellings = [f"argument {positions[command]}"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        for spelling in spellings:
            subject = f"{command} {spelling}"
            yield f"{subject} {'is a switch' if getattr(parameter, 'is_flag', False) else 'takes a value'}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{subject} repeats"
            if parameter.default:
                yield f"{subject} defaults to {parameter.default}"
            if isinstance(parameter.default, Enum):
                yield from (f"{subject} may be {choice}" for choice in type(parameter.default))


def required():
    """The one part that may not grow: a new demand would break calls that worked."""
    for name, function in public(inspect.isfunction).items():
        for parameter in inspect.signature(function).parameters.values():
            if parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
                yield f"{name}() needs {parameter.name}"
    for command, parameter in command_line_parameters():
        if parameter.required:
            is_argument = parameter.param_type_name == "argument"
            yield f"{command} needs {'an argument' if is_argument else parameter.opts[0]}"


def schema_facts(model, path, *, defaults=False):
    """Each key with its types and choices. Keys go by their path, since the names of classes are private."""
    schema = model.model_json_schema()

    def walk(node, path, inside):
        if name := node.get("$ref", "").rpartition("/")[2]:
            if name not in inside:
                yield from walk(schema["$defs"][name], path, {*inside, name})
            return
        if "type" in node and node["type"] != "null":
            yield f"{path}: {node['type']}"
        if defaults and node.get("default") is not None:
            yield f"{path} defaults to {json.dumps(node['default'])}"
        for choice in node.get("enum", ()):
            yield f"{path} may be {choice}"
        for choice in node.get("anyOf", ()):
            yield from walk(choice, path, inside)
        for key, child in node.get("properties", {}).items():
            yield from walk(child, f"{path}.{key}", inside)
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                yield from walk(node[key], f"{path}[]", inside)

    return walk(schema, path, set())


def settings():
    yield from schema_facts(Options, "setting")
    for name, value in Options().model_dump(mode="json").items():
        yield f"setting.{name} defaults to {json.dumps(value)}"


def config():
    """A setting's types and default are the same at every level, so they are listed once, with the settings."""
    for fact in schema_facts(Config, "config", defaults=True):
        path = fact.split()[0].removesuffix(":")
        is_setting = path.rpartition(".")[2].replace("[]", "") in Options.model_fields and ".gates." not in path
        yield path.removesuffix("[]").removesuffix("[]") if is_setting else fact


def documents():
    for module in pkgutil.walk_packages(npuflow.__path__, "npuflow."):
        if not any(word in module.name for word in ("__main__", "from_", "worker", "cluster", "native_calls")):
            import_module(module.name)
    for kind in Document.__subclasses__():
        yield from schema_facts(kind, kind.__name__)


def errors():
    for name, kind in public(lambda item: inspect.isclass(item) and issubclass(item, Exception)).items():
        yield f"{name} exits with {kind.exit_code}"
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-2])


def names():
    yield from npuflow.__all__
    own = set(dir(npuflow.Report)) - set(dir(BaseModel))
    yield from (f"Report.{name}" for name in own if not name.startswith("_"))


def findings():
    from npuflow.judge.catalogue.entry import catalogue

    return [entry.id for entry in catalogue()]


PARTS = (names, functions, commands, settings, config, documents, errors, findings)


@pytest.mark.parametrize("part", PARTS)
def test_nothing_of_the_first_release_is_gone(part):
    promised = set(json.loads(SNAPSHOT.read_text())[part.__name__])
    assert promised
    assert sorted(promised - set(part())) == []


def test_calls_of_the_first_release_need_nothing_more():
    snapshot = json.loads(SNAPSHOT.read_text())
    old = {f"{name}()" for name in snapshot["names"]} | {fact.split()[0] for fact in snapshot["commands"]}
    assert {fact for fact in required() if fact.split()[0] in old} <= set(snapshot["required"])
