"""Capturing the values of a JSON file without the secrets among them."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from reconciler.capture.tree import PASSED_OVER, Capture, SecretPlaces, Withheld
from reconciler.disk import REAL
from reconciler.documents.formats import is_shadowed
from reconciler.documents.values import MISSING, Json, Members, Path, as_map
from reconciler.engine.machine.live import Live
from reconciler.pi.files import CREDENTIAL_FILES, is_in_a_model
from reconciler.pi.interpolation import command_to_read
from reconciler.pi.secret_files import key_files, key_folder, key_in, variables_used_in
from reconciler.secrets.names import SECRET_WORD
from reconciler.secrets.screen import Screen
from reconciler.secrets.structure import as_json
from reconciler.system.errors import Address

_HIDDEN = "(hidden)"
_ENDPOINT_FIELDS = ("baseUrl", "url", "command", "args")  # without which a provider or server makes no sense
_KEEP_LOCAL = "it stays in place on this machine; to manage it, declare it in pi.local.yaml in the agent directory"


NOWHERE, ANYWHERE = SecretPlaces(), SecretPlaces(lambda _address: True)


class ValueReader:
    def __init__(self, capture: Capture, screen: Screen, live: Live) -> None:
        self.capture, self.screen, self.live = capture, screen, live
        self._secrets: dict[str, str] = {}  # by the variable that was suggested for each

    def add(self, address: Address, value: Json, places: SecretPlaces = NOWHERE) -> None:
        for name, kept in self.screened({address[1]: value}, address[:1], places).items():
            self.capture.put(address[0], name, Withheld(kept) if places.fields and _lacks_endpoint(kept) else kept)

    def screened(self, value: Json, address: Address, places: SecretPlaces) -> Json:
        """A copy in which each secret is withheld, and noted."""
        if isinstance(value, dict):
            kept = type(value)()
            for key, inner in value.items():
                if isinstance(value, Members) and is_shadowed(key):
                    self.capture.skip("dropped-by-pi", address, PASSED_OVER)
                elif self._is_unfit(key, is_value=isinstance(value, Members)):
                    self.capture.skip("secret", address, "one name here is a secret, or is not valid text", _KEEP_LOCAL)
                elif isinstance(value, Members) and isinstance(inner, str):
                    kept[key] = inner
                elif (screened := self.screened(inner, (*address, key), places)) is not MISSING:
                    kept[key] = screened
            return kept
        if not fits_in_yaml(value):
            self.capture.skip("not-captured", address, "YAML cannot hold this value")
            return MISSING
        if variable := self._variable_behind(value):
            return {"fromEnv": variable}
        return self._withheld(value, address, places) if self.screen.in_value(value, _place(address)) else value

    def _is_unfit(self, name: str, *, is_value: bool) -> bool:
        return not fits_in_yaml(name) or (self.screen.in_value(name, ()) if is_value else self.screen.in_text(name))

    def _withheld(self, value: Json, address: Address, places: SecretPlaces) -> Withheld:
        if self.capture.is_project:
            self.capture.skip("secret", address, "this holds a secret", 'keep it out of git: write "$NAME" there')
            return Withheld(_HIDDEN)
        if isinstance(value, str) and places.takes_reference(address):
            names = _variables_for(address, self.live.target.setup)
            variable = next(name for name in names if self._secrets.setdefault(name, value) == value)
            hint = f"export {variable} and uncomment its line, or write {{fromFile: PATH}} there"
            self.capture.skip("secret", address, "this is a secret", hint)
            return Withheld({"fromEnv": variable})
        hint = _KEEP_LOCAL
        if places.fields and address[-1] in _ENDPOINT_FIELDS:
            hint = f"move it into {places.fields} as {{fromEnv: NAME}} and uncomment {address[1]}, or use pi.local.yaml"
        self.capture.skip("secret", address, "this holds a secret", hint)
        return Withheld(_HIDDEN)

    def _variable_behind(self, value: Json) -> str | None:
        """If an apply wrote this `!cat` for a `fromEnv`, that variable. No other machine has the key file."""
        found = isinstance(value, str) and re.match(r'!cat "(.+)/((\w+)-[0-9a-f]{8})"', value)
        folder = key_folder(self.live.state_dir)
        path = f"{folder}/{found[2]}" if found else ""
        is_ours = value in (command_to_read(path), f'!cat "{path}"')
        return found[3] if found and is_ours and REAL.is_file(path) else None


def fits_in_yaml(value: Json) -> bool:
    """JSON text can hold a lone surrogate or an infinite number, and YAML that we read back cannot."""
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return True


def _place(address: Address) -> Path:
    """An address without the parts that are a file's name or a model's id, which mark no secret."""
    if is_in_a_model(address):
        return address[:2] + address[4:]
    return address[2:] if address[0] == "files" else address


def _lacks_endpoint(value: Json) -> bool:
    return any(
        (key in _ENDPOINT_FIELDS and isinstance(inner, Withheld)) or _lacks_endpoint(inner)
        for key, inner in as_map(value).items()
    )


def _variables_for(address: Address, setup: str) -> Iterator[str]:
    """Names for the variable of a secret, from the shortest that says whose it is. One setup's is not another's."""
    owner = os.path.basename(address[1]).removesuffix(".json")
    words = [owner, *(part for part in address[2:] if part not in ("env", "headers", "oauth"))]
    names_itself = address[-2] == "env" or address[0] == "files"
    for start in reversed(range(len(words) if names_itself else 1)):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", "_".join([setup, *words[start:]]))
        name = re.sub(r"[^A-Z0-9]+", "_", spaced.upper()).strip("_")
        name = name if name[:1].isalpha() else f"KEY_{name}"
        if start == 0 or not re.fullmatch(rf"(?i)((api|access|auth|client|secret)_?)?{SECRET_WORD}", name):
            yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))


def screen_for(agent_dir: str, documents: Iterable[Json], merged: Iterable[str]) -> Screen:
    """A screen that knows the secrets in these documents, pi's logins and key files, and those that were `merged`."""
    screen = Screen()
    for document in documents:
        screen.learn(document)
        for path, value in variables_used_in(document):
            screen.learn(value, path)
    for file in CREDENTIAL_FILES:
        with suppress(OSError):
            screen.learn_logins(as_json(REAL.read(os.path.join(agent_dir, file)) or b""))
    for secret in (*map(key_in, key_files(agent_dir)), *merged):
        screen.learn_secret(secret)
    return screen
