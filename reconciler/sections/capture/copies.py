"""Capturing files and folders as copies beside the profile, without those that hold a secret."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.documents.values import Json, as_map
from reconciler.engine.machine.live import Live
from reconciler.errors import Address, Notice, Origin
from reconciler.folders import contract_home
from reconciler.pi import facts
from reconciler.pi.files import CREDENTIAL_FILES, SETTINGS
from reconciler.pi.locate import Pi
from reconciler.secrets.names import is_login_file, is_secret_file
from reconciler.secrets.screen import as_json
from reconciler.sections.capture.tree import Capture, Content, Copy, Merge
from reconciler.sections.capture.values import SecretPlaces, ValueReader
from reconciler.sections.resources.trees import is_litter

FILE_LIMIT = 8 << 20
_INSTALLED = ("node_modules", ".venv", "venv")
EXTENSION_CONFIG_FILES = ("web-search.json", "presets.json", "sandbox.json", "guardrails.json", "subagents.json")
_CONFIG_NAMES = ("config.json", "settings.json")
_SOURCES = (".ts", ".js", ".mjs", ".cjs", ".tsx", ".md", ".sh", ".py")
_ANYWHERE = SecretPlaces(lambda _address: True)


class MachineReader(NamedTuple):
    """What a section is given to capture with."""

    capture: Capture
    live: Live
    keyed_documents: dict[str, Json]  # of each section's JSON file; empty where it is broken
    values: ValueReader
    files: FileReader
    pi: Pi | None
    version: str | None  # of that pi, where it tells
    targets: Sequence[str]  # further files and folders that were asked for, as the `files` section names them

    @property
    def release(self) -> str:
        return self.version or facts.NEWEST_KNOWN

    @property
    def packages(self) -> dict[str, Json]:
        return as_map(self.keyed_documents[SETTINGS].get("packages"))


class _Pending(NamedTuple):
    address: Address
    copy: Copy
    essential: Sequence[str]  # the live files without which pi would not load it


class FileReader:
    """All files are read before any is judged, so that a secret learnt from one is recognised in the others."""

    def __init__(self, values: ValueReader, included: Sequence[str] = ()) -> None:
        """Files at or below an `included` path are copied even where they seem to hold a secret."""
        self._included = included
        self.values, self.capture, self.screen = values, values.capture, values.screen
        self.live = values.live
        self._pending: dict[Address, _Pending] = {}
        self._merges: dict[str, bytes] = {}

    def keep_what_is_safe(self) -> None:
        for pending in self._pending.values():
            if self._screen(pending):
                self.capture.put(pending.address[0], pending.address[1], pending.copy)
        for name, data in self._merges.items():
            values = self.values.screened(Merge(as_json(data)), ("files", name), _ANYWHERE)
            self.capture.put("files", name, values)

    def add_support_files(self, path: str) -> None:
        """Modules that extensions import, their config, and sub-agents that another package reads."""
        others = []
        for file in self._files_in(("files", self._name(path)), path):
            is_config = (file == path and file.endswith(".json")) or os.path.basename(file) in _CONFIG_NAMES
            if is_config or file.endswith(_SOURCES) or is_secret_file(file):
                self.add_file(file)
            else:
                others.append(self._name(file))
        self.note_unknown(others)

    def note_unknown(self, names: list[str]) -> None:
        if names:
            listed = ", ".join(names[:8])
            if len(names) > 8:
                listed += f" and {len(names) - 8} more"
            hint = "to keep one, see `reconcile init --print files/NAME`"
            self.capture.skip("not-captured", ("files",), f"not known to be config: {listed}", hint)

    def live_paths(self) -> list[str]:
        """Where each file that was read so far lies on this machine."""
        copies = [pending.copy for pending in self._pending.values()]
        copied = [copy.origin + path[len(copy.path) :] for copy in copies for path in copy.contents]
        return copied + [os.path.join(self.live.root, folders.expand_home(name)) for name in self._merges]

    def add_file(self, path: str, *, whole: bool = False) -> None:
        """A JSON object is merged, so that its secrets can stay where they are; anything else is copied."""
        name = self._name(path)
        if name in self._merges or ("files", name) in self._pending:
            return
        source = "files/" + name.removeprefix("~").lstrip("/")
        copy = self.add_copy(("files", name), path, source, {"source": source})
        content = copy.contents.get(copy.path)
        if content and not whole and _is_mergeable(path, content.data) and not self._is_included(path):
            self._merges[name] = content.data
            del self._pending["files", name]

    def add_copy(
        self, address: Address, origin: str, path: str, item: Json = None, essential: Sequence[str] = ()
    ) -> Copy:
        """By default the profile names the copy by its `path`, and it is of use only with the file `origin`."""
        contents = {}
        for file in self._files_in(address, origin):
            try:
                found = disk.read_with_mode(file, FILE_LIMIT)
            except OSError as error:
                self.note_unreadable(address, file, error)
                continue
            if found is None:
                self.capture.skip("not-captured", address, f"{contract_home(file)} is a link to nothing")
                continue
            contents[path + file[len(origin) :]] = Content(found[0], bool(found[1] & 0o100))
            is_config = os.path.basename(file) in (*_CONFIG_NAMES, *EXTENSION_CONFIG_FILES)
            if is_config or _is_login_file(file) or (is_secret_file(file) and ".env." not in file):
                self.screen.learn_file(found[0])
        copy = Copy(origin, path, contents, item or path)
        self._pending[address] = _Pending(address, copy, essential or [origin])
        return copy

    def _files_in(self, address: Address, path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        real, name = os.path.realpath(path), os.path.basename(path)
        if not os.path.isdir(path):
            yield path
        elif name in _INSTALLED:
            self.capture.skip(
                "not-captured", address, f"{contract_home(path)} is installed code", "install it again there"
            )
        elif any(folders.is_within(each, real) for each in (*above, self.live.real_root)):
            self.capture.skip("not-captured", address, f"{contract_home(path)} leads to a folder around it")
        else:
            try:
                entries = disk.listing(path)
            except OSError as error:
                self.note_unreadable(address, path, error)
                return
            for entry in entries:
                if not is_litter(entry.name):
                    yield from self._files_in(address, entry.path, (*above, real))

    def _screen(self, pending: _Pending) -> bool:
        """Take out each file that holds a secret, and say whether the rest is of any use."""
        address, copy, essential = pending
        kept = set()
        for path, content in list(copy.contents.items()):
            file = copy.origin + path[len(copy.path) :]
            spellings = {file, os.path.realpath(file)}
            if not (_is_login_file(file) or any(self.screen.in_file(each, content.data) for each in spellings)):
                kept.add(file)
                continue
            line = 0 if _is_login_file(file) else self.screen.first_line(file, content.data)
            message = f"{Origin(contract_home(file), line)} seems to hold a secret"
            if self._is_included(file):
                kept.add(file)
                self.capture.warnings.append(Notice("included", f"{message}, and is copied as you asked", address))
                continue
            del copy.contents[path]
            overrule = f"\nif it holds none, add --include {shlex.quote(self._name(file))}"
            if file in essential:
                hint = f"have it read the secret from a variable, then run `reconcile init --print {'/'.join(address)}`"
                self.capture.skip("secret", address, message, hint + overrule)
            elif _is_mergeable(file, content.data) and os.path.basename(file) in _CONFIG_NAMES:
                self._merges[self._name(file)] = content.data
            else:
                hint = f'keep it out of git, and declare `files: {{"{self._name(file)}": {{source: ~/PRIVATE/PATH}}}}`'
                place = (*address, *path[len(copy.path) + 1 :].split("/"))
                self.capture.skip("secret", place, message, hint + overrule)
        return bool(kept) and all(file in kept or os.path.isdir(file) for file in essential)

    def _is_included(self, file: str) -> bool:
        """pi's own logins never are, even where an included folder links to them."""
        real = os.path.realpath(file)
        if real in (os.path.realpath(os.path.join(self.live.real_root, name)) for name in CREDENTIAL_FILES):
            return False
        in_real_folder = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        return any(
            folders.is_within(file, path)
            or folders.is_within(in_real_folder, os.path.realpath(path))
            or real == os.path.realpath(path)
            for path in self._included
        )

    def _name(self, path: str) -> str:
        return contract_home(self.live.file_key(path))

    def note_unreadable(self, address: Address, path: str, error: OSError) -> None:
        self.capture.skip("not-captured", address, f"{contract_home(path)}: {error.strerror}")


def _is_login_file(path: str) -> bool:
    """Judged by its own name, and by that of the file to which it links."""
    return any(is_login_file(each) for each in (path, os.path.realpath(path)))


def _is_mergeable(path: str, data: bytes) -> bool:
    value = as_json(data) if path.endswith(".json") and not _is_login_file(path) else None
    return isinstance(value, dict) and bool(value)
