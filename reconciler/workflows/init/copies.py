"""Capturing what is kept in files: resources, instructions and the config files of extensions."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.errors import Address, Notice, Origin
from reconciler.pi import discovery, files
from reconciler.pi import resource_kinds as kinds
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.profile.loading import PERSONAL_FILE
from reconciler.secrets import detect
from reconciler.secrets.screen import as_json
from reconciler.sections import instructions
from reconciler.sections.resources.copying import LITTER
from reconciler.workflows.init.documents import ValueReader
from reconciler.workflows.init.tree import Content, Copy, Merge

FILE_LIMIT = 8 << 20
SHARED_SKILLS = "shared-skills"
_INSTALLED = ("node_modules", ".venv", "venv")
_CONFIG_FILES = ("web-search.json", "presets.json", "sandbox.json", "guardrails.json", "subagents.json")
_CONFIG_NAMES = ("config.json", "settings.json")
_SOURCES = (".ts", ".js", ".mjs", ".cjs", ".tsx", ".md", ".sh", ".py")
_SAMPLES = (".example", ".sample", ".template")


class _Wanted(NamedTuple):
    address: Address
    copy: Copy
    essential: Sequence[str]  # the live files without which pi would not load it


class FileReader:
    """Reads everything before it judges anything, so that a secret met late is known in the first file too."""

    def __init__(self, values: ValueReader) -> None:
        self.values, self.capture, self.screen = values, values.capture, values.screen
        self.live, self.agent = values.live, values.live.root
        self._wanted: dict[Address, _Wanted] = {}
        self._merges: dict[str, bytes] = {}

    def gather(self, has_subagents: bool, targets: Sequence[str]) -> None:
        """`targets` are further files and folders, as the `files` section names them."""
        self._skills(f"{self.agent}/skills", "skills", "")
        self._skills(discovery.shared_skills_dir(), SHARED_SKILLS, folders.contract_home(discovery.shared_skills_dir()))
        for kind in (kinds.TEMPLATES, kinds.EXTENSIONS, kinds.THEMES, kinds.SUBAGENTS):
            self._resources(kind, kind is not kinds.SUBAGENTS or has_subagents)
        self._top_level()
        shared_config = os.path.join(folders.home(), ".pi", "web-search.json")
        if self.agent == os.path.join(folders.home(), ".pi", "agent") and disk.is_file(shared_config):
            self._other(shared_config)
        for name in targets:
            self._other(os.path.normpath(os.path.join(self.agent, folders.expand_home(name))))

    def keep_what_is_safe(self) -> None:
        for wanted in self._wanted.values():
            if self._screen(wanted):
                self.capture.put(wanted.address[0], wanted.address[1], wanted.copy)
        for name, data in self._merges.items():
            self.capture.put("files", name, self.values.screened(Merge(as_json(data)), ("files", name)))

    def _skills(self, root: str, folder: str, into: str) -> None:
        for file in discovery.skill_files(root, loose=not into):
            for found in self._candidates(kinds.SKILLS, file, is_named=False):
                self._resource(kinds.SKILLS, found, root, folder, into)

    def _resources(self, kind: kinds.ResourceKind, is_read: bool) -> None:
        root = f"{self.agent}/{kind.folder}"
        for entry in discovery.visible_entries(root):
            is_named = kind is kinds.TEMPLATES and not os.path.isdir(entry.path)  # to pi, even a README is one
            found = self._candidates(kind, entry.path, is_named) if is_read else []
            for each in found:
                self._resource(kind, each, root, kind.folder, "")
            if not found and kind in (kinds.EXTENSIONS, kinds.SUBAGENTS):
                self._beside_resources(entry.path)
            elif not found:
                self.capture.skip("dropped-by-pi", (kind.section, entry.name), f"it is not {kind.looks_like}")

    def _candidates(self, kind: kinds.ResourceKind, path: str, is_named: bool) -> list[kinds.Candidate]:
        try:
            return list(kind.candidates(path, is_named)) if os.path.exists(path) else []
        except OSError as error:
            self._unreadable((kind.section,), path, error)
            return []

    def _resource(self, kind: kinds.ResourceKind, found: kinds.Candidate, root: str, folder: str, into: str) -> None:
        address, path = (kind.section, found.name), found.path
        mains = [path]
        if found.is_folder:
            mains = [f"{path}/{SKILL_FILE}"] if kind is kinds.SKILLS else discovery.extension_entries(path)
        first = self._wanted.get(address)
        if found.fault:
            self.capture.skip("dropped-by-pi", address, f"pi drops {_short(path)}: {found.fault}", found.fault.hint)
        elif first:
            if os.path.realpath(first.copy.origin) != os.path.realpath(path):
                message = f"pi drops {_short(path)}: {_short(first.copy.origin)} has the same name"
                self.capture.skip("dropped-by-pi", address, message)
        elif kind is not kinds.SUBAGENTS and (ignore_file := discovery.IgnoreFiles(root).hiding(mains[0])):
            self.capture.skip("dropped-by-pi", address, f"{_short(ignore_file)} hides it from pi")
        elif found.name[0] == "." or not found.name.isprintable() or {"/", "\\"} & set(found.name):
            self.capture.skip("not-captured", address, "its name cannot be a file's name", "rename it")
        elif path == root or (into and path != f"{root}/{found.name}"):
            hint = f"move it to {_short(root)}/{found.name}"
            self.capture.skip("not-captured", address, f"a profile cannot put it at {_short(path)}", hint)
        else:
            self._want(address, path, f"{folder}/{os.path.relpath(path, root)}", mains, into)
            if kind is kinds.SKILLS and os.path.dirname(path) != root:
                self._note_filters(address, os.path.relpath(path, self.agent))

    def _note_filters(self, address: Address, place: str) -> None:
        """Only here does a skill stay in its group's folder, by which the settings may switch it off."""
        entries = self.live.document(files.SETTINGS).get(("skills",))
        for entry in map(str, entries if isinstance(entries, list) else ()):
            if entry[:1] in ("-", "!") and os.path.dirname(place) + "/" in entry:
                message = f"another machine gets it at skills/{address[1]}, where `{entry}` does not switch it off"
                self.capture.warnings.append(
                    Notice("moved-filter", message, address, hint="leave it out, or add a filter")
                )

    def _beside_resources(self, path: str) -> None:
        """Modules that extensions import, their config, and sub-agents that another package reads."""
        others = []
        for file in self._files_in(("files", self._name(path)), path):
            is_config = (file == path and file.endswith(".json")) or os.path.basename(file) in _CONFIG_NAMES
            if is_config or file.endswith(_SOURCES) or detect.is_secret_file(file):
                self._other(file)
            else:
                others.append(self._name(file))
        self._note_unknown(others)

    def _top_level(self) -> None:
        keys = {file: key for key, file in instructions.FILES.items()}
        handled = {*files.CONFIG_FILES, *files.CREDENTIAL_FILES, *files.OWN_STATE, *files.RESOURCE_ARRAYS}
        handled |= {kinds.SUBAGENTS.folder, PERSONAL_FILE, "pi.yaml", "oauth.json"}
        others = []
        for entry in discovery.visible_entries(self.agent):
            if entry.name in keys:
                self._want(("instructions", keys[entry.name]), entry.path, f"instructions/{entry.name}", [entry.path])
            elif entry.name in (*_CONFIG_FILES, *discovery.INSTRUCTION_FILES):
                self._other(entry.path)
            elif entry.name not in handled and not entry.name.endswith((".lock", ".log", "-cache.json")):
                others.append(entry.name)
        self._note_unknown(others)

    def _note_unknown(self, names: list[str]) -> None:
        if names:
            listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
            hint = "to keep one, see `reconcile init --print files/NAME`"
            self.capture.skip("not-captured", ("files",), f"not known to be config: {listed}", hint)

    def _other(self, path: str) -> None:
        """A JSON object is merged, so that its secrets can stay where they are; anything else is copied."""
        name = self._name(path)
        if name in self._merges or ("files", name) in self._wanted:
            return
        self._want(("files", name), path, "files/" + name.removeprefix("~").lstrip("/"), [path])
        copy = self._wanted["files", name].copy
        content = copy.contents.get(copy.path)
        if content and _is_mergeable(path, content.data):
            self._merges[name] = content.data
            del self._wanted["files", name]

    def _want(self, address: Address, origin: str, path: str, essential: Sequence[str], into: str = "") -> None:
        contents = {}
        for file in self._files_in(address, origin):
            try:
                found = disk.read_with_mode(file, FILE_LIMIT)
            except OSError as error:
                self._unreadable(address, file, error)
                continue
            if found is None:
                self.capture.skip("not-captured", address, f"{_short(file)} is a link to nothing")
                continue
            contents[path + file[len(origin) :]] = Content(found[0], bool(found[1] & 0o100))
            if _is_secret_file(file) or os.path.basename(file) in (*_CONFIG_NAMES, *_CONFIG_FILES):
                self.screen.learn_file(found[0])
        self._wanted[address] = _Wanted(address, Copy(origin, path, contents, into), essential)

    def _files_in(self, address: Address, path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        real, name = os.path.realpath(path), os.path.basename(path)
        if not os.path.isdir(path):
            yield path
        elif name in _INSTALLED:
            self.capture.skip("not-captured", address, f"{_short(path)} is installed code", "install it again there")
        elif any(folders.is_within(each, real) for each in (*above, self.live.real_root)):
            self.capture.skip("not-captured", address, f"{_short(path)} leads to a folder around it")
        else:
            try:
                entries = disk.listing(path)
            except OSError as error:
                self._unreadable(address, path, error)
                return
            for entry in entries:
                if entry.name not in LITTER:
                    yield from self._files_in(address, entry.path, (*above, real))

    def _screen(self, wanted: _Wanted) -> bool:
        """Take out each file that holds a secret, and say whether the rest is of any use."""
        address, copy, essential = wanted
        kept = set()
        for path, content in list(copy.contents.items()):
            file = copy.origin + path[len(copy.path) :]
            if not (_is_secret_file(file) or self.screen.in_file(file, content.data)):
                kept.add(file)
                continue
            del copy.contents[path]
            line = 0 if _is_secret_file(file) else self.screen.first_line(file, content.data)
            message = f"{Origin(_short(file), line)} seems to hold a secret"
            if file in essential:
                hint = f"have it read the secret from a variable, then run `reconcile init --print {'/'.join(address)}`"
                self.capture.skip("secret", address, message, hint)
            elif _is_mergeable(file, content.data) and os.path.basename(file) in _CONFIG_NAMES:
                self._merges[self._name(file)] = content.data
            else:
                hint = f'keep it out of git, and declare `files: {{"{self._name(file)}": {{source: ~/PRIVATE/PATH}}}}`'
                place = (*address, *path[len(copy.path) + 1 :].split("/"))
                self.capture.skip("secret", place, message, hint)
        return bool(kept) and all(file in kept or os.path.isdir(file) for file in essential)

    def _name(self, path: str) -> str:
        return folders.contract_home(self.live.file_key(path))

    def _unreadable(self, address: Address, path: str, error: OSError) -> None:
        self.capture.skip("not-captured", address, f"{_short(path)}: {error.strerror}")


def _short(path: str) -> str:
    return folders.contract_home(path)


def _is_secret_file(path: str) -> bool:
    """By its own name, or that of the file to which it links."""
    return any(detect.is_secret_file(each) and not each.endswith(_SAMPLES) for each in (path, os.path.realpath(path)))


def _is_mergeable(path: str, data: bytes) -> bool:
    value = as_json(data) if path.endswith(".json") and not _is_secret_file(path) else None
    return isinstance(value, dict) and bool(value)
