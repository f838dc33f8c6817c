"""Bringing a translated Claude Code setup or plugin into the profile, and later what has changed in it."""

import json
import os
from contextlib import suppress
from functools import partial

from reconciler import git
from reconciler.capture.claude import reading
from reconciler.capture.claude.found import FOLDER, ClaudeItem, ClaudeSetup, is_record, record_name
from reconciler.capture.claude.texts import INSTRUCTIONS
from reconciler.capture.json_values import screen_for
from reconciler.capture.tree import CopiedFile
from reconciler.disk import REAL
from reconciler.documents.values import MISSING, Json, KeyPath, as_map, carry, lookup, same
from reconciler.documents.values import Path as Keys
from reconciler.documents.yaml_edits import Append, Comment, Delete, Set
from reconciler.editing import pinning
from reconciler.editing.adding.sources import Added, PackageToAdd, add_package
from reconciler.editing.edits import BOTH_CHANGED
from reconciler.editing.session import Declared, Editing
from reconciler.engine.machine.fence import require_writable
from reconciler.engine.machine.live import Live
from reconciler.engine.model.contents import digest_of
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Subset
from reconciler.pi import facts
from reconciler.pi.resource_kinds import KINDS, SUBAGENTS
from reconciler.planning.planned import Request
from reconciler.planning.selection import Choice
from reconciler.sections import hooks, instructions
from reconciler.sections.context import Network
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure

_KINDS = {kind.section: kind for kind in KINDS}
_SETUP = "Claude Code"


def add_claude(editing: Editing, plugin: str = "", *, with_skills: bool = True) -> Added:
    """The user's or the project's setup, or else the plugin in this folder."""
    target, before = editing.request.target, editing.declared_now()
    layer = editing.layer_for_new()
    record = _read_record(editing, f"{layer.folder}/{record_name(layer)}")
    screen = screen_for(target.agent_dir, (), editing.ledger.secrets().values())
    installed_at = ".pi" if target.project else folders.contract_home(target.root)
    found = ClaudeSetup(Live(Target.agent(target.agent_dir)), screen, installed_at, is_project=bool(target.project))
    found.owners = dict.fromkeys(_things_in(before))
    found.owners |= {_address(key): each["plugin"] for key, each in record.items()}
    found.known_names = {str(each["mark"]): _address(key)[1] for key, each in record.items() if "mark" in each}
    if plugin:
        source = f"the plugin {reading.read_plugin(found, plugin, with_skills=with_skills)}"
    else:
        source = _SETUP
        reading.read_setup(found, target.project)
    _leave_what_pi_shares(editing, found)
    new_agents = [each for each in found.items if each[0] == SUBAGENTS.section and "/".join(each) not in record]
    runner = _add_runner_of(new_agents, editing, before, found)

    # What a plan finds fault with is left out, so that it does not hold back the rest.
    untouched = editing.files.copy()
    while True:
        merger = _Merger(editing, before, found, dict(record))
        merger.merge(source)
        claimed = {claim.address[:2] for claim in editing.declared_now().claims}
        addresses = [address for address in (*found.items, *runner) if address in claimed]
        if any(address[0] == "hooks" for address in addresses):
            addresses += sorted(filter(hooks.is_shared, claimed))
        faults = [each for each in _faults(editing, addresses) if each.address[:2] in found.items]
        if not faults:
            break
        for fault in faults:
            if found.items.pop(fault.address[:2], None):
                found.leave(fault.address[:2], fault.message, fault.hint)
        editing.files = untouched.copy()

    if not editing.how.dry_run:
        merger.remember()
    contents: dict[str, list[str]] = {}
    for section, name in filter(merger.brought.__contains__, found.items):
        contents.setdefault(section, []).append(name)
    editing.warnings += [
        each for each in found.warnings if each.address[:2] in merger.brought or each.address[0] == "plugins"
    ]
    editing.warnings += merger.warnings
    return Added(source, contents, addresses, skipped=list(dict.fromkeys(found.skipped)))


def _things_in(declared: Declared) -> set[Address]:
    return {claim.address[:2] for claim in declared.claims} | {each.address[:2] for each in declared.context.skipped}


def _address(key: str) -> Address:
    return tuple(key.split("/", 1))


def _read_record(editing: Editing, path: str) -> dict[str, Json]:
    require_writable(editing.request.target, os.path.realpath(path))
    try:
        record: dict[str, Json] = json.loads(editing.files.read(path) or b"{}")
        for key, each in record.items():
            names = [os.path.normpath(name).replace(os.sep, "/") for name in {**each["files"]}]
            is_whole = "/" in key and each.keys() >= {"source", "plugin", "entry"}
            if not is_whole or any(not name.startswith(f"{FOLDER}/") for name in names):
                raise ValueError(key)
    except (ValueError, TypeError, KeyError, AttributeError):
        message = f"{folders.contract_home(path)} is damaged"
        raise failure("invalid-json", message, hint="restore it from git, or delete it") from None
    return record


def _leave_what_pi_shares(editing: Editing, found: ClaudeSetup) -> None:
    """Where pi's file is a link to Claude Code's, an apply would write to that."""
    own = os.path.realpath(f"{editing.live.target.project}/.claude" if found.is_project else reading.user_folder())
    for address in list(found.items):
        if kind := _KINDS.get(address[0]):
            file = f"{kind.folder}/{address[1]}{kind.suffix}"
        elif address == INSTRUCTIONS:
            file = instructions.files_for(editing.live)[address[1]]
        else:
            continue
        real = os.path.realpath(path := editing.live.path(file))
        if real in found.sources or folders.is_within(real, own):
            del found.items[address]
            message = f"{folders.contract_home(path)} leads to Claude Code's own, which is never written"
            found.leave(address, message, "remove the link, and run this again")


def _add_runner_of(agents: list[Address], editing: Editing, before: Declared, found: ClaudeSetup) -> list[Address]:
    """Declare the package that runs these agents. If it is to be installed now and cannot be had, they wait."""
    source = f"npm:{SUBAGENTS.read_by}"
    address: Address = ("packages", source)
    if not agents or address in _things_in(before):
        return []
    if not facts.has(before.context.version, "newest-subagents"):
        source += f"@{facts.SUBAGENTS_FOR_OLDER_PI}"
    if not (editing.request.applying or pinning.has_lock(editing)):
        editing.files.edit(editing.layer_for_new(), Append(address[:1], source))
        return [address]
    without_it = editing.files.copy()
    try:
        if editing.request.applying and editing.request.network is Network.OFFLINE:
            raise failure("offline", "this run is offline")
        add_package(editing, PackageToAdd(source))
    except ReconcileError as error:
        editing.files = without_it
        for agent in agents:
            del found.items[agent]
            found.leave(agent, f"it needs {source}: {error.notices[0].message}", "run this again once npm can get it")
        return []
    return [address]


def _faults(editing: Editing, addresses: list[Address]) -> list[Notice]:
    errors = editing.declared_now().context.errors
    if errors or not (addresses and editing.request.applying):
        return errors
    try:
        plan = editing.plan_after(Subset.exactly(addresses)).plan
    except ReconcileError as error:
        return list(error.notices)
    return [*plan.errors, *plan.conflicts]


class _Merger:
    """Makes in the profile the change from the last import to this one. `--force` overrules the user's edits."""

    def __init__(self, editing: Editing, before: Declared, found: ClaudeSetup, record: dict[str, Json]) -> None:
        self.editing, self.files, self.layer = editing, editing.files, editing.layer_for_new()
        self.before, self.found, self.record, self.force = before, found, record, editing.request.force
        self.warnings: list[Notice] = []
        self.brought: set[Address] = set()
        self.originals: dict[str, bytes] = {}  # What this machine is to remember, by the name to ask for it.
        self._declared = _things_in(before)  # In any layer, and on any line.
        self._new: set[Address] = set()
        self._wanted = {path for item in found.items.values() for path in item.files}
        self._record_path = self._path(record_name(self.layer))
        for other in editing.live.sources.listing(f"{self.layer.folder}/{FOLDER}"):  # Setups share these files.
            if is_record(other.path) and other.path != self._record_path:
                self._wanted.update(
                    name for each in _read_record(editing, other.path).values() for name in each["files"]
                )

    def merge(self, source: str) -> None:
        for address, item in self.found.items.items():
            self._bring(address, item, source)
        faulty = {notice.address[:2] for notice in self.found.skipped}
        for key, last in list(self.record.items()):
            if last["source"] == source and _address(key) not in (*self.found.items, *faulty):
                self._drop(_address(key), last)
        has_new_hooks = any(address[0] == "hooks" for address in self._new)
        if has_new_hooks and not self.before.context.profile.mentions("runHooks"):
            self.files.edit(self.layer, Comment(("runHooks",), True))
        if self.record or self.files.read(self._record_path):
            self.files.write(self._record_path, (json.dumps(self.record, indent=1, sort_keys=True) + "\n").encode())

    def _path(self, name: str) -> str:
        path = f"{self.layer.folder}/{name}"
        require_writable(self.editing.request.target, os.path.realpath(path))
        return path

    def _bring(self, address: Address, item: ClaudeItem, source: str) -> None:
        key = "/".join(address)
        last = self.record.get(key)
        base_entry, bases = self._bases(key, last, item)
        line = self._line_of(address, item.entry)
        if line is None and (last is None or self.force):
            self._declare(address, item.entry)
            self._new.add(address)
        elif line and isinstance(item.entry, dict):
            current = lookup(self.files.value_of(self.layer), line)
            merged = carry(base_entry, item.entry, current, partial(self._overrules, address))
            if not same(merged, current):
                self.files.edit(self.layer, Set(line, merged))
        elif line is None and address not in self._declared:
            self.found.leave(
                address, "you took it out of the profile", "the same command with `--force` brings it back"
            )
            return
        digests = {name: self._bring_file(address, name, each, bases.get(name)) for name, each in item.files.items()}
        self._delete_unedited(bases)
        brought = {
            "source": source,
            "plugin": self.found.owners[address],
            "entry": item.entry,
            "files": digests,
            **({"mark": item.mark} if item.mark else {}),
        }
        has_a_base = all(digests.values())
        if last is None or (has_a_base and brought != self._last_import_here(key, last)):
            self.record[key] = brought
        self.brought.add(address)
        self.originals[_name_of(key, brought)] = b""
        self.originals[f"{self._record_path}\0{key}"] = json.dumps(brought).encode()

    def _last_import_here(self, key: str, last: Json) -> Json:
        """The record is shared through git, so its entry may be of another machine's Claude Code."""
        if last is None or self._is_from_here(key, last):
            return last
        return None if self.force else REAL.read_object(self._remembered(f"{self._record_path}\0{key}"))

    def _is_from_here(self, key: str, entry: Json) -> bool:
        return REAL.exists(self._remembered(_name_of(key, entry)))

    def _remembered(self, name: str) -> str:
        return f"{self.editing.live.state_dir}/claude/{digest_of(os.fsencode(name))}"

    def remember(self) -> None:
        """Save the texts to merge from, and what this very machine imported. Without them, more is left alone."""
        with suppress(OSError):
            for name, data in self.originals.items():
                folders.replace_file(self._remembered(name), data)

    def _bases(self, key: str, last: Json, item: ClaudeItem) -> tuple[Json, dict[str, str]]:
        """What this machine's changes start from, for the entry and each file. What the record has is no change."""
        own, shared = as_map(self._last_import_here(key, last)), as_map(last)
        entry = item.entry if same(shared.get("entry", MISSING), item.entry) else own.get("entry", MISSING)
        digests = {name: digest_of(file.data) for name, file in item.files.items()}
        return entry, as_map(own.get("files")) | dict(digests.items() & as_map(shared.get("files")).items())

    def _overrules(self, address: Address, keys: Keys) -> bool:
        if not self.force:
            message = "changed both in Claude Code and in the profile, where yours stays"
            hint = "the same command with `--force` takes Claude Code's"
            self.warnings.append(Notice(BOTH_CHANGED, message, (*address, *keys), hint=hint))
        return self.force

    def _bring_file(self, address: Address, name: str, theirs: CopiedFile, base: str | None) -> str:
        """Returns the digest of the version that the profile's file now stems from."""
        path, digest = self._path(name), digest_of(theirs.data)
        ours, data = self.files.read(path), theirs.data
        is_edited = ours is not None and base not in _digests(ours) and digest not in _digests(ours)
        if digest == base and not (ours is None and self.force):
            return digest
        if ours is None and base and not self.force:  # The user has deleted it.
            return digest
        if ours is not None and is_edited:
            old = REAL.read(self._remembered(base)) if base else None
            if merged := old and git.merge_texts(old, ours, theirs.data):
                data = merged
            elif not self._overrules(address, (os.path.basename(name),)):
                return base or ""
        self.files.write(path, data, executable=theirs.is_program, displaces=is_edited)
        if b"\0" not in theirs.data:
            self.originals[digest] = theirs.data
        return digest

    def _drop(self, address: Address, last: dict[str, Json]) -> None:
        """It goes only if it is as it came, from this machine's Claude Code, all of which could be read."""
        line = self._line_of(address, last["entry"])
        own = {name: each for name, each in last["files"].items() if name not in self._wanted}
        is_unedited = all(digest in _digests(self.files.read(self._path(name))) for name, digest in own.items())
        is_unedited &= line is not None and same(lookup(self.files.value_of(self.layer), line), last["entry"])
        is_gone = self.found.is_complete and (self.found.has_all_plugins or not last["plugin"])
        if line and is_unedited and self._is_from_here("/".join(address), last) and is_gone:
            self.files.edit(self.layer, Delete(line, prune=True))
            del self.record["/".join(address)]
            self._delete_unedited({name: digest for name, digest in own.items() if not self._is_recorded(name)})
        elif address in self._declared:
            message = "was not found this time, and stays in the profile"
            hint = f"`reconcile remove {'/'.join(address)}` takes it out"
            self.warnings.append(Notice("gone-from-claude", message, address, hint=hint))

    def _is_recorded(self, name: str) -> bool:
        return any(name in each["files"] for each in self.record.values())

    def _delete_unedited(self, digests: dict[str, str]) -> None:
        for name in digests.keys() - self._wanted:
            if digests[name] in _digests(self.files.read(self._path(name))):
                self.files.delete(self._path(name))

    def _line_of(self, address: Address, entry: Json) -> KeyPath | None:
        if isinstance(entry, dict):
            return address if lookup(self.files.value_of(self.layer), address) is not MISSING else None
        keys = address if address == INSTRUCTIONS else address[:1]
        items = lookup(self.files.value_of(self.layer), keys)
        return (*keys, items.index(entry)) if isinstance(items, list) and entry in items else None

    def _declare(self, address: Address, entry: Json) -> None:
        if isinstance(entry, dict):
            self.files.edit(self.layer, Set(address, entry))
            return
        if address == INSTRUCTIONS:
            live, single = self.editing.live, lookup(self.files.value_of(self.layer), address)
            if isinstance(single, str):
                self.files.edit(self.layer, Set(address, [single]))
            has_own = live.disk.exists(live.path(instructions.files_for(live)[address[1]]))
            if has_own and not self.before.context.profile.mentions(address[0]):
                self.files.edit(self.layer, Set((address[0], "block"), True))
        self.files.edit(self.layer, Append(address if address == INSTRUCTIONS else address[:1], entry))


def _digests(data: bytes | None) -> list[str]:
    """A checkout may have changed the line ends."""
    return [] if data is None else [digest_of(data), digest_of(data.replace(b"\r\n", b"\n"))]


def _name_of(key: str, entry: Json) -> str:
    return json.dumps([key, entry], sort_keys=True)


def import_into(target: Target, profile: str) -> tuple[Added, list[Notice], list[str]]:
    """For `init`, which applies nothing and records no run. It also gives its warnings, and the files that it wrote."""
    request = Request(target, Choice([profile], switch=True), network=Network.AS_APPLIED, personal=False)
    editing = Editing(request, Ledger(), Live(target))
    added = add_claude(editing)
    pinning.follow_edit(editing)
    changes = editing.files.writes(editing.live, editing.selection).changes
    editing.files.save()
    return added, editing.warnings, [change.address[1] for change in changes]
