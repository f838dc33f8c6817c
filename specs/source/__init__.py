"""The JSON Schemas in `specs/`, which `make specs` writes.

Each file has its own copy of the shared definitions, so that a program can use it alone. No output forbids unknown
keys, because later releases add some.
"""

import json
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from reconciler.sections.registry import PROFILE_SCHEMA
from specs.source import conversations, machines, plans, profiles
from specs.source.common import Failure


class Spec(NamedTuple):
    commands: list[str]  # The words after `reconcile`.
    shapes: list[type[BaseModel]]  # What they print is one of these.


_PRINT_A_PLAN = ["", "validate", "rollback", "status", "watch", "keep", "sync", "add", "remove", "update"]
_PRINT_A_JOB = [f"delegate {name}" for name in ("review", "adversarial-review", "rescue", "status", "result", "cancel")]
OUTPUTS = {
    "plan": Spec(_PRINT_A_PLAN, [plans.Plan]),
    "uninstall": Spec(["uninstall"], [plans.Uninstall, Failure]),
    "history": Spec(["history"], [plans.History, plans.Pruned, Failure]),
    "init": Spec(["init"], [profiles.Init, Failure]),
    "lock": Spec(["lock"], [profiles.Lock, Failure]),
    "outdated": Spec(["outdated"], [profiles.Outdated, Failure]),
    "verify": Spec(["verify"], [profiles.Verify, Failure]),
    "doctor": Spec(["doctor"], [machines.Doctor, Failure]),
    "show": Spec(["show"], [machines.Show, Failure]),
    "inventory": Spec(["inventory"], [machines.Inventory, Failure]),
    "report": Spec(["report"], [machines.Report, Failure]),
    "service": Spec(["service"], [machines.Service, Failure]),
    "sessions": Spec(
        ["sessions list", "sessions show", "sessions export"],
        [conversations.Sessions, conversations.Session, conversations.Exported, Failure],
    ),
    "chat": Spec(["chat"], [conversations.ChatResult, conversations.ChatWarning, conversations.PiEvent, Failure]),
    "delegate-job": Spec(_PRINT_A_JOB, [conversations.Job, conversations.Jobs, conversations.NothingToReview, Failure]),
    "delegate-setup": Spec(["delegate setup"], [conversations.DelegateSetup, Failure]),
    "delegate-transfer": Spec(["delegate transfer"], [conversations.Transfer, Failure]),
}


def schemas() -> dict[str, str]:
    """The text of each file, by its name."""
    found = {"profile": PROFILE_SCHEMA} | {name: _schema_of(spec) for name, spec in OUTPUTS.items()}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.schema.json": json.dumps(dialect | schema, indent=2) + "\n" for name, schema in found.items()}


def _schema_of(spec: Spec) -> dict[str, Any]:
    commands = ", ".join(f"`{f'reconcile {command}'.strip()}`" for command in spec.commands)
    description = f"The --json output of {commands}. Readers must accept new fields and values."
    schema: dict[str, Any] = TypeAdapter(reduce(or_, spec.shapes)).json_schema()
    return schema | {"description": description}
