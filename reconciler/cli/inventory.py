from __future__ import annotations

import os
from typing import Any

import click

from reconciler import folders
from reconciler.cli import options, output
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text
from reconciler.workflows.inventory import Item, take_inventory


@click.command("inventory")
@options.json_option
@options.agent_dir_option
def command(as_json: bool, agent_dir: str) -> None:
    """List the skills, templates, extensions, themes, packages and MCP servers that pi has in this folder.

    Each comes with its origin, whether a profile manages it, and what shadows it. pi is not started.
    """
    items, warnings = take_inventory(agent_dir, os.getcwd())
    if as_json:
        output.say_json({"format": 1, "items": list(map(_entry, items)), "warnings": list(map(notice_json, warnings))})
        return
    output.say_notices("warning", warnings)
    if items:
        output.say_table(("Kind", "Name", "Origin", "Managed", "State"), map(_row, items))
    else:
        output.say("pi has no skills, templates, extensions, themes, packages or MCP servers here.")


def _entry(item: Item) -> dict[str, Any]:
    holding = item.holding
    texts = {"name": holding.name, "path": holding.path, "origin": holding.origin, "state": holding.state}
    texts |= {"detail": holding.detail, "shadowedBy": holding.shadowed_by or ""}
    return {
        "kind": item.kind,
        **{key: mask_text(text) for key, text in texts.items() if text},
        "managed": item.is_managed,
    }


def _row(item: Item) -> tuple[str, ...]:
    holding = item.holding
    state = ": ".join(filter(None, [holding.state, holding.detail]))
    if holding.shadowed_by:
        state = f"shadowed by {folders.contract_home(holding.shadowed_by)}"
    return item.kind, holding.name, holding.origin, "yes" if item.is_managed else "no", state
