"""What pi has on this machine, where each thing comes from, and whether the last apply put it there."""

from __future__ import annotations

import os
from typing import NamedTuple

from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS
from reconciler.engine.store.state import State
from reconciler.errors import Notice, ReconcileError
from reconciler.pi import files, locate, mcp
from reconciler.pi.precedence import Item
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.setup import Setup
from reconciler.secrets.machine import learn_secrets


class Row(NamedTuple):
    kind: str
    item: Item
    is_managed: bool


def take_inventory(agent_dir: str, cwd: str) -> tuple[list[Row], list[Notice]]:
    """Read from the disk alone: pi is not started."""
    ledger, warnings = State(agent_dir).load_ledger()
    learn_secrets(agent_dir, ledger.secrets().values())
    try:
        files.read_document(agent_dir, files.SETTINGS)
    except ReconcileError as error:
        warnings += error.notices
    setup, ours = Setup(agent_dir, cwd, locate.find_pi(agent_dir)), _Ours(agent_dir, ledger)
    rows = [
        Row(kind.noun, each, ours.has_file(each.path) or ours.has("packages", each.package))
        for kind in LOADED_BY_PI
        for each in setup.resources(kind)
    ]
    rows += [
        Row("package", each, each.origin == "user" and ours.has("packages", each.name)) for each in setup.packages()
    ]
    rows += [Row("mcp", each, each.origin == "user" and ours.has("mcp", each.name)) for each in mcp.servers(setup)]
    return rows, warnings + setup.warnings


class _Ours:
    """What the ledger holds. A default that the user has made their own is no longer ours."""

    def __init__(self, agent_dir: str, ledger: Ledger) -> None:
        entries = {place: entry for place, entry in ledger.entries.items() if entry.tenure is not Tenure.YIELDED}
        self.files = {os.path.join(agent_dir, place.file) for place in entries if place.kind in FILE_KINDS}
        self.things = {entry.address[:2] for entry in entries.values()}

    def has(self, section: str, name: str | None) -> bool:
        return (section, name) in self.things

    def has_file(self, path: str) -> bool:
        """Itself, or a link of ours that it lies behind."""
        while path not in self.files and path != (parent := os.path.dirname(path)):
            path = parent
        return path in self.files
