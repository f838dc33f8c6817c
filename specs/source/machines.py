"""The outputs of the commands that look at a machine."""

from typing import Any

from pydantic import BaseModel, Field

from specs.source.common import OPEN, Notice, Output, optional


class Finding(BaseModel):
    check: str
    status: str = Field(description=f"ok, warning or fault. {OPEN}")
    message: str
    fix: str = optional()
    path: str | None = optional("Of pi or Node.")
    version: str | None = optional("Of pi or Node.")
    installer: str | None = optional("Of pi.")
    floor: str | None = optional("The oldest Node that pi runs on.")


class Doctor(Output):
    status: str = Field(description=f"healthy or faulty. {OPEN}")
    checks: list[Finding]


class ShownFile(BaseModel):
    path: str
    hidden: bool
    reason: str = optional("Why it is hidden.")
    value: Any = optional("Of a JSON file, with secrets masked.")
    text: str = optional("Of any other file, with secrets masked.")


class Show(Output):
    files: list[ShownFile]
    errors: list[Notice]


class Item(BaseModel):
    kind: str = Field(description=f"skill, template, extension, theme, package, mcp, provider or login. {OPEN}")
    name: str = optional()
    path: str = optional()
    origin: str = optional()
    state: str
    detail: str = optional()
    shadowedBy: str = optional()
    managed: bool


class Inventory(Output):
    items: list[Item]
    warnings: list[Notice]
    overrides: list[str] = Field(description="The addresses that the project in this folder changes.")
    violations: list[Notice] = Field(description="What that project has outside the policy.")


class Versions(BaseModel):
    pi: str | None
    reconciler: str


class Report(Output):
    host: str
    user: str
    versions: Versions
    repo: str | None
    ref: str | None
    appliedCommit: str | None
    newestCommit: str | None
    lastApply: str | None = Field(description="ISO 8601.")
    lastFetch: str | None = Field(description="ISO 8601.")
    state: str = Field(description=f"in-sync, drifted, pending, behind, paused, violating or error. {OPEN}")
    reasons: list[Notice] = Field(description="Each code is a state that holds.")
    overrides: list[str] = Field(description="The addresses that pi.local.yaml changes.")
    violations: list[Notice]
    setups: dict[str, dict[str, Any]] = optional("An object like this one for each further setup, by name.")


class Service(Output):
    manager: str
    name: str
    path: str
    installed: bool = optional("Left out with --print.")
    running: bool = optional("Left out with --print.")
    unit: str = optional("With --print: the unit's text.")
