"""A list of steps in the making, and the disk as those steps will leave it."""

import os
import stat
from collections.abc import Iterable
from functools import partial

from reconciler.disk.overlay import NOTHING, Overlaid, Overlay
from reconciler.documents.values import MISSING
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.contents import FOLDER, Content, Node
from reconciler.engine.model.location import DocumentKey, installed_code
from reconciler.engine.model.step import Step
from reconciler.system import folders
from reconciler.system.errors import Address, Notice

_FORMS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_TYPES = {form: file_type for file_type, form in _FORMS.items()}


class StepList:
    """The paths given here must have their links resolved. Two spellings of one place count as the same path."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self._fence = ProjectFence(live.target) if live.target.project else None
        self.steps: list[Step] = []
        self.refusals: dict[str, Notice] = {}  # By message, since many steps may meet the same obstacle.
        self.after = Overlay(live.disk, live.place)

    def refuse(self, notice: Notice) -> None:
        self.refusals.setdefault(notice.message, notice)

    def note_removed_node_modules(self, changes: Iterable[Change]) -> None:
        """Count the node_modules folders of dropped dependencies as gone, since they are removed before any step."""
        for change in changes:
            if change.removes_dependencies:
                self.after.put(self.live.real_path(installed_code(change.location)), NOTHING)

    def has_changed(self, path: str) -> bool:
        return self.after.has_changed(path)

    def node(self, path: str) -> tuple[Node, int]:
        """The content and mode that a path will have once the steps so far are taken."""
        entry = self.after.entry_at(path)
        if entry is None:
            return self.live.read_for_step(path)
        if entry is NOTHING:
            return MISSING, 0
        return Content(f"{_FORMS[stat.S_IFMT(entry.mode)]}:{entry.detail}"), stat.S_IMODE(entry.mode)

    def inside(self, folder: str) -> list[str]:
        """The paths that lie directly in a folder."""
        return [entry.path for entry in self.after.listing(folder)]

    def add(
        self,
        path: str,
        after: Node,
        mode: int,
        address: Address,
        document: DocumentKey | None = None,
        before: tuple[Node, int] | None = None,
    ) -> None:
        """`before` is what the step starts from, if that is not what is there now."""
        if self._fence:
            self._fence.require_writable(path, after)
        found, mode_before = before or self.node(path)
        step = Step(path, found, after, mode_before, mode, address, document)
        if not self.has_changed(folders.split(path)[0]) and (refusal := _read_only_refusal(self.live, step)):
            self.refuse(refusal)
        self.steps.append(step)
        self.after.put(path, self._entry_for(after, mode))

    def _entry_for(self, value: Node, mode: int) -> Overlaid:
        if value is MISSING:
            return NOTHING
        form, _, detail = value.partition(":")
        read = partial(self.live.library.read, detail) if form == "file" else bytes
        return Overlaid(_TYPES[form] | mode, detail, read)

    def clear(self, path: str, address: Address) -> list[Step]:
        """Remove a file, a link, or a folder with all that is in it, and return those steps. No link is entered."""
        start, value = len(self.steps), self.node(path)[0]
        if value == FOLDER:
            for each in self.inside(path):
                self.clear(each, address)
        if value is not MISSING:
            self.add(path, MISSING, 0, address)
        return self.steps[start:]


def _read_only_refusal(live: Live, step: Step) -> Notice | None:
    """Root may write anything, but a file without write bits says that its owner wants it left alone."""
    paths = [os.path.dirname(step.path)]
    if contents.is_regular(step.before) and "/.git/" not in step.path:  # git makes all its objects read-only.
        paths.append(step.path)
    for path in paths:
        mode = live.disk.mode(path)
        # What only an overlay shows, we have made ourselves.
        if live.is_real and mode and not (mode & 0o222 and os.access(path, os.W_OK)) and os.path.exists(path):
            message = f"{folders.contract_home(path)} is read-only"
            return Notice("read-only", message, step.address, hint="change it where it is managed, or `ignore` it")
    return None
