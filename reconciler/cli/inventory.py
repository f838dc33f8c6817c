import os
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.workflows.inventory import Row, take_inventory


@click.command("inventory")
@options.json_and_agent_dir
def command(as_json: bool, agent_dir: str) -> None:
    """List the skills, templates, extensions, themes, providers, packages, MCP servers and logins that pi has here.

    Each comes with its origin, whether a profile manages it, and what shadows it. pi is not started.
    """
    items, project, warnings = take_inventory(agent_dir, os.getcwd())
    overrides = [mask_text("/".join(address)) for address in project.overrides]
    if as_json:
        listed = {"items": list(map(_entry, items)), "warnings": list(map(notice_json, warnings))}
        violations = list(map(notice_json, project.violations))
        output.say_json({"format": 1, **listed, "overrides": overrides, "violations": violations})
        return
    output.say_notices("warning", warnings)
    if items:
        output.say_table(("Kind", "Name", "Origin", "Managed", "State"), map(_cells, items))
    else:
        output.say("pi has no skills, templates, extensions, themes, providers, packages, MCP servers or logins here.")
    if overrides:
        subject = "This project" if project.is_trusted else "Once trusted, this project"
        output.say_prose(f"{subject} overrides your {', '.join(overrides)}.")
    output.say_notices("violation", project.violations)


def _entry(row: Row) -> dict[str, Any]:
    item = row.item
    texts = {"name": item.name, "path": item.path, "origin": item.origin, "state": item.state}
    texts |= {"detail": item.detail, "shadowedBy": item.shadowed_by or ""}
    return {
        "kind": row.kind,
        **{key: mask_text(text) for key, text in texts.items() if text},
        "managed": row.is_managed,
    }


def _cells(row: Row) -> tuple[str, ...]:
    item = row.item
    state = ": ".join(filter(None, [item.state, item.detail]))
    if item.shadowed_by:
        state = f"shadowed by {folders.contract_home(item.shadowed_by)}"
    return row.kind, item.name, item.origin, "yes" if row.is_managed else "no", state
