"""The text under each field of a pydantic model. Pydantic can read it too, but parses the source for every class."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, GetJsonSchemaHandler


class DocumentedModel(BaseModel):
    @classmethod
    def field_docs(cls) -> dict[str, str]:
        own = (base for base in reversed(cls.__mro__) if base.__module__.startswith("npuflow."))
        docs = {name: text for base in own for name, text in _docs_in(base.__module__).get(base.__name__, {}).items()}
        return docs | {name: field.description for name, field in cls.model_fields.items() if field.description}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler, /) -> dict[str, Any]:
        schema = handler(core_schema)
        docs = cls.field_docs()
        for name, entry in handler.resolve_ref_schema(schema).get("properties", {}).items():
            if name in docs:
                entry.setdefault("description", docs[name])
        return schema


@cache
def _docs_in(module: str) -> dict[str, dict[str, str]]:
    classes = (
        item for item in ast.parse(inspect.getsource(sys.modules[module])).body if isinstance(item, ast.ClassDef)
    )
    return {item.name: dict(filter(None, map(_documented, pairwise(item.body)))) for item in classes}


def _documented(statements: tuple[ast.stmt, ast.stmt]) -> tuple[str, str] | None:
    match statements:
        case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
            return name, inspect.cleandoc(text)
    return None
