"""`show` and `inventory`: what pi has here, read from the disk alone."""

import json
import os
from typing import Any

import click

from reconciler.cli import options, output
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.workflows.inventory import Row, take_inventory
from reconciler.workflows.show import Shown, show


@click.command("show")
@click.argument("file", required=False)
@options.json_and_agent_dir
def show_command(file: str | None, as_json: bool, agent_dir: str) -> int:
    """Print pi's config files, or FILE, with secrets masked.

    FILE is named from the agent directory: models.json, or just models. auth.json, mcp-auth.json and key files are
    hidden whole.
    """
    shown, errors = show(agent_dir, file)
    if as_json:
        output.say_json({"format": 1, "files": list(map(_file_entry, shown)), "errors": list(map(notice_json, errors))})
        return 2 if errors else 0
    for number, each in enumerate(shown):
        if number > 0:
            output.say()
        if file is None:
            output.say(folders.contract_home(each.path), colour="bold")
        output.say_masked([(_body(each), None)])
    if not shown:
        output.say(f"{folders.contract_home(agent_dir)} has no config files.")
    output.say_notices("error", errors)
    return 2 if errors else 0


def _file_entry(shown: Shown) -> dict[str, Any]:
    entry = {"path": mask_text(shown.path), "hidden": bool(shown.hidden)}
    if shown.hidden:
        return entry | {"reason": shown.hidden}
    return entry | ({"value": shown.value} if shown.text is None else {"text": shown.text})


def _body(shown: Shown) -> str:
    if shown.hidden:
        return f"(hidden: {shown.hidden})"
    if shown.text is None:
        return json.dumps(shown.value, indent=2, ensure_ascii=False)
    return shown.text.replace("\r\n", "\n").rstrip("\n")


@click.command("inventory")
@options.json_and_agent_dir
def inventory_command(as_json: bool, agent_dir: str) -> None:
    """List the skills, templates, extensions, themes, providers, packages, MCP servers and logins that pi has here.

    Each comes with its origin, whether a profile manages it, and what shadows it. pi is not started.
    """
    items, project, warnings = take_inventory(agent_dir, os.getcwd())
    overrides = [mask_text("/".join(address)) for address in project.overrides]
    if as_json:
        listed = {"items": list(map(_item_entry, items)), "warnings": list(map(notice_json, warnings))}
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


def _item_entry(row: Row) -> dict[str, Any]:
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
