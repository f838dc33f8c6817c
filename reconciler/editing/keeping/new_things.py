"""Taking in what is not declared, with `--new` or by its address. What there is to take, `init`'s capture decides."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from reconciler.capture.tree import Capture, Copy, Merge, is_declared, walk
from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.documents.values import Json, as_map, lookup
from reconciler.documents.yaml_edits import Append
from reconciler.editing.editor import declare, set_mode
from reconciler.editing.edits import Findings, Outcome, Wishes
from reconciler.editing.init.reading import capture_machine, is_about, not_captured, target_of
from reconciler.editing.session import Editing
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Mode
from reconciler.planning.undeclared import Coverage, undeclared
from reconciler.profile.layers import Layer, Profile
from reconciler.profile.loading import display_name
from reconciler.sections.addresses import reading_among
from reconciler.sections.registry import SECTIONS
from reconciler.sections.resources.selection import is_excluded
from reconciler.sections.resources.sources import is_glob
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure, lies_in, prefixes


class NewThings:
    def __init__(
        self, editing: Editing, findings: Findings, wishes: Wishes, outcome: Outcome, settled: list[Address]
    ) -> None:
        self.editing, self.planned, self.wishes, self.outcome = editing, findings.planned, wishes, outcome
        self.findings, self.layer = findings, editing.layer_for_new()
        # What the profile has just dropped comes back only by name.
        self.declared = Coverage(self.planned, with_drops=not (wishes.named and wishes.revives))
        self.settled = set(settled)
        self.around_settled = {address[:length] for address in settled for length in range(len(address))}
        self.known = self.settled | {claim.address for claim in findings.claims.values()}

    def take(self) -> None:
        if not self._needs_capture():
            return
        root, layer = self.editing.live.root, self.layer
        targets = list(filter(None, (target_of(root, pattern) for pattern in self.wishes.named)))
        capture = capture_machine(self.editing.live.target, targets, folder=None if layer.is_personal else layer.folder)
        capture.skipped = [  # Only `init` has that option.
            each._replace(hint=re.sub(r"add --include .*", "put it in the profile yourself", each.hint))
            for each in capture.skipped
        ]
        self._check_names(capture)
        wanted = {}
        for address, value in self._wanted_in(capture.tree, ()):
            if forbidden := self._forbidden(address, value):
                self._leave(forbidden)
            else:
                wanted[address] = value
        copies = {address: wanted.pop(address) for address in list(wanted) if isinstance(wanted[address], Copy)}
        self._take_copies(copies)
        for address, value in wanted.items():  # The sections that others refer to come first.
            if lacking := self.findings.lacking(address, value, layer, self.outcome):
                self._leave(lacking)
                continue
            declare(self.editing, address, value)
            if is_declared(value):
                self.outcome.taken.append(address)
                summary = SECTIONS[address[0]].spelling.summary
                if summary and len(address) == 1 and not self.wishes.names(address):
                    message = f"the profile now pins {summary(value)} for every machine"
                    hint = f"if you do not want that, take `{address[0]}` out, and give it the mode `ignore`"
                    self.outcome.warnings.append(Notice("pinned", message, address, hint=hint))
        self._take_rules(capture)
        self.outcome.left += [notice for notice in capture.skipped if self._concerns(notice)]

    def set_apart(self) -> None:
        """Give the setup's layer its own copy of each such thing, which there takes the place of the shared one."""
        capture = capture_machine(self.editing.live.target, [], folder=self.layer.folder)
        for address in dict.fromkeys(self.outcome.set_apart):
            copy = lookup(capture.tree, address)
            if not isinstance(copy, Copy):
                notes = (each for each in capture.skipped if lies_in(each.address, address))
                self._leave(next(notes, Notice("not-kept", "a profile cannot hold it as it is", address)))
            elif declaration := self._copied(address, copy):
                declare(self.editing, *declaration)
                set_mode(self.editing, self.layer, address, Mode.OMIT)
                self.outcome.taken.append(address)

    def _leave(self, notice: Notice) -> None:
        (self.outcome.errors if self.wishes.names(notice.address) else self.outcome.left).append(notice)

    def _needs_capture(self) -> bool:
        """A capture reads the whole machine, which is spared where each address names only what is declared."""
        if self.wishes.new or self.wishes.added:
            return True
        others = undeclared(self.planned)
        return any(
            len(pattern.parts) == 1 or not reading_among(pattern, self.known) or any(map(pattern.covers, others))
            for pattern in self.wishes.named
        )

    def _check_names(self, capture: Capture) -> None:
        found = dict(walk(capture.tree))
        known = self.known.union(found)
        for pattern in self.wishes.named:
            is_in_a_copy = any(pattern.lies_below(at) for at, value in found.items() if isinstance(value, Copy))
            if not (pattern.text in SECTIONS or reading_among(pattern, known) or is_in_a_copy):
                raise not_captured(capture, pattern, known, "here or in the profile")

    def _wanted_in(self, holder: Json, outer: Address) -> Iterator[tuple[Address, Json]]:
        """Each widest address that is asked for and of which nothing is declared."""
        for name, value in holder.items():
            address = (*outer, name)
            if address in self.settled or self.declared.has(address) or self._is_declared_file(address, value):
                continue
            spelling = SECTIONS[address[0]].spelling
            is_divisible = isinstance(value, dict) and not (outer and spelling.is_list(outer))
            is_named_inside = any(pattern.lies_below(address) for pattern in self.wishes.named)
            if not outer and spelling.indivisible == 1:
                if (self.wishes.asks_for_new(address) or is_named_inside) and not self.declared.has_part_of(address):
                    yield address, value
            elif not outer or address in self.around_settled or self.declared.has_part_of(address):
                if isinstance(value, dict):
                    yield from self._wanted_in(value, address)
            elif self.wishes.asks_for_new(address) or (is_named_inside and not is_divisible):
                yield address, value
            elif is_named_inside:
                yield from self._wanted_in(value, address)

    def _forbidden(self, address: Address, value: Json) -> Notice | None:
        policy = self.planned.context.ownership.policy
        for inner in [(), *(inner for inner, _ in walk(as_map(value)))]:
            if clause := policy.objection((*address, *inner), self.layer.rank):
                return Notice("not-kept", str(clause), address)
        return None

    def _is_declared_file(self, address: Address, value: Json) -> bool:
        """The profile may reach the same file under another address, or be read from it."""
        context = self.planned.context
        if isinstance(value, Merge):
            return not self.declared.has_part_of(address) and self.declared.has_path(context.resolve(address[1]))
        return isinstance(value, Copy) and self.declared.has_or_reads(value.origin)

    def _take_copies(self, copies: dict[Address, Copy]) -> None:
        declarations = {address: found for address, copy in copies.items() if (found := self._copied(address, copy))}
        matched = self._targets_now({address[0] for address in declarations if SECTIONS[address[0]].spelling.has_globs})
        for address, declaration in declarations.items():
            if copies[address].origin not in matched:
                declare(self.editing, *declaration)
            self.outcome.taken.append(address)

    def _copied(self, address: Address, copy: Copy) -> tuple[Address, Json] | None:
        """Put its files beside the profile, and return what declares them."""
        context = self.planned.context
        path = _place_for(context.disk, address, copy, self.layer)
        destination = os.path.join(self.layer.folder, path)
        try:
            declaration = SECTIONS[address[0]].spelling.declaration(context, address, copy, path)
            self._require_room(address[0], copy, destination)
        except ReconcileError as error:
            self._leave(error.notices[0]._replace(address=address))
            return None
        self._write(address, copy, destination)
        return declaration

    def _require_room(self, section: str, copy: Copy, destination: str) -> None:
        if self.layer.is_personal:
            message = f"it needs a place beside the profile, and {os.path.basename(self.layer.file)} has none"
            hint = "add it in a clone of the profile's repository, or leave it undeclared: it stays as it is"
            raise failure("not-kept", message, hint=hint)
        if os.path.lexists(destination) and not copy.is_in_place:
            message = f"the profile's folder has {display_name(destination)} already, and does not use it"
            raise failure("not-kept", message, hint="declare that with `reconcile add`, or move it away")
        # An exclusion may be a glob, so it is tried as if the files were there.
        if SECTIONS[section].spelling.has_globs:
            context, destination = self.planned.context, os.path.normpath(destination)
            paths = (os.path.realpath(destination + path[len(copy.path) :]) for path in copy.contents)
            disk = Overlay.with_files(context.disk, dict.fromkeys(paths, (b"", 0o644)))
            if is_excluded(disk, context, section, destination):
                hint = "to keep it, take that item out of the profile or make it narrower"
                raise failure("not-kept", "the profile leaves it out with a `!` item", hint=hint)

    def _write(self, address: Address, copy: Copy, destination: str) -> None:
        """A link to a file becomes that file, which compares equal to it."""
        for path, content in () if copy.is_in_place else copy.contents.items():
            if os.path.isdir(copy.live_path(path)):
                message = f"{folders.contract_home(copy.live_path(path))} is a link to a folder"
                hint = "make that link in the profile yourself"
                self.outcome.left.append(Notice("not-kept", message, address, hint=hint))
            else:
                self.editing.files.write(
                    destination + path[len(copy.path) :], content.data, executable=content.is_program
                )

    def _targets_now(self, sections: set[str]) -> set[str]:
        """Where the resources lie that the profile's present lines match, once the new files are beside it."""
        trial = self.planned.context.afresh(live=Live(self.editing.live.target, self.editing.files.preview()))
        for name in sections:
            trial.compiled += SECTIONS[name].claims(trial)
        return trial.targets

    def _take_rules(self, capture: Capture) -> None:
        """As in `init`: a file that may hold an extension's state is a `default`, and its settings are allowed."""
        for address in self.outcome.taken:
            if address in capture.defaults:
                set_mode(self.editing, self.layer, address, Mode.DEFAULT)
            if "/".join(address) in capture.allowed:
                self.editing.files.edit(self.layer, Append(("allow",), "/".join(address)))

    def _concerns(self, notice: Notice) -> bool:
        address = notice.address
        if any(map(self.declared.has, prefixes(address))):
            return False
        is_asked_for = self.wishes.asks_for_new(address) or any(is_about(each, notice) for each in self.wishes.named)
        return is_asked_for and address not in self.settled


def _place_for(disk: Disk, address: Address, copy: Copy, layer: Layer) -> str:
    """Where a new copy goes, as a path from the profile's folder."""
    if copy.is_in_place:
        return copy.path
    for item in Profile([layer]).items(address[0]) if copy.below else ():
        options = as_map(item.value) or {"path": item.value}
        pattern = options.get("path", "!")
        is_for_others = pattern.startswith("!") or options.keys() & {"git", "link", "name"}
        if is_for_others or options.get("into") != as_map(copy.item).get("into"):
            continue
        if options.get("tree"):
            return f"{pattern}/{copy.below}"
        source = item.resolve(pattern)
        is_a_collection = disk.is_dir(source) and not SECTIONS[address[0]].spelling.is_whole(source)
        if not copy.is_shared and (is_glob(pattern) or is_a_collection):
            folder = "/".join(takewhile(lambda part: not is_glob(part), pattern.split("/")))
            if not folders.is_anchored(folder):  # A folder elsewhere on this machine does not travel.
                return os.path.normpath(os.path.join(folder, os.path.basename(copy.below)))
    path = f"files/{copy.path}" if copy.is_shared else copy.path
    return f"setups/{layer.setup}/{path}" if layer.setup else path  # No glob that all setups share must match it.
