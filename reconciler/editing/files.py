"""The one writer of a profile's own files. It collects changes as a value, for a run or for `save` to make."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from reconciler.disk import Disk
from reconciler.disk.overlay import Overlay
from reconciler.documents import parsing, yaml_text
from reconciler.documents.delta import changed
from reconciler.documents.values import MISSING, Json, KeyPath, lookup
from reconciler.documents.yaml_edits import Append, Comment, Delete, Edit, Set
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Cause, Change
from reconciler.engine.model.contents import FOLDER
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.step import PROFILE
from reconciler.engine.stage.step_list import StepList
from reconciler.engine.store.writing import temporary_path, write_beside
from reconciler.pi import files as pi_files
from reconciler.planning.planned import ProfileWrites
from reconciler.planning.selection import Selection
from reconciler.profile.imports import as_imported, read_import
from reconciler.profile.layers import Layer
from reconciler.profile.loading import display_name
from reconciler.report.things import Entry
from reconciler.report.view import change_entry
from reconciler.secrets.redactor import mask_text
from reconciler.system import folders
from reconciler.system.errors import Origin, ReconcileError, failure

_NEW_FILE = b"apiVersion: 1\n"
Stored = tuple[bytes, int]  # A file's content and mode.
_TEMPORARY_NAME = "profile"


def is_downloaded(path: str) -> bool:
    """Whether a file comes from `--repo` or from git, and so cannot be written."""
    return folders.is_within(os.path.realpath(path), os.path.realpath(folders.cache_dir()))


@dataclass
class _Draft:
    """A layer with the edits that its file does not show yet."""

    layer: Layer
    value: Json
    edits: list[Edit] = field(default_factory=list)


class ProfileFiles:
    """Each call builds on those before it, so delete the items of one list from the last to the first."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self._before: dict[str, Stored | None] = {}  # By real path.
        self._after: dict[str, Stored | None] = {}
        self._displacing: set[str] = set()
        self.overrules = False  # Some edit replaces what the profile said and no machine got, so the run must last.
        self._drafts: dict[tuple[str, KeyPath], _Draft] = {}

    def __bool__(self) -> bool:
        return bool(self._changed())

    def copy(self) -> "ProfileFiles":
        """For trying a change out."""
        self._write_drafts()
        twin = ProfileFiles(self.disk)
        twin._before, twin._after, twin._displacing = dict(self._before), dict(self._after), set(self._displacing)
        return twin

    def read(self, path: str) -> bytes | None:
        """A file with the changes so far, or None where there is none."""
        stored = self._after[self._open(path)]
        return stored[0] if stored else None

    def value_of(self, layer: Layer) -> Json:
        """A layer's sections with the changes so far."""
        return self._draft(layer).value

    def edit(self, layer: Layer, *edits: Edit) -> None:
        """Paths start at the layer's sections, also for an overlay or an imported JSON file, which takes no comment.

        The file's text is changed only when it is next read, and then once for all edits.
        """
        for each in edits:
            draft, path = self._draft(layer), each.path
            draft.edits.append(each)
            if isinstance(each, Append):
                items = lookup(draft.value, path)
                path = (*path, len(items) if isinstance(items, list) else 0)
            if isinstance(each, Set | Append):
                draft.value = changed(draft.value, path, each.value)
            elif isinstance(each, Delete) and each.prune:  # What goes with it depends on the comments around it.
                self._write_drafts()
            elif isinstance(each, Delete) and lookup(draft.value, path) is not MISSING:
                draft.value = changed(draft.value, path, MISSING)

    def _draft(self, layer: Layer) -> _Draft:
        if (layer.file, layer.keys) not in self._drafts:
            stored = self._after[self._load(layer.file)]
            if layer.imported:
                disk = Overlay.with_files(self.disk, {layer.file: stored})
                value = read_import(disk, layer.imported.path, layer.name)[0].value
            else:
                value = lookup(yaml_text.load(stored[0] if stored else _NEW_FILE).value, layer.keys)
            self._drafts[layer.file, layer.keys] = _Draft(layer, value)
        return self._drafts[layer.file, layer.keys]

    def _write_drafts(self) -> None:
        drafts, self._drafts = self._drafts, {}
        for layer, edits in ((draft.layer, draft.edits) for draft in drafts.values() if draft.edits):
            from reconciler.documents.yaml_editor import edit

            data = self.read(layer.file)
            in_file = [each._replace(path=(*layer.keys, *each.path)) for each in edits]
            if "setups" in layer.keys:  # An empty setup is still a setup.
                floor = layer.keys.index("setups") + 2
                in_file = [each._replace(floor=floor) if isinstance(each, Delete) else each for each in in_file]
            try:
                if layer.imported:
                    new = _edited_json(data, layer.imported.stands_for, layer.folder, edits)
                else:
                    new = edit(_NEW_FILE if data is None else data, in_file)
            except yaml_text.YamlError as error:
                origin = Origin(layer.name, *error.position)
                raise failure("edit-refused", str(error), origin=origin, hint=error.hint) from None
            self.write(layer.file, new)

    def create(self, path: str, data: bytes, *, executable: bool = False, link: str = "") -> None:
        """A file or a link where the caller has seen that there is nothing. Only `save` can make a link."""
        mode = (0o777 if executable else 0o666) & ~folders.umask()
        self._before[path], self._after[path] = None, (os.fsencode(link), stat.S_IFLNK) if link else (data, mode)

    def write(self, path: str, data: bytes, *, executable: bool | None = None, displaces: bool = False) -> None:
        """Write through any link. Without `executable`, the run bit stays as it is.

        Pass `displaces` if this overwrites something that exists nowhere else: the run then never expires.
        """
        real = self._open(path, to_write=True)
        stored = self._after[real]
        mode = stored[1] if stored else 0o666 & ~folders.umask()
        if executable is not None and executable != bool(mode & 0o100):
            mode = contents.runnable(mode) if executable else mode & ~0o111
        self._after[real] = (data, mode)
        if displaces:
            self._displacing.add(real)

    def delete(self, path: str) -> None:
        real = self._open(path, to_write=True)
        if os.path.islink(path):
            message = f"{display_name(path)} is a link, and what it leads to may be in use elsewhere"
            raise failure("not-a-file", message, hint="delete the link yourself")
        self._after[real] = None
        self._displacing.add(real)

    def preview(self) -> Overlay:
        """The disk with the changes made."""
        return Overlay.with_files(self.disk, self._changed())

    def writes(self, live: Live, selection: Selection) -> ProfileWrites:
        """The changes as the engine takes them. Raises if a file cannot be written."""
        steps, changes = StepList(live), []
        top = os.path.dirname(os.path.realpath(selection.paths()[0]))
        for path, after in self._changed().items():
            label = folders.shown_from(top, path)
            before, address = self._before[path], (PROFILE, label.lstrip("/"))
            old, new = (_content(live, side) for side in (before, after))
            for folder in steps.after.missing_folders(os.path.dirname(path)):
                if steps.node(folder)[0] is not MISSING:
                    raise failure("not-a-directory", f"{display_name(folder)} is a file, expected a directory")
                steps.add(folder, FOLDER, 0, address)
            start = contents.without_run_bit(old), before[1] if before else 0
            steps.add(path, contents.without_run_bit(new), after[1] if after else 0, address, before=start)
            action = Action.CREATE if before is None else Action.UPDATE if after else Action.DELETE
            change = Change(address, Location(Kind.FILE, path), action, Cause.PROFILE, old, new)
            displaces = before is not None and (self.overrules or path in self._displacing)
            changes.append(change._replace(displaces=displaces))
        if steps.refusals:
            hint = "make it writable, or change it where it is managed; what is new can go elsewhere with --to"
            raise ReconcileError(*(each._replace(address=(), hint=hint) for each in steps.refusals.values()))
        shown = {"name": mask_text(selection.name), "changes": [_shown(change, live) for change in changes]}
        return ProfileWrites(tuple(changes), tuple(steps.steps), shown)

    def save(self) -> None:
        """Write the files now, with no run in the history. Each is always whole, and a failure leaves no new one."""
        made: list[str] = []
        try:
            for path, after in self._changed().items():
                is_new = self._before[path] is None
                if is_new and os.path.lexists(path):
                    raise failure("file-exists", f"{display_name(path)} exists, and is never overwritten")
                for folder in reversed(
                    list(takewhile(lambda each: not os.path.isdir(each), folders.upwards(path)[1:]))
                ):
                    os.mkdir(folder)
                    made.append(folder)
                made += [temporary_path(path, _TEMPORARY_NAME), *([path] if is_new else [])]
                if after is None:
                    os.unlink(path)
                elif stat.S_ISLNK(after[1]):
                    os.symlink(after[0], path)
                else:
                    os.replace(write_beside(path, *after, replaces=not is_new, writer=_TEMPORARY_NAME), path)
        except BaseException:
            for path in reversed(made):
                with suppress(OSError):
                    (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
            raise

    def _changed(self) -> dict[str, Stored | None]:
        self._write_drafts()
        return {path: after for path, after in self._after.items() if after != self._before[path]}

    def _open(self, path: str, *, to_write: bool = False) -> str:
        real = os.path.realpath(path)
        if to_write and is_downloaded(real):
            message = f"{os.path.basename(path)} comes from a git repository, so it cannot be changed from here"
            raise failure("not-writable", message, hint="change it in a clone of that repository, and push")
        if any(file == real for file, _ in self._drafts):
            self._write_drafts()
        return self._load(real)

    def _load(self, real: str) -> str:
        if real not in self._before:
            self._before[real] = self._after[real] = self.disk.read_with_mode(real)
        return real


def _content(live: Live, stored: Stored | None) -> contents.Node:
    return contents.file_value(live.library.keep(stored[0]), stored[1]) if stored else MISSING


def _shown(change: Change, live: Live) -> Entry:
    entry = {"file": mask_text(display_name(change.location.file)), "action": change.action.value}
    if change.before is MISSING:  # A new file is shown whole.
        change = change._replace(before=live.library.keep_file(b""))
    diff = change_entry(change, live.library).get("diff")
    return entry | {"diff": diff} if diff else entry


def _edited_json(data: bytes | None, stands_for: str, root: str, edits: Iterable[Edit]) -> bytes:
    form = pi_files.format_of(stands_for, root)
    whole: Json = parsing.parse(data or b"{}", form.dialect).value
    for each in (each for each in edits if not isinstance(each, Comment)):
        for keys, value in as_imported(each.path, MISSING if isinstance(each, Delete) else each.value).items():
            if isinstance(each, Append):
                items = lookup(whole, keys)
                value = [*items, value] if isinstance(items, list) else [value]
            if value is not MISSING or lookup(whole, keys) is not MISSING:
                whole = changed(whole, keys, value)
            while isinstance(each, Delete) and each.prune and len(keys) > 1 and lookup(whole, keys[:-1]) == {}:
                keys = keys[:-1]
                whole = changed(whole, keys, MISSING)
    return form.write(data, form.to_keyed((), whole))
