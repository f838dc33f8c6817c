"""Plans, and the outputs that hold changes."""

from typing import Any

from pydantic import BaseModel, Field

from specs.source.common import OPEN, Notice, Origin, Output, optional


class Change(BaseModel):
    address: str
    path: list[str] = Field(description="The address, split into its names.")
    action: str = Field(description=f"create, update, delete, restore or release. {OPEN}")
    cause: str = Field(description=f"profile or drift. {OPEN}")
    kind: str = Field(description=f"value, block, file, pi, package, patches or dependencies. {OPEN}")
    file: str = optional("Relative to the agent directory, where it is inside. An installation has none.")
    before: Any = optional("Left out where there is no value. A file is {sha256, executable}, {link} or {folder}.")
    after: Any = optional("As before.")
    sensitive: bool = optional("Something in before or after is masked.")
    diff: str = optional("Of a text file or block, in unified form.")
    unit: str = optional("The address of the provider, model, server, package or resource that it is part of.")
    displaces: bool = optional("before is something that reconcile did not write; history keeps it.")
    edited: str = optional(f"before is an edit made on this machine: here, or both if the profile changed too. {OPEN}")
    done: bool = optional("In a partial apply: whether this change was made.")
    origin: Origin = optional()


class Operation(BaseModel):
    op: str
    path: str
    value: Any = optional()


class ProfileChange(BaseModel):
    file: str = Field(description="One of the profile's files: YAML, imported JSON, pi.lock or a source.")
    action: str = Field(description=f"create, update or delete. {OPEN}")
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


class CanRun(BaseModel):
    address: str
    kind: str = Field(description=f"extension, script, install script, MCP command, hook or package. {OPEN}")
    name: str = optional("A file, or the package that has the install script.")
    command: str = optional("What is run, with secrets masked. For a `package`, why it was not looked into.")
    isNew: bool = Field(description="If not, it was there before, and its code has changed.")


class Commits(BaseModel):
    committed: int
    pulled: int
    pushed: int


class _PlanFields(Output):
    status: str = Field(description=f"in-sync, violating, pending, applied, partial, rolled-back or failed. {OPEN}")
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
    undeclared: list[str] = optional("From `sync`: the address of each thing that is here and not in the profile.")
    canRun: list[CanRun] = optional("From `add`, `update`, `sync` and `--against`.")
    run: int = optional("The run's ID in the history.")
    commit: str = optional("The commit of --repo.")
    profile: EditedProfile = optional("From the commands that edit the profile.")
    runningPiNeeds: str = optional("reload or restart.")


class Plan(_PlanFields):
    git: Commits = optional("From `sync --push`: how many commits it made, pulled and pushed.")
    kept: list[str] = optional("From `keep` and `sync`: the address of each edit that went into the profile.")
    setups: dict[str, dict[str, Any]] = optional("An object like this one for each further setup, by name.")


class Removed(BaseModel):
    kind: str = Field(description=f"What sort of reconcile's own files it is. {OPEN}")
    path: str


class Uninstall(_PlanFields):
    removed: list[Removed]
    kept: list[Notice] = Field(description="What stays, and why.")
    setups: dict[str, dict[str, Any]] = optional("An object like this one for each further setup, by name.")


class Run(BaseModel):
    id: int
    time: str = Field(description="ISO 8601.")
    kind: str = Field(description=f"apply or rollback. {OPEN}")
    profile: str
    commit: str | None
    undone: bool = optional("Of an apply.")
    returnsToBefore: int = optional("Of a rollback: the first run that it undid.")
    changes: list[Change]


class History(Output):
    runs: list[Run] = Field(description="The newest comes first.")
    warnings: list[Notice]


class Pruned(Output):
    """From `history prune`."""

    pruned: list[int]
    setups: dict[str, list[int]] = optional("The same for each further setup.")
