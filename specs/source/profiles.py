"""The outputs of the commands that write or check a profile without printing a plan."""

from typing import Any

from pydantic import BaseModel, Field

from specs.source.common import OPEN, Notice, Origin, Output, optional


class PassedOver(BaseModel):
    path: str
    kind: str


class Init(Output):
    status: str = Field(description=f"captured, starter or printed. {OPEN}")
    file: str = optional("The profile that was written.")
    files: list[str] = optional("All that was written, relative to the profile's folder.")
    sections: list[str] = optional()
    passedOver: list[PassedOver] = optional("What belongs to this machine alone.")
    yaml: str = optional("With --print.")
    skipped: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]


class Lock(Output):
    file: str
    changed: bool
    packages: dict[str, str] = Field(
        description="The exact version or commit of each source, as the profile spells it."
    )
    git: dict[str, str] = Field(description="The commit of each URL#REF.")
    models: dict[str, dict[str, dict[str, Any]]] = optional("For each URL#PROVIDER, what is pinned of each model.")


class ProfileName(BaseModel):
    name: str


class Behind(BaseModel):
    address: str
    addresses: list[str] = Field(description="All that a git source brings.")
    source: str
    current: str | None
    wanted: str = Field(description="The newest within its range or ref.")
    latest: str
    latestSpec: str | None = Field(description="What `update --latest` would write in the profile.")


class Outdated(Output):
    profile: ProfileName
    items: list[Behind]
    errors: list[Notice]


class Confirmation(BaseModel):
    address: str
    status: str = Field(description=f"confirmed, unconfirmed or unchecked. {OPEN}")
    detail: str
    origin: Origin = optional()


class Verify(Output):
    status: str = Field(description=f"verified or failed. {OPEN}")
    pi: str = Field(description="The release that was asked.")
    checks: list[Confirmation]
    dummies: list[str] = Field(description="The secrets that got a dummy value.")
    skipped: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]
    setups: dict[str, dict[str, Any]] = optional("An object like this one for each further setup, by name.")
