"""What pi has on this machine, where each thing comes from, and whether the last apply put it there."""

import os

from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS
from reconciler.engine.store.state import State
from reconciler.pi import files, locate
from reconciler.pi.precedence import Item
from reconciler.pi.secret_files import learn_secrets
from reconciler.pi.setup import Setup
from reconciler.planning.project_effect import ProjectEffect, effect_of_project
from reconciler.report.things import Entry
from reconciler.secrets.redactor import mask_text
from reconciler.sections.registry import SECTIONS
from reconciler.sections.section import Section
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError


def take_inventory(agent_dir: str, cwd: str) -> tuple[list[Entry], ProjectEffect, list[Notice]]:
    """Read from the disk alone: pi is not started."""
    ledger, warnings = State(agent_dir).load_ledger()
    learn_secrets(agent_dir, ledger.secrets().values())
    try:
        files.read_document(agent_dir, files.SETTINGS)
    except ReconcileError as error:
        warnings += error.notices
    pi = locate.find_and_identify(agent_dir)
    if pi and (elsewhere := locate.looks_elsewhere(pi, agent_dir)):
        warnings.append(elsewhere)
    setup, effect = Setup(agent_dir, cwd, pi), effect_of_project(agent_dir, cwd, pi)
    owners = _Ours("user", agent_dir, ledger), _Ours("project", setup.project.path, effect.ledger)
    sections = sorted(SECTIONS.values(), key=lambda section: not section.spelling.copies_files)
    rows = [
        _entry(each.inspecting.noun, item, any(ours.has(each, item) for ours in owners))
        for each in sections
        for item in each.inspecting.inventory(setup)
    ]
    rows += [_entry("login", item, False) for item in setup.logins()]
    return rows, effect, warnings + setup.warnings + effect.warnings


def _entry(kind: str, item: Item, is_managed: bool) -> Entry:
    texts = {"name": item.name, "path": item.path, "origin": item.origin, "state": item.state}
    texts |= {"detail": item.detail, "shadowedBy": item.shadowed_by or ""}
    return {"kind": kind, **{key: mask_text(text) for key, text in texts.items() if text}, "managed": is_managed}


class _Ours:
    """What the ledger holds. A default that the user has made their own is no longer ours."""

    def __init__(self, origin: str, root: str, ledger: Ledger) -> None:
        self.origin = origin
        entries = {place: entry for place, entry in ledger.entries.items() if entry.tenure is not Tenure.YIELDED}
        self.files = {os.path.join(root, place.file) for place in entries if place.kind in FILE_KINDS}
        self.things = {entry.address[:2] for entry in entries.values()}

    def has(self, section: Section, item: Item) -> bool:
        if section.spelling.copies_files:
            owner = "user" if item.package else "project"  # Only what the user's packages bring has a `package`.
            return self.has_file(item.path) or (owner == self.origin and ("packages", item.origin) in self.things)
        return item.origin == self.origin and (section.name, item.name) in self.things

    def has_file(self, path: str) -> bool:
        """Whether we wrote this file, or made a link that it lies behind."""
        return not self.files.isdisjoint(folders.upwards(path))
