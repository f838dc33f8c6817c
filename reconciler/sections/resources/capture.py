"""From the folders in which pi finds resources back to a profile: copies at their own paths, and their lines."""

import os
from contextlib import suppress

from reconciler.capture import trees
from reconciler.capture.tree import Capture, Copy, HowToRead, link_destination
from reconciler.capture.trees import others_in
from reconciler.documents.values import Json, as_map
from reconciler.documents.yaml_edits import Append, Delete, Edit
from reconciler.pi import discovery, hooks
from reconciler.pi.filters import IgnoreFiles
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.pi.resource_kinds import EXTENSIONS, READS_SUBAGENTS, SKILLS, Candidate, ResourceKind, is_printable
from reconciler.profile.layers import Layer, keys_of
from reconciler.sections.context import Context
from reconciler.sections.resources import selection
from reconciler.sections.resources.sources import is_glob
from reconciler.sections.section import MachineReader
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, failure
from reconciler.system.folders import contract_home
from reconciler.system.wording import counted

_SHARED_SKILLS = "shared-skills"  # Skills from ~/.agents/skills are copied to this folder beside the profile.


def capture(kind: ResourceKind, reader: MachineReader) -> None:
    taken: dict[str, str] = {}
    _Folder(kind, reader, reader.live.path(kind.folder), taken).capture()
    if kind is SKILLS and not (reader.capture.is_project or reader.live.target.setup):
        _Folder(kind, reader, discovery.shared_skills_dir(), taken).capture()


class _Folder:
    """What the section cannot declare, such as a skill that pi drops, goes under `files` and so still travels."""

    def __init__(self, kind: ResourceKind, reader: MachineReader, root: str, taken: dict[str, str]) -> None:
        """`taken` has the path of each name that is captured so far."""
        self.kind, self.reader, self.root, self.taken = kind, reader, root, taken
        self.disk = reader.live.disk
        is_pis_own = root == reader.live.path(kind.folder)
        self.beside_profile = kind.folder if is_pis_own else _SHARED_SKILLS
        self.into = {} if is_pis_own else {"into": contract_home(root)}

    def capture(self) -> None:
        kind, root = self.kind, self.root
        if not os.path.lexists(root) or self._is_link_to_own_folder():
            return
        is_read = not kind.read_by or any(map(READS_SUBAGENTS.search, self._code_names()))
        can_list = os.path.isdir(root) and os.access(root, os.R_OK | os.X_OK)
        if not (is_read and can_list) or trees.is_one_resource(self.disk, kind, root):
            self.reader.files.add_file(root, whole=True)
            return
        resources = trees.without_aliases(self.disk, self._readable_resources(), root)
        for found in resources:
            self._add_resource(found)
        for found in trees.shared_in(self.disk, kind, root, resources):
            name = "/".join([*self.into.values(), found.name])
            if name in self.taken or not is_printable(found.name):
                self.reader.files.add_file(found.path, whole=True)
            else:
                self._add_copy(name, found.path, HowToRead(link_bounds=root), needs_tree=True).is_shared = True

    def _readable_resources(self) -> list[Candidate]:
        """What cannot be read counts as a shared file, and is named when that is copied."""
        if self.kind is SKILLS:
            paths = list(discovery.skill_files(self.disk, self.root))
        else:
            paths = [entry.path for entry in discovery.visible_entries(self.disk, self.root)]
        found: list[Candidate] = []
        for path in paths:
            with suppress(OSError):
                found += self.kind.candidates(self.disk, path, False)
        return found

    def _code_names(self) -> list[str]:
        extensions = EXTENSIONS.candidates(self.disk, self.reader.live.path(EXTENSIONS.folder), True)
        return [*self.reader.packages, *(each.name for each in extensions)]

    def _is_link_to_own_folder(self) -> bool:
        """Whether the shared skills are the agent directory's, which are captured already."""
        own = self.reader.live.path(self.kind.folder)
        return bool(self.into) and self.disk.real_path(self.root) == self.disk.real_path(own)

    def _add_resource(self, found: Candidate) -> None:
        kind, path = self.kind, found.path
        if path == self.reader.live.path(hooks.FOLDER):  # As an extension, it would run hooks that no plan shows.
            hint = "copy `hooks`, `runHooks` and their scripts from that profile"
            self.reader.capture.skip("not-captured", ("hooks",), "a profile has installed these", hint)
            return
        first = self.taken.get(found.name)
        if first and self.disk.real_path(first) == self.disk.real_path(path):
            return  # pi loads it once, from the first of its paths.
        loaded = [path]
        if found.is_folder:
            loaded = [f"{path}/{SKILL_FILE}"] if kind is SKILLS else discovery.extension_entries(self.disk, path)
        if reason := self._why_dropped(found, loaded[0]):
            message = f"pi does not load {contract_home(path)}, which travels as it is: {reason}"
            hint = found.fault.hint if found.fault else ""
            self.reader.capture.warnings.append(Notice("dropped-by-pi", message, (kind.section, found.name), hint=hint))
        if reason or not found.has_usable_name:
            self.reader.files.add_file(path, whole=True)
            return
        is_usual = path == f"{self.root}/{found.name}{kind.suffix}"
        # A resource that is itself a link is copied as what it leads to.
        how = HowToRead(loaded, link_bounds=path if os.path.islink(path) else self.root)
        self._add_copy(found.name, path, how, needs_tree=not is_usual)

    def _why_dropped(self, found: Candidate, main_file: str) -> str:
        if found.fault:
            return str(found.fault)
        if first := self.taken.get(found.name):
            return f"{contract_home(first)} has the same name"
        if self.into and not found.is_folder and os.path.dirname(found.path) == self.root:
            return "in this folder a skill needs a folder of its own"
        ignore_file = discovery.ignored_by(self.kind.folder, main_file, IgnoreFiles(self.disk, self.root))
        if ignore_file and not self.kind.read_by:
            return f"{contract_home(ignore_file)} hides it"
        return ""

    def _add_copy(self, name: str, path: str, how: HowToRead, *, needs_tree: bool) -> Copy:
        self.taken[name] = path
        below = os.path.relpath(path, self.root)
        copy = self.reader.files.add_copy((self.kind.section, name), path, f"{self.beside_profile}/{below}", how=how)
        copy.below = below
        links = (link_destination(file, content) for file, content in copy.contents.items() if content.link)
        if needs_tree or not all(folders.is_within(each, copy.path) for each in links):
            copy.item = {"path": self.beside_profile, "tree": True, **self.into}
        elif self.into:
            copy.item = {"path": copy.path, **self.into}
        return copy


def shortened(kind: ResourceKind, captured: Capture, _spelt: Json, folder: str) -> list[Json]:
    """One item for a whole folder, wherever that takes in nothing else. `folder` is where the profile is saved."""
    groups: dict[tuple[str, str], list[Copy]] = {}
    for copy in captured.tree[kind.section].values():
        base = copy.path.removesuffix(copy.below).rstrip("/") or "."
        groups.setdefault((base, as_map(copy.item).get("into", "")), []).append(copy)
    items: list[Json] = []
    for (base, into), group in groups.items():
        others = others_in(folder, base, group)
        if any(copy.needs_tree for copy in group):
            items.append(_item(base, into, others, tree=True))
        elif len(others) < len(group) and not is_glob(base):
            items.append(_item(f"*{kind.suffix}" if base == "." else f"{base}/*{kind.suffix}", into, others))
        else:
            items += [_item(copy.path, into, others_in(folder, copy.path, [copy])) for copy in group]
    return items


def _item(path: str, into: str, excluded: list[str], *, tree: bool = False) -> Json:
    options = {key: value for key, value in {"tree": tree, "into": into, "exclude": excluded}.items() if value}
    return {"path": path, **options} if options else path


def summary(kind: ResourceKind, copies: dict[str, Json]) -> str:
    count = sum(not copy.is_shared for copy in copies.values())
    return counted(count, "sub-agent" if kind.read_by else kind.noun) if count else ""


def declaration(context: Context, address: Address, copy: Copy, path: str) -> tuple[Address, Json]:
    into = as_map(copy.item).get("into", "")
    if copy.is_shared or (into and copy.needs_tree):  # Only `files` can put these at their very path.
        return ("files", folders.contract_home(context.live.file_key(copy.origin))), {"source": path}
    return address, _item(path, into, [])


def removal(kind: ResourceKind, context: Context, address: Address) -> tuple[Layer, Edit] | None:
    if len(address) > 2:
        hint = f"remove {'/'.join(address[:2])}, or delete the file from its source"
        raise failure("usage", f"this is only a file of that {kind.noun}", address=address, hint=hint)
    picks = selection.pick(context, kind)
    chosen = picks.get(address[1]) or picks.get(f"/{address[1]}")
    if chosen is None:
        return None
    item, path = chosen.item, chosen.found.path
    pattern = str(item.value if isinstance(item.value, str) else chosen.option("path") or ".")
    # A glob or a tree in the profile's own folder stays, since it is there for what comes later too.
    is_open = not chosen.repository and (chosen.option("tree") or (is_glob(pattern) and not path.endswith(pattern)))
    if not is_open and all(each.key == chosen.key for each in selection.picks_of(context, kind, item)):
        return item.layer, Delete(keys_of(item), prune=True)
    spelt = os.path.relpath(path, chosen.repository or item.layer.folder)
    if not chosen.repository and folders.is_anchored(pattern):
        spelt = folders.contract_home(path)
    if isinstance(item.value, dict):
        return item.layer, Append((*keys_of(item), "exclude"), spelt)
    return item.layer, Append((kind.section,), f"!{spelt}")
