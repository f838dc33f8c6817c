"""Generating the JSON Schemas in `specs/`: `python -m reconciler.workflows.specs FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from reconciler.profile.models import ProfileFile, optional

_OPEN = "Later releases may add values."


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


class Change(BaseModel):
    address: str
    path: list[str] = Field(description="The address, split into its names.")
    action: str = Field(description=f"create, update, delete, restore or release. {_OPEN}")
    cause: str = Field(description=f"profile or drift. {_OPEN}")
    kind: str = Field(description=f"value, block, file, pi, package, patches or dependencies. {_OPEN}")
    file: str = optional("Relative to the agent directory, where it is inside. An installation has none.")
    before: Any = optional("Left out where there is no value. A file is {sha256, executable}, {link} or {folder}.")
    after: Any = optional("As before.")
    sensitive: bool = optional("Something in before or after is masked.")
    diff: str = optional("Of a text file or block, in unified form.")
    unit: str = optional("The address of the provider, model, server, package or resource that it is part of.")
    displaces: bool = optional("before is something that we did not write; history keeps it.")
    edited: str = optional(f"before is an edit made on this machine: here, or both if the profile changed too. {_OPEN}")
    done: bool = optional("In a partial apply: whether this change was made.")
    origin: Origin = optional()


class Operation(BaseModel):
    op: str
    path: str
    value: Any = optional()


class ProfileChange(BaseModel):
    file: str = Field(description="One of the profile's files: YAML, imported JSON, pi.lock or a source.")
    action: str = Field(description=f"create, update or delete. {_OPEN}")
    diff: str = optional("In unified form, with secrets masked.")


class Brought(BaseModel):
    source: str
    version: str = optional("The version or commit that was looked at.")
    contents: dict[str, list[str]] = Field(description="Names by section, and a package's `installScripts`.")


class Update(BaseModel):
    address: str
    before: str = optional("Left out where it was neither pinned nor installed.")
    after: str
    taken: bool = Field(description="If not, `errors` says why.")


class EditedProfile(BaseModel):
    name: str
    changes: list[ProfileChange]
    brings: list[Brought] = optional("From `add`.")
    updates: list[Update] = optional("From `update`.")


class Plan(BaseModel):
    """What `reconcile --json` prints. Readers must accept new fields and values."""

    format: Literal[1]
    status: str = Field(description=f"in-sync, pending, applied, partial, rolled-back or failed. {_OPEN}")
    changes: list[Change]
    jsonPatch: dict[str, list[Operation]] = Field(description="RFC 6902, by file, with secrets masked.")
    skipped: list[Notice]
    conflicts: list[Notice]
    warnings: list[Notice]
    errors: list[Notice]
    violations: list[Notice] = optional("What is live and outside the policy's `only`, whatever the status.")
    state: str = optional("From `status` and `watch`: the machine's state, as in `report`.")
    reasons: list[Notice] = optional("From `status` and `watch`: why that is not in-sync. Each code is a state.")
    yours: list[Change] = optional("Each default that the user has changed, as --reset would change it back.")
    kept: list[str] = optional("From `keep` and `sync`: the address of each edit that went into the profile.")
    undeclared: list[str] = optional("From `sync`: the address of each thing that is here and not in the profile.")
    run: int = optional("The run's ID in the history.")
    commit: str = optional("The commit of --repo.")
    profile: EditedProfile = optional("From the commands that edit the profile.")
    runningPiNeeds: str = optional("reload or restart.")


def schemas() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    models: dict[str, type[BaseModel]] = {"profile": ProfileFile, "plan": Plan}
    return {
        f"{name}.schema.json": json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"
        for name, model in models.items()
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1], file).write_text(text, encoding="utf-8")
