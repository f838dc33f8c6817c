"""A list of steps in the making, and the disk as those steps will leave it."""

import os
from collections.abc import Iterable

from reconciler import disk
from reconciler.documents.values import MISSING
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.contents import FOLDER, Node
from reconciler.engine.model.location import DocumentKey, installed_code
from reconciler.engine.model.step import Step
from reconciler.system import folders
from reconciler.system.errors import Address, Notice


class StepList:
    """The paths given here must have their links resolved. Two spellings of one place count as the same path."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self._fence = ProjectFence(live.target) if live.target.project else None
        self.steps: list[Step] = []
        self.refusals: dict[str, Notice] = {}  # By message, since many steps may meet the same obstacle.
        self._changed: dict[str, tuple[Node, int]] = {}
        self._changed_in: dict[str, dict[str, str]] = {}  # For each folder, the places in it and how they are spelt.

    def refuse(self, notice: Notice) -> None:
        self.refusals.setdefault(notice.message, notice)

    def note_removed_node_modules(self, changes: Iterable[Change]) -> None:
        """Count the node_modules folders of dropped dependencies as gone, since they are removed before any step."""
        for change in changes:
            if change.removes_dependencies:
                self._changed[self.live.place(self.live.real_path(installed_code(change.location)))] = (MISSING, 0)

    def has_changed(self, path: str) -> bool:
        return self.live.place(path) in self._changed

    def is_at_or_below_a_change(self, path: str) -> bool:
        place = self.live.place(path)
        while place and place not in self._changed:
            place = place.rpartition("/")[0]
        return bool(place)

    def node(self, path: str) -> tuple[Node, int]:
        """The content and mode that a path will have once the steps so far are taken."""
        place = self.live.place(path)
        if place in self._changed:
            return self._changed[place]
        if self.is_at_or_below_a_change(path):  # A folder above it is new or gone, so the disk cannot tell.
            return MISSING, 0
        return self.live.read_for_step(path)

    def is_folder(self, path: str) -> bool:
        if self.is_at_or_below_a_change(path):
            return self.node(path)[0] == FOLDER
        return bool(self.live.ask(disk.is_dir, path or "/"))

    def inside(self, folder: str) -> list[str]:
        """The paths that lie directly in a folder."""
        place = self.live.place(folder)
        on_disk = [] if place in self._changed else disk.listing(folder)
        paths = {self.live.place(entry.path): entry.path for entry in on_disk} | self._changed_in.get(place, {})
        return [path for each, path in paths.items() if self._changed.get(each, (FOLDER, 0))[0] is not MISSING]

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
        step, place = Step(path, found, after, mode_before, mode, address, document), self.live.place(path)
        folder = place.rpartition("/")[0]
        if folder not in self._changed and (refusal := self.live.ask(_read_only_refusal, step)):
            self.refuse(refusal)
        self.steps.append(step)
        self._changed[place] = (after, mode)
        self._changed_in.setdefault(folder, {})[place] = path

    def clear(self, path: str, address: Address) -> list[Step]:
        """Remove a file, a link, or a folder with all that is in it, and return those steps. No link is entered."""
        start, value = len(self.steps), self.node(path)[0]
        if value == FOLDER:
            for each in self.inside(path):
                self.clear(each, address)
        if value is not MISSING:
            self.add(path, MISSING, 0, address)
        return self.steps[start:]

    def missing_folders(self, folder: str) -> list[str]:
        """The folders to make for `folder` to exist, outermost first. A file may be in the way of the first."""
        missing = []
        while folder and not self.is_folder(folder):
            missing.append(folder)
            folder = folder.rpartition("/")[0]
        return missing[::-1]


def _read_only_refusal(step: Step) -> Notice | None:
    """Root may write anything, but a file without write bits says that its owner wants it left alone."""
    paths = [os.path.dirname(step.path)]
    if contents.is_regular(step.before) and "/.git/" not in step.path:  # git makes all its objects read-only.
        paths.append(step.path)
    for path in paths:
        info = disk.info(path)
        if info and not (info.st_mode & 0o222 and os.access(path, os.W_OK)):
            message = f"{folders.contract_home(path)} is read-only"
            return Notice("read-only", message, step.address, hint="change it where it is managed, or `ignore` it")
    return None
