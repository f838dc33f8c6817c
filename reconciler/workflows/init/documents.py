"""Capturing the sections that are values in pi's JSON files."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator

from reconciler import disk, folders
from reconciler.documents.values import MISSING, Json, Members, Path, as_map
from reconciler.engine.machine.live import Live
from reconciler.errors import Address, Notice, ReconcileError
from reconciler.pi import facts, files, mcp, migrations
from reconciler.pi.sources import parse_source
from reconciler.secrets.detect import SECRET_WORD
from reconciler.secrets.machine import key_folder
from reconciler.secrets.screen import Screen
from reconciler.sections.models import SETTING_OF
from reconciler.sections.settings import GOES_IN
from reconciler.workflows.init.tree import Capture, Withheld

SECTION_OF = {files.MODELS: "providers", files.MCP: "mcp", files.KEYBINDINGS: "keybindings", files.TRUST: "trust"}
_HIDDEN = "(hidden)"
_ENDPOINT_FIELDS = ("baseUrl", "url", "command", "args")  # without which a provider or server makes no sense
_KEEP_LOCAL = "it stays in place on this machine; to manage it, declare it in pi.local.yaml in the agent directory"


def read_documents(live: Live, capture: Capture) -> dict[str, Json]:
    """Each file's view. Broken settings are an error, since every section depends on them."""
    views = {files.SETTINGS: live.document(files.SETTINGS).view}
    for file, section in SECTION_OF.items():
        try:
            views[file] = live.document(file).view
        except ReconcileError as error:
            capture.skipped += [notice._replace(address=(section,)) for notice in error.notices]
            views[file] = {}
    return views


class ValueReader:
    def __init__(self, capture: Capture, screen: Screen, live: Live) -> None:
        self.capture, self.screen, self.live = capture, screen, live
        self._secrets: dict[str, str] = {}  # by the variable that was suggested for each

    def read(self, views: dict[str, Json], version: str) -> None:
        settings = views[files.SETTINGS]
        for name, provider in as_map(views[files.MODELS].get("providers")).items():
            self.add(("providers", name), provider)
        for key, setting in SETTING_OF.items():
            if key == "default" and isinstance(settings.get(setting), dict):
                message = "settings.json does not give both defaultProvider and defaultModel as text"
                self.capture.skip("not-captured", ("models", key), message)
            elif setting in settings:
                self.add(("models", key), settings[setting])
        if "apiKeys" in settings:
            hint = "declare each as a provider's `apiKey: {fromEnv: NAME}`"
            self.capture.skip("secret", ("settings", "apiKeys"), "these are keys, which pi moves into auth.json", hint)
        for key, value in migrations.settings(settings, version).items():
            if key not in GOES_IN and key not in facts.BOOKKEEPING:
                self.add(("settings", key), value)
        for key, value in migrations.keybindings(views[files.KEYBINDINGS]).items():
            if key != "$schema":
                self.add(("keybindings", key), value)
        for folder, value in views[files.TRUST].items():
            self.add(("trust", folders.contract_home(folder)), value)
        self._packages(settings.get("packages", Members()))
        self._servers(views[files.MCP], mcp.reader_of(version, as_map(settings.get("packages"))) or mcp.PI)

    def add(self, address: Address, value: Json) -> None:
        screened = self.screened({address[1]: value}, address[:1])
        if address[1] not in screened:
            return
        value = screened[address[1]]
        if address[0] in ("providers", "mcp") and _lacks_endpoint(value):
            value = Withheld(value)
        self.capture.put(address[0], address[1], value)

    def screened(self, value: Json, address: Address) -> Json:
        """A copy in which each secret is withheld, and noted."""
        if isinstance(value, dict):
            kept = type(value)()
            for key, inner in value.items():
                if isinstance(value, Members) and "\0" in key:
                    self.capture.skip("dropped-by-pi", address, "pi passes over an entry that is repeated or malformed")
                elif self._is_unfit(key, is_value=isinstance(value, Members)):
                    self.capture.skip("secret", address, "one name here is a secret, or is not valid text", _KEEP_LOCAL)
                elif isinstance(value, Members) and isinstance(inner, str):
                    kept[key] = inner
                elif (screened := self.screened(inner, (*address, key))) is not MISSING:
                    kept[key] = screened
            return kept
        if not _is_writable(value):
            self.capture.skip("not-captured", address, "YAML cannot hold this value")
            return MISSING
        if variable := self._variable_behind(value):
            return {"fromEnv": variable}
        return self._withheld(value, address) if self.screen.in_value(value, _place(address)) else value

    def _is_unfit(self, name: str, *, is_value: bool) -> bool:
        return not _is_writable(name) or (self.screen.in_value(name, ()) if is_value else self.screen.in_text(name))

    def _withheld(self, value: Json, address: Address) -> Withheld:
        if isinstance(value, str) and _takes_reference(address):
            variable = next(name for name in _variables_for(address) if self._secrets.setdefault(name, value) == value)
            hint = f"export {variable} and uncomment its line, or write {{fromFile: PATH}} there"
            self.capture.skip("secret", address, "this is a secret", hint)
            return Withheld({"fromEnv": variable})
        hint = _KEEP_LOCAL
        if address[0] in ("providers", "mcp") and address[-1] in _ENDPOINT_FIELDS:
            places = "`env` or `headers`" if address[0] == "mcp" else "`apiKey` or `headers`"
            hint = f"move it into {places} as {{fromEnv: NAME}} and uncomment {address[1]}, or use pi.local.yaml"
        self.capture.skip("secret", address, "this holds a secret", hint)
        return Withheld(_HIDDEN)

    def _variable_behind(self, value: Json) -> str | None:
        """The `fromEnv` that an earlier apply turned into this command, whose file no other machine has."""
        found = isinstance(value, str) and re.fullmatch(r'!cat "(.+)/((\w+)-[0-9a-f]{8})"', value)
        folder = key_folder(self.live.state_dir)
        is_ours = found and found[1].replace("$HOME", folders.home(), 1) == folder
        return found[3] if found and is_ours and disk.is_file(f"{folder}/{found[2]}") else None

    def _packages(self, packages: Json) -> None:
        if not isinstance(packages, Members):
            self.capture.skip("dropped-by-pi", ("packages",), "in settings.json this is not a list")
            return
        for identity, fields in packages.items():
            address = ("packages", identity)
            if "\0" in identity:
                self.capture.skip("dropped-by-pi", address[:1], "pi passes over an entry that is repeated or malformed")
            elif self.screen.in_value(fields["source"], ("source",)):
                hint = "let git or npm hold the login, and write the source without it"
                self.capture.skip("secret", address, "its source holds a secret", hint)
            elif parse_source(fields["source"], self.live.root).kind == "local":
                # pi reads a relative path from the agent directory, and a profile from its own.
                self.capture.put(*address, fields | {"source": identity})
                if os.path.exists(folders.expand_home(identity)):
                    message = "is used where it lies, so its code is not captured"
                    self.capture.warnings.append(Notice("local-package", message, address))
            else:
                self.capture.put(*address, dict(fields))

    def _servers(self, document: Json, reader: str) -> None:
        if others := [key for key in document if key not in ("mcpServers", "$schema")]:
            self.capture.skip("not-captured", ("mcp",), f"a profile cannot declare {', '.join(others)} of mcp.json")
        # A profile translates these into the other dialect, which would change what the server does.
        foreign = mcp.FOREIGN_FIELDS[reader]
        for name, server in as_map(document.get("mcpServers")).items():
            if isinstance(server, dict):
                for key in (key for key in foreign if key in server):
                    self.capture.skip("dropped-by-pi", ("mcp", name, key), f"{reader} ignores this field")
                server = {key: value for key, value in server.items() if key not in foreign}
            self.add(("mcp", name), server)


def _is_writable(value: Json) -> bool:
    """JSON can spell half a character, and a number past any range."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return True


def _place(address: Address) -> Path:
    """Without the parts that are a file's name or a model's id, which say nothing about a value."""
    if address[0] == "providers" and address[2:3] in (("models",), ("modelOverrides",)):
        return address[:2] + address[4:]
    return address[2:] if address[0] == "files" else address


def _lacks_endpoint(value: Json) -> bool:
    return any(
        (key in _ENDPOINT_FIELDS and isinstance(inner, Withheld)) or _lacks_endpoint(inner)
        for key, inner in as_map(value).items()
    )


def _takes_reference(address: Address) -> bool:
    if address[0] == "providers":
        return address[2:] == ("apiKey",) or address[-2] == "headers"
    if address[0] == "mcp":
        return address[-2] in ("env", "headers") or address[2:] in (("oauth", "clientSecret"), ("bearerToken",))
    return address[0] == "files"


def _variables_for(address: Address) -> Iterator[str]:
    """Names for the variable of a secret, from the shortest that says whose it is."""
    owner = os.path.basename(address[1]).removesuffix(".json")
    words = [owner, *(part for part in address[2:] if part not in ("env", "headers", "oauth"))]
    names_itself = address[-2] == "env" or address[0] == "files"
    for start in reversed(range(len(words) if names_itself else 1)):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", "_".join(words[start:]))
        name = re.sub(r"[^A-Z0-9]+", "_", spaced.upper()).strip("_")
        name = name if name[:1].isalpha() else f"KEY_{name}"
        if start == 0 or not re.fullmatch(rf"(?i)((api|access|auth|client|secret)_?)?{SECRET_WORD}", name):
            yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))
