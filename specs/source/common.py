"""The definitions that several outputs share."""

from typing import Any, Literal

from pydantic import BaseModel, Field

OPEN = "Later releases may add values."


def _without_default(schema: dict[str, Any]) -> None:
    del schema["default"]


def optional(description: str = "", *, alias: str | None = None) -> Any:
    """A key that may be left out. Null is not the same as leaving it out."""
    return Field(None, alias=alias, description=description or None, json_schema_extra=_without_default)


class Origin(BaseModel):
    file: str
    line: int = optional()
    column: int = optional()


class Notice(BaseModel):
    code: str = Field(description="Stable, unlike the message.")
    address: str = Field(description="Empty where the notice is about no one thing.")
    message: str
    origin: Origin = optional()
    hint: str = optional()


class Output(BaseModel):
    format: Literal[1]


class Failure(Output):
    """What any command prints when it fails before it has a result: a plan with nothing in it but errors."""

    status: Literal["failed"]
    errors: list[Notice] = Field(min_length=1)
    changes: list[Any] = Field(max_length=0)
    jsonPatch: dict[str, Any]
    skipped: list[Notice]
    conflicts: list[Notice]
    warnings: list[Notice]
