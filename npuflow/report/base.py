"""What all stored documents share."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    """A value that is not known is null, never 0."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)


class Document(Part):
    schema_version: int = 1

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
