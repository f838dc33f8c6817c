"""What a translation has found so far, and reading Claude Code's files without their secrets."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from reconciler.capture.copies import FILE_LIMIT, FileReader
from reconciler.capture.json_values import ValueReader, fits_in_yaml
from reconciler.capture.tree import Capture, CopiedFile, HowToRead
from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.engine.machine.live import Live
from reconciler.profile.layers import Layer
from reconciler.secrets.names import is_login_file
from reconciler.secrets.screen import Screen
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
from reconciler.system.folders import contract_home
from reconciler.system.wording import listed

FOLDER = "from-claude"  # Beside the profile. Many dotfiles keep Claude Code's own files in `claude`.
_JSON_LIMIT = 32 << 20
Files = dict[str, CopiedFile]  # By path from the profile's folder.


class NotCarried(Exception):
    """Why one thing is left behind."""


class ClaudeOrigin(NamedTuple):
    """A folder with Claude Code's layout: the user's, a project's `.claude`, or a plugin."""

    folder: str
    bounds: str = ""  # Of what others wrote, nothing is read outside this folder, whatever its links and imports say.
    plugin: str = ""


def record_name(layer: Layer) -> str:
    """The record of what the last import brought, which tells the user's edits from Claude Code's."""
    owner = "-personal" if layer.is_personal else f".{layer.setup}" if layer.setup else ""
    return f"{FOLDER}/imported{owner}.json"


def is_record(path: str) -> bool:
    return bool(re.search(rf"/{FOLDER}/imported(-personal|\.[^/]+)?\.json$", path))


class ClaudeItem(NamedTuple):
    entry: Json  # What the profile says of it.
    files: Files
    mark: str = ""  # What tells it again in Claude Code, where it has no name there.


class ClaudeSetup:
    def __init__(self, live: Live, screen: Screen, installed_at: str, *, is_project: bool) -> None:
        """`installed_at` is the folder that the profile describes, as a text that pi's model reads should spell it."""
        self.live, self.screen, self.installed_at, self.is_project = live, screen, installed_at, is_project
        self.items: dict[Address, ClaudeItem] = {}
        self.skipped: list[Notice] = []
        self.warnings: list[Notice] = []
        self.sources: set[str] = set()  # The real path of all that was read.
        # The plugin that has each name, where "" is the user's own setup. The profile's other things have None.
        self.owners: dict[Address, str | None] = {}
        self.is_complete = True  # Whether all could be read that says what there is.
        self.has_all_plugins = True
        self.known_names: dict[str, str] = {}  # The name that an earlier import gave to each mark.
        self.copied: dict[str, Files] = {}  # The folders that several things share, by path.
        self.variables: dict[str, str] = {}  # The secret that each new variable stands for.
        self.renamed: dict[str, str] = {}  # The start of the tool names of each plugin's server, there and here.

    def leave(self, address: Address, message: str, hint: str = "") -> None:
        self.skipped.append(Notice("not-carried", message, address, hint=hint))

    def warn(self, address: Address, message: str, hint: str = "") -> None:
        self.warnings.append(Notice("differs-in-pi", message, address, hint=hint))

    @contextmanager
    def alone(self, address: Address) -> Iterator[None]:
        """A fault in the block leaves out this one thing."""
        try:
            yield
        except NotCarried as reason:
            self.leave(address, *reason.args)
        except OSError as error:
            self.leave(address, f"{contract_home(str(error.filename))}: {error.strerror}")

    def free_name(self, section: str, name: str, origin: ClaudeOrigin) -> str:
        """Claude Code keeps a plugin's names apart from all others. Here they give way where they clash."""
        for each in (name, f"{origin.plugin}-{name}" if origin.plugin else name):
            if self.take((section, each), origin):
                return each
        raise NotCarried("the profile has another of this name", "to have both, rename one, and run this again")

    def take(self, address: Address, origin: ClaudeOrigin) -> bool:
        return address not in self.items and self.owners.setdefault(address, origin.plugin) == origin.plugin

    def put(self, address: Address, entry: dict[str, Json], files: Files, mark: str = "") -> None:
        if not fits_in_yaml(entry):
            raise NotCarried("YAML cannot hold one of its values")
        self.items[address] = ClaudeItem(entry, files, mark)

    def data(self, path: str, origin: ClaudeOrigin, limit: int = FILE_LIMIT) -> bytes:
        self._admit(path, origin)
        data = REAL.read(path, limit)
        if data is None:
            raise NotCarried(f"{contract_home(path)} is missing, or is a link to nothing")
        return data

    def text(self, path: str, origin: ClaudeOrigin) -> str:
        data = self.data(path, origin)
        text = _text_of(data, path)
        if is_login_file(path) or self.screen.in_file(path, data):
            line = self.screen.first_line(path, data) or 1
            raise NotCarried(f"{contract_home(path)}:{line} seems to hold a secret", "take it out, and run this again")
        return text

    def json(self, path: str, origin: ClaudeOrigin, address: Address) -> dict[str, Json]:
        """A file that is missing or faulty counts as empty."""
        with self.alone(address):
            data = self.data(path, origin, _JSON_LIMIT) if os.path.lexists(path) else b""
            try:
                value = json.loads(data if data.strip() else b"{}")
            except (ValueError, RecursionError) as error:
                where = f":{error.lineno}:{error.colno}" if isinstance(error, json.JSONDecodeError) else ""
                message = f"{contract_home(path)}{where} is not valid JSON"
                raise NotCarried(message, "mend it, and run this again") from None
            if not isinstance(value, dict):
                raise NotCarried(f"{contract_home(path)} holds no JSON object")
            return value
        self.is_complete = False
        return {}

    def copy(self, address: Address, source: str, path: str, origin: ClaudeOrigin, essential: str = "") -> Files:
        """A file or folder as `init` would capture it, with files in place of links."""
        self._admit(source, origin)
        capture = Capture()
        reader = FileReader(ValueReader(capture, self.screen, self.live))
        copy = reader.add_copy(address, source, path, how=HowToRead([essential] if essential else []))
        reader.keep_what_is_safe()
        files, reasons = {}, [notice.message for notice in capture.skipped]
        for name, content in copy.contents.items():
            try:
                self._admit(copy.live_path(name), origin)
                if os.path.isdir(copy.live_path(name)):
                    raise NotCarried(f"{contract_home(copy.live_path(name))} is a link to a folder")
                files[name] = content._replace(link="")
            except NotCarried as reason:
                reasons.append(str(reason))
        for each in reasons:
            self.leave(address, f"one of its files is left out: {each}")
        passed_over = [os.path.basename(name) for name in capture.passed_over]
        if passed_over := passed_over + ["node_modules"] * os.path.isdir(f"{source}/node_modules"):
            self.warn(address, f"it comes without {listed(passed_over, 6)}: no capture takes such files")
        if essential and path + essential.removeprefix(source) not in files:
            raise NotCarried(f"it needs {contract_home(essential)}")
        return files

    def _admit(self, path: str, origin: ClaudeOrigin) -> None:
        real = os.path.realpath(path)
        if origin.bounds and not folders.is_within(real, os.path.realpath(origin.bounds)):
            raise NotCarried(f"{contract_home(path)} lies outside {contract_home(origin.bounds)}")
        self.sources.add(real)


def _text_of(data: bytes, path: str) -> str:
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        pass
    raise NotCarried(f"{contract_home(path)} is not UTF-8 text", "save it as UTF-8, and run this again")
