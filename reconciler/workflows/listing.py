"""`show` and `inventory`: pi's config files, and what pi has on this machine. Both can be pasted into a bug report."""

import os

from reconciler.disk import REAL
from reconciler.documents.parsing import SIZE_LIMIT, decode
from reconciler.documents.values import lookup
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS
from reconciler.engine.store.state import State
from reconciler.pi import files, locate, secret_files
from reconciler.pi.precedence import Item
from reconciler.pi.setup import Setup
from reconciler.planning.project_effect import ProjectEffect, effect_of_project
from reconciler.report.things import Entry
from reconciler.secrets.redactor import MASK, mask_text, mask_value
from reconciler.sections.registry import JSON_FILES, SECTIONS
from reconciler.sections.section import Section
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.wording import did_you_mean


def show(agent_dir: str, name: str | None) -> tuple[list[Entry], list[Notice]]:
    """One file, or all that pi has; and an error for each that does not parse.

    Each is masked, and has a JSON `value`, a `text`, or a `reason` why nothing of it is shown.
    """
    merged = State(agent_dir).load_ledger()[0].secrets()
    secret_files.learn_secrets(agent_dir, merged.values())
    usual = [*(f"{agent_dir}/{file}" for file in JSON_FILES), *secret_files.key_files(agent_dir)]
    shown, errors = [], list[Notice]()
    for path in [_named(agent_dir, name)] if name else filter(os.path.exists, usual):
        places = [at.path for at in merged if _is_same(os.path.join(agent_dir, at.file), path)]
        try:
            said = (
                {"reason": "it holds secrets"}
                if secret_files.is_secret_file(agent_dir, path)
                else _masked(path, places)
            )
        except ReconcileError as error:
            errors += error.notices
            said = {"reason": "it does not parse, so its secrets cannot be told from the rest"}
        shown.append({"path": mask_text(path), "hidden": "reason" in said, **said})
    return shown, errors


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, other)


def _named(agent_dir: str, name: str) -> str:
    path = folders.absolute(name, agent_dir)
    if found := next(filter(os.path.isfile, (path, path + ".json")), None):
        return found
    hint = did_you_mean(name, set(JSON_FILES) - {name}) or "name a file from the agent directory, such as models.json"
    problem = "is not a file" if os.path.exists(path) else "does not exist"
    raise failure("no-file", f"{folders.contract_home(path)} {problem}", hint=hint)


def _masked(path: str, secret_places: list[tuple[str, ...]]) -> Entry:
    """JSON is shown as its value: a comment, or a key that a later one overrides, may hold an old secret."""
    if path.lower().endswith(".md"):
        return {"text": mask_text(decode(REAL.read(path, SIZE_LIMIT) or b""))}
    if not path.lower().endswith((".json", ".jsonc")):
        return {"reason": "secrets can be masked only in JSON and Markdown"}
    value = mask_value(files.read_document(*os.path.split(path)).get(()))
    for place in secret_places:
        holder = lookup(value, place[:-1])
        if isinstance(holder, dict) and place[-1] in holder:
            holder[place[-1]] = MASK
    return {"value": value}


def take_inventory(agent_dir: str, cwd: str) -> tuple[list[Entry], ProjectEffect, list[Notice]]:
    """Where each thing comes from, and whether the last apply put it there. pi is not started."""
    ledger, warnings = State(agent_dir).load_ledger()
    secret_files.learn_secrets(agent_dir, ledger.secrets().values())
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
