"""Capturing files and folders as copies beside the profile, without those that hold a secret."""

from __future__ import annotations

import errno
import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from reconciler.capture.json_values import ANYWHERE, ValueReader
from reconciler.capture.tree import CopiedFile, Copy, HowToRead, Merge
from reconciler.capture.trees import (
    DATABASES,
    IGNORED,
    LOGINS,
    GitIgnores,
    inner_destination,
    is_litter,
    kind_of_state,
    leads_out,
    target_name,
)
from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.engine.machine.fence import OutsideError
from reconciler.pi.files import CREDENTIAL_FILES, EXTENSION_CONFIG_FILES, SETTINGS
from reconciler.pi.resource_kinds import is_printable
from reconciler.secrets.names import is_login_file, is_secret_file, words_of
from reconciler.secrets.structure import as_json
from reconciler.system import folders
from reconciler.system.errors import Address, Origin
from reconciler.system.folders import contract_home

FILE_LIMIT = 8 << 20
_INCLUDED_LIMIT = 1 << 30
FOLDER_LIMIT = 2000  # files, in a folder from which pi loads nothing
_CONFIG_NAMES = ("config.json", SETTINGS)
_PI_FILE_WORDS = ("settings", "models", "mcp")


class _Walk(NamedTuple):
    address: Address
    origin: str
    how: HowToRead
    ignores: GitIgnores | None


class FileReader:
    """All files are read before any is judged, so that a secret learnt from one is recognised in the others."""

    def __init__(self, values: ValueReader, included: Sequence[str] = (), destination: str | None = None) -> None:
        """Files at or below an `included` path are copied even where they seem to hold a secret, or to be state.

        `destination` is the folder that the profile will be saved in, which is not itself captured.
        """
        self._included = included
        self._destination = destination and os.path.realpath(destination)
        self.values, self.capture, self.screen = values, values.capture, values.screen
        self.live = values.live
        self._pending: dict[Address, Copy] = {}
        self._merges: dict[str, bytes] = {}

    def keep_what_is_safe(self) -> None:
        for address, copy in self._pending.items():
            if self._screen(address, copy):
                self.capture.put(address[0], address[1], copy)
        for name, data in self._merges.items():
            self.add_values(name, as_json(data))
        self.capture.mend_links()

    def add_values(self, name: str, values: dict[str, Json]) -> None:
        """Merge them into a JSON file, without the secrets among them."""
        self.capture.put("files", name, self.values.screened(Merge(values), ("files", name), ANYWHERE))

    def live_paths(self) -> list[str]:
        """Where each file that was read so far lies on this machine."""
        copied = [each.live_path(path) for each in self._pending.values() for path in each.contents]
        return copied + [os.path.join(self.live.root, folders.expand_home(name)) for name in self._merges]

    def add_file(self, path: str, *, whole: bool = False, is_among_code: bool = True) -> None:
        """Under `files`. Unless it is wanted `whole`, a JSON object is merged, so that other keys can join it."""
        name = self.name_of(path)
        if name in self._merges or ("files", name) in self._pending:
            return
        source = "files/" + name.removeprefix("~/").removeprefix("./").lstrip("/")
        how = HowToRead(is_among_code=is_among_code)
        copy = self.add_copy(("files", name), path, source, {"source": source}, how=how)
        content = copy.contents.get(copy.path)
        if content and not whole and _is_mergeable(path, content.data) and not self._is_included(path):
            self._merges[name] = content.data
            del self._pending["files", name]

    def add_copy(self, address: Address, origin: str, path: str, item: Json = None, *, how: HowToRead) -> Copy:
        """By default the profile names the copy by its `path`."""
        copy = Copy(origin, path, {}, item or path, essential=how.essential)
        how = how._replace(link_bounds=how.link_bounds or origin)
        walk = _Walk(address, origin, how, GitIgnores(self.live.disk, origin))
        found = list(islice(self._files_in(walk, origin), None if how.is_among_code else FOLDER_LIMIT + 1))
        if len(found) > FOLDER_LIMIT and not how.is_among_code:
            if not self._is_included(origin):
                message = f"{contract_home(origin)} holds over {FOLDER_LIMIT:,} files, and so is taken for data"
                self.capture.skip("not-captured", address, message, f"to copy it, add {self._include_flag(origin)}")
                return copy
            found = list(self._files_in(walk, origin))
        for file, link in found:
            if content := self._read(address, file, link):
                copy.contents[path + file[len(origin) :]] = content
        self._pending[address] = copy
        return copy

    def _read(self, address: Address, file: str, link: str) -> CopiedFile | None:
        if link and os.path.isdir(file):
            return CopiedFile(b"", False, link)
        try:
            found = self.live.disk.read_with_mode(file, _INCLUDED_LIMIT if self._is_included(file) else FILE_LIMIT)
        except OSError as error:
            self.note_unreadable(address, file, error)
            return None
        if found is None:
            message = f"{contract_home(file)} is a link to nothing"
            self.capture.skip("not-captured", address, message, "restore what it led to, or remove it")
            return None
        is_config = os.path.basename(file) in (*_CONFIG_NAMES, *EXTENSION_CONFIG_FILES)
        if is_config or is_or_leads_to_logins(file) or (is_secret_file(file) and ".env." not in file):
            self.screen.learn_file(found[0])
        return CopiedFile(found[0], bool(found[1] & 0o100), link)

    def _files_in(self, walk: _Walk, path: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
        """Each file, with its text if it is a link that stays one."""
        address, how, real, name = walk.address, walk.how, os.path.realpath(path), self.name_of(path)
        kind, is_link = kind_of_state(path, name, is_among_code=how.is_among_code), os.path.islink(path)
        is_wanted = any(folders.is_within(each, path) for each in (walk.origin, *how.essential, *self._included))
        # A login file goes on to be screened, so that its secrets are recognised in other files.
        if not kind and walk.ignores and walk.ignores.match(path) and not is_or_leads_to_logins(path):
            if is_wanted:  # such as a built extension, which needs the files beside it too
                walk = walk._replace(ignores=None)
            else:
                kind = IGNORED
        if not is_printable(name):
            self.capture.skip("not-captured", address[:1], f"a profile cannot spell the name {name!r}", "rename it")
        elif kind and (kind == LOGINS or path not in self._included):
            self.capture.passed_over[name] = kind
            if kind == DATABASES and how.is_among_code and not name.endswith(("wal", "shm", "journal")):
                message = f"{contract_home(path)} is a database, and the code beside it may need what it holds"
                hint = "if it does, capture it with --include, or copy it there yourself"
                self.capture.skip("not-captured", address, message, hint)
        elif is_link and path != how.link_bounds and inner_destination(self.live.disk, path, how.link_bounds):
            yield path, os.readlink(path)
        elif is_link and not (is_wanted or self._may_follow(walk, path)):
            project = self.live.target.project  # Its profile is committed, so it names no path of this machine.
            link, target = (os.path.relpath(each, project) if project else contract_home(each) for each in (path, real))
            message = f"{link} is a link to {target}, outside what is copied"
            self.capture.skip("not-captured", address, message, f"to copy that too, add {self._include_flag(path)}")
        elif not os.path.isdir(path):
            yield path, ""
        elif any(folders.is_within(each, real) for each in (*above, self.live.real_root)):
            message = f"{contract_home(path)} leads to a folder around it"
            self.capture.skip("not-captured", address, message, "make the link again there")
        elif real != self._destination or how.is_among_code:
            try:
                entries = self.live.disk.listing(path)
            except OSError as error:
                self.note_unreadable(address, path, error)
                return
            for entry in entries:
                if not is_litter(entry.name):
                    yield from self._files_in(walk, entry.path, (*above, real))

    def _may_follow(self, walk: _Walk, link: str) -> bool:
        """A link to nothing is reported when it is read. A resource's main file may link to where the rest lies too."""
        disk, real = self.live.disk, os.path.realpath(link)
        if not (os.path.exists(link) and leads_out(disk, link, walk.origin, walk.how.link_bounds)):
            return True
        if (project := self.live.target.project) and not folders.is_within(real, os.path.realpath(project)):
            return True  # Reading it is refused, whatever is included.
        inside = link.removeprefix(walk.origin)
        originals = (os.path.realpath(each).removesuffix(each.removeprefix(walk.origin)) for each in walk.how.essential)
        is_original = any(real == original + inside for original in originals)
        return is_original or self._is_included(link) or is_or_leads_to_logins(link)  # The screen leaves a login out.

    def _screen(self, address: Address, copy: Copy) -> bool:
        """Take out each file that holds a secret, and say whether the rest is of any use."""
        kept, essential = set(), copy.essential
        for path, content in list(copy.contents.items()):
            file = copy.live_path(path)
            if not self._holds_secret(file, content.data):
                kept.add(file)
                continue
            line = 0 if is_or_leads_to_logins(file) else self.screen.first_line(file, content.data)
            message = f"{Origin(contract_home(file), line)} seems to hold a secret"
            if self._is_included(file):
                kept.add(file)
                self.capture.warn("included", address, f"{message}, and is copied as you asked")
                continue
            del copy.contents[path]
            overrule = f"\nif it holds none, add {self._include_flag(file)}"
            is_config = os.path.basename(file) in _CONFIG_NAMES or file == copy.origin
            if is_config and file not in essential and _is_mergeable(file, content.data):
                self._merges[self.name_of(file)] = content.data
            elif file in essential:
                hint = f"have it read the secret from a variable, then run `reconcile init --print {'/'.join(address)}`"
                self.capture.skip("secret", address, message, hint + overrule)
            else:
                entry = f'files: {{"{self.name_of(file)}": {{source: ~/PRIVATE/PATH}}}}'
                place = (*address, *filter(None, path[len(copy.path) :].split("/")))
                hint = "keep it out of git" if self.capture.is_project else f"keep it out of git, and declare `{entry}`"
                self.capture.skip("secret", place, message, hint + overrule)
        return bool(kept) and all(file in kept or os.path.isdir(file) for file in essential)

    def _holds_secret(self, file: str, data: bytes) -> bool:
        if is_or_leads_to_logins(file) or any(
            self.screen.in_file(each, data) for each in {file, os.path.realpath(file)}
        ):
            return True
        # A backup or a variant of one of pi's files is judged as strictly as that file.
        is_like_pis = any(word in _PI_FILE_WORDS for word in words_of(os.path.basename(file)))
        return is_like_pis and os.path.dirname(file) == self.live.root and self.screen.in_value(as_json(data), ())

    def _include_flag(self, path: str) -> str:
        return f"--include {shlex.quote(self.name_of(path))}"

    def _is_included(self, file: str) -> bool:
        """pi's own logins never are, even where an included folder links to them."""
        real = os.path.realpath(file)
        if real in (os.path.realpath(os.path.join(self.live.real_root, name)) for name in CREDENTIAL_FILES):
            return False
        in_real_folder = REAL.real_path(file, follow=False)
        return any(
            folders.is_within(file, path)
            or folders.is_within(in_real_folder, os.path.realpath(path))
            or real == os.path.realpath(path)
            for path in self._included
        )

    def name_of(self, path: str) -> str:
        return target_name(self.live, path)

    def note_unreadable(self, address: Address, path: str, error: OSError) -> None:
        if isinstance(error, OutsideError):  # Its message names the path from the project, as a committed comment must.
            hint = "to share it, copy it into the project, or declare its git source"
            self.capture.skip("not-captured", address, error.notices[0].message, hint)
            return
        hint = f"to copy it, add {self._include_flag(path)}" if error.errno == errno.EFBIG else ""
        self.capture.skip("not-captured", address, f"{contract_home(path)}: {error.strerror}", hint)


def is_or_leads_to_logins(path: str) -> bool:
    """Judged by its own name, and by that of the file to which it links."""
    return any(is_login_file(each) for each in (path, os.path.realpath(path)))


def _is_mergeable(path: str, data: bytes) -> bool:
    value = as_json(data) if path.endswith(".json") and not is_or_leads_to_logins(path) else None
    return isinstance(value, dict) and bool(value)
