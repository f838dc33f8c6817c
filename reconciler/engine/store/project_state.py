"""The state of a project. What we own is committed with it; the history and what is installed stay on the machine."""

import os
from itertools import takewhile

from reconciler.documents.values import MISSING
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.machine.live import Live
from reconciler.engine.model.contents import FOLDER, is_regular
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DOCUMENT_KINDS, Kind, Location, Target
from reconciler.engine.model.step import BOOKKEEPING, Step
from reconciler.engine.store import project_ledger
from reconciler.engine.store.project_ledger import NAME
from reconciler.engine.store.state import State
from reconciler.system import folders
from reconciler.system.errors import Notice, failure

ATTRIBUTES = ".gitattributes"
# Without this line, git would call it a conflict when two branches add entries next to each other.
_MERGE_RULE = f"/{NAME} merge=union\n".encode()


def state_of(target: Target) -> State:
    return ProjectState(target) if target.project else State(target.root)


class ProjectState(State):
    """The machine's ledger is still the commit of a transaction, in which the project's own is one more step."""

    def __init__(self, target: Target) -> None:
        super().__init__(target.root)
        self.target = target

    def load_ledger(self) -> tuple[Ledger, list[Notice]]:
        own, live = self.own_ledger(), Live(self.target)
        entries = project_ledger.read_entries(live, own)
        # git keeps no empty folder, so whatever is left empty by a drop may go. That needs no record.
        containers = {
            Location(kind, file, path[:length]): MISSING
            for kind, file, path in entries
            if kind in DOCUMENT_KINDS
            for length in range(len(path))
        }
        containers |= {location: MISSING for location, entry in entries.items() if entry.traits.container}
        made = {live.file_key(folder) for each in entries for folder in self._folders_around(live.path(each.file))}
        installed = {location: entry for location, entry in own.entries.items() if location.kind is Kind.DEPENDENCIES}
        last_apply = own.last_apply and own.last_apply._replace(files=())  # A project remembers no profile.
        ledger = Ledger(entries | installed, dict(containers), made, last_apply, transaction=own.transaction)
        return ledger, []

    def steps_to_save(self, ledger: Ledger, live: Live, earlier: list[Step], *, is_rollback: bool) -> list[Step]:
        text, path = project_ledger.text_of(ledger, live), live.path(NAME)
        before = self._read(NAME, live)
        if before is not None and _lines(before) == _lines(text):
            return []
        is_empty = text == project_ledger.text_of(Ledger(), live)
        if is_empty and before is None:
            return []
        if is_empty and is_rollback:
            steps = [self._step(NAME, None, live)]
            if self._read(ATTRIBUTES, live) == _MERGE_RULE:
                steps.append(self._step(ATTRIBUTES, None, live))
            return [*steps, Step(live.real_root, FOLDER, MISSING, address=BOOKKEEPING)]  # It stays unless it is empty.
        if before is not None:
            return [self._step(NAME, text.replace(b"\n", b"\r\n") if b"\r\n" in before else text, live)]
        written = {step.path for step in earlier}
        is_there = os.path.isdir(os.path.dirname(path)) or live.real_root in written
        steps = [] if is_there else [Step(live.real_root, MISSING, FOLDER, address=BOOKKEEPING)]
        attributes = self._read(ATTRIBUTES, live) or b""
        is_declared = any(location.file == ATTRIBUTES for location in ledger.entries)
        if not is_declared and _MERGE_RULE.strip() not in attributes:
            separator = b"\n" if attributes and not attributes.endswith(b"\n") else b""
            steps.append(self._step(ATTRIBUTES, attributes + separator + _MERGE_RULE, live))
        return [*steps, self._step(NAME, text, live)]

    def _read(self, name: str, live: Live) -> bytes | None:
        found = live.read_for_step(f"{live.real_root}/{name}")[0]
        if found is not MISSING and not is_regular(found):
            message = f"{folders.contract_home(live.path(name))} is a link or a folder, expected a file"
            raise failure("not-a-file", message, hint="move it away")
        return live.library.read_file(found)

    def _step(self, name: str, data: bytes | None, live: Live) -> Step:
        path = f"{live.real_root}/{name}"
        ProjectFence(self.target).require_writable(path)
        found, mode = live.read_for_step(path)
        return Step(path, found, live.library.keep_file(data), mode, mode, BOOKKEEPING)

    def _folders_around(self, path: str) -> list[str]:
        tops = (self.root, self.target.project, "/")
        return list(takewhile(lambda folder: folder not in tops, folders.upwards(path)[1:]))


def _lines(text: bytes) -> list[bytes]:
    """A merge leaves the entries in any order, and a checkout with either line end."""
    return sorted(text.splitlines())
