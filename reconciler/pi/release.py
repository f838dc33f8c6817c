"""What one release of pi says of itself: its schemas, APIs, providers, types of model and renamed keys.

Each is read from the files of that release, without Node. Where they are not on disk, `releases.json` stands in.
`make record PI=X` writes that file with the same readers.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Self

from reconciler.disk import REAL
from reconciler.documents.values import Json, Members, Path, as_map
from reconciler.pi import facts
from reconciler.pi.files import CHAT
from reconciler.pi.locate import Pi
from reconciler.pi.schemas import Schema, inner

# The newest release whole, and each older one as a JSON patch from the next.
RECORD = os.path.join(os.path.dirname(__file__), "releases.json")
# These ask a server for their models. llama.cpp comes from a built-in extension, and so is in no catalog.
WITHOUT_CATALOG = frozenset({"radius", "llama.cpp"})
_CATALOG = "dist/providers/data"


def _ai_package(root: str) -> str:
    """npm nests pi's dependencies in a global install; bun and yarn put them beside it."""
    nested = os.path.join(root, "node_modules/@earendil-works/pi-ai")
    return nested if REAL.is_dir(nested) else os.path.join(root, "../pi-ai")


def _schema(name: str, root: str) -> Json:
    return json.loads(REAL.read_text(f"{root}/schemas/{name}.schema.json") or "{}")


def _apis(root: str) -> Json:
    types = REAL.read_text(f"{_ai_package(root)}/dist/types.d.ts")
    unions = re.findall(r"export type Known(\w*?)s?Api = ([^;]+);", types)
    return {kind.lower() or CHAT: re.findall(r'"(.+?)"', names) for kind, names in unions}


def _providers(root: str) -> Json:
    names = (entry.name for entry in REAL.listing(os.path.join(_ai_package(root), _CATALOG)))
    return sorted(name.removesuffix(".json") for name in names if name[0] != ".")


def _provider_needs(root: str) -> Json:
    complaint = re.search(r"must specify (.*)", REAL.read_text(f"{root}/dist/core/provider-composer.js"))
    return re.findall(r'"(\w+)"', complaint[1]) if complaint else []


def _renamed_keybindings(root: str) -> Json:
    table = re.search(r"KEYBINDING_NAME_MIGRATIONS = \{([^}]*)", REAL.read_text(f"{root}/dist/core/keybindings.js"))
    return dict(re.findall(r'([\w.]+)"?: "(.+?)"', table[1])) if table else {}


# Each takes the folder of pi's package, and gives something empty where that does not tell.
READERS: dict[str, Callable[[str], Json]] = {
    "models": partial(_schema, "models"),
    "settings": partial(_schema, "settings"),
    "apis": _apis,
    "providers": _providers,
    "providerNeeds": _provider_needs,
    "renamedKeybindings": _renamed_keybindings,
}


def recorded_releases() -> Iterator[tuple[str, dict[str, Json]]]:
    """Each version with its parts, the newest first."""
    (version, parts), *older = json.loads(REAL.read(RECORD) or b"").items()
    yield version, parts
    import jsonpatch

    for version, patch in older:
        parts = jsonpatch.apply_patch(parts, patch)
        yield version, parts


@cache
def _recorded(version: str) -> dict[str, Json]:
    """A release between two recorded ones may have the names of either, and is held to the rules of the older."""
    newer: dict[str, Json] = {}
    for recorded, parts in recorded_releases():
        if facts.release(recorded) <= facts.release(version):
            break
        newer = parts
    if not newer or facts.release(recorded) == facts.release(version):
        return parts
    return newer | {"models": parts["models"], "providers": parts["providers"] + newer["providers"]}


class Release:
    def __init__(self, version: str = facts.NEWEST_KNOWN, root: str | None = None) -> None:
        """`root` is the folder of pi's package, where that very release is on disk."""
        self.version, self.root = version, root
        self._parts: dict[str, Json] = {}

    @classmethod
    def of(cls, pi: Pi | None) -> Self:
        return cls((pi and pi.version) or facts.NEWEST_KNOWN, pi.root if pi else None)

    def _part(self, name: str) -> Json:
        if name not in self._parts:
            self._parts[name] = (self.root and READERS[name](self.root)) or _recorded(self.version)[name]
        return self._parts[name]

    @property
    def is_guessed(self) -> bool:
        """Whether it may know more than we can tell, being newer than any record and not on disk."""
        return not self.root and facts.release(self.version) > facts.release(facts.NEWEST_KNOWN)

    def schema(self, name: str) -> Schema:
        """Only those of `models` and `settings` are recorded. Any other is empty without pi's files."""
        if name not in READERS and name not in self._parts:
            self._parts[name] = _schema(name, self.root) if self.root else {}
        schema: Schema = self._part(name)
        return schema

    @cached_property
    def apis(self) -> dict[str, list[str]]:
        """The built-in APIs that models.json may name, by the type of model that they serve."""
        return {kind: self._part("apis").get(kind, []) for kind in self.row_fields}

    @cached_property
    def providers(self) -> frozenset[str]:
        return WITHOUT_CATALOG.union(self._part("providers"))

    @property
    def provider_needs(self) -> list[str]:
        """pi drops a provider that has none of these fields. Its own complaint leaves the credentials out."""
        return [*self._part("providerNeeds"), "apiKey", "oauth", "authHeader"]

    @cached_property
    def provider_fields(self) -> dict[str, Schema]:
        return inner(inner(self.schema("models")["properties"]["providers"])["*"])

    @cached_property
    def row_fields(self) -> dict[str, dict[str, Schema]]:
        """The fields of a row of `models`, for each type of model. A release without types has only chat models."""
        row = self.provider_fields["models"]["items"]
        forms = map(inner, row.get("anyOf", [row]))
        return {fields.get("type", {}).get("const", CHAT): fields for fields in forms}

    @cached_property
    def server_fields(self) -> list[str]:
        """The fields of an MCP server, where the release ships a schema of them."""
        server = inner(inner(self.schema("mcp")).get("mcpServers", {})).get("*", {})
        return [name for form in server.get("anyOf", ()) for name in inner(form)]

    @cached_property
    def renamed_keybindings(self) -> dict[str, str]:
        """pi rewrites keybindings.json at start-up to turn each of these old ids into its new one."""
        return dict(self._part("renamedKeybindings"))

    @cached_property
    def old_settings(self) -> dict[Path, str]:
        """Each setting that is deprecated in some form, with the key that pi moves it to, if the schema says."""
        found = {}
        for key, setting in inner(self.schema("settings")).items():
            for path, schema in [((key,), setting), *(((key, name), each) for name, each in inner(setting).items())]:
                if any(form.get("deprecated") for form in (schema, *schema.get("anyOf", ()))):
                    successor = re.search(r"migrated to (\w+)\.?$", schema.get("description", ""))
                    found[path] = successor[1] if successor else ""
        return found

    def migrated_settings(self, keyed: dict[str, Json]) -> dict[str, Json]:
        """settings.json as pi reads it, until it next saves: each old key has its new name, unless that is set too."""
        new = dict(keyed)
        for (old, *_), name in self.old_settings.items() if new else ():
            if not (name and old in new):
                continue
            value, known = new.pop(old), inner(self.schema("settings"))
            if known[old].get("type") == "boolean" and not isinstance(value, bool):
                continue
            if old == "websockets":
                new.setdefault(name, "websocket" if value else "sse")
            elif isinstance(value, bool) and (switches := inner(known.get(name, {}))):  # One switch became several.
                new[name] = dict.fromkeys(switches, value) | as_map(new.get(name))
            else:
                new.setdefault(name, value)
        if type(new.get("skills")) is dict:  # an array is `Members`
            skills = new.pop("skills")
            if "enableSkillCommands" in skills:
                new.setdefault("enableSkillCommands", skills["enableSkillCommands"])
            if isinstance(folders := skills.get("customDirectories"), list) and folders:
                new["skills"] = Members({folder: folder for folder in folders if isinstance(folder, str)})
        if "maxDelayMs" in as_map(new.get("retry")):
            retry = new["retry"] = dict(new["retry"])
            delay, provider = retry.pop("maxDelayMs"), as_map(retry.get("provider"))
            if type(delay) in (int, float) and provider.get("maxRetryDelayMs") is None:
                retry["provider"] = provider | {"maxRetryDelayMs": delay}
        return new

    def migrated_setting(self, path: Path, value: Json) -> dict[Path, Json]:
        """What pi makes of one setting, as the place and value of each leaf. A list is one leaf."""
        for key in reversed(path):
            value = {key: value}
        return dict(_leaves(self.migrated_settings(value), ()))

    def migrated_keybindings(self, keyed: dict[str, Json]) -> dict[str, Json]:
        names = {key: self.renamed_keybindings.get(key, key) for key in keyed}
        return {name: keyed[key] for key, name in names.items() if name == key or name not in keyed}

    @property
    def has_catalog(self) -> bool:
        return bool(self.root and _providers(self.root))

    def catalog_file(self, name: str) -> Json:
        """A provider's built-in models, or the `.manifest` of them all. None where that cannot be read."""
        try:
            return json.loads(REAL.read_text(f"{_ai_package(self.root)}/{_CATALOG}/{name}.json")) if self.root else None
        except ValueError:
            return None


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if type(value) is dict:
        for key, each in value.items():
            yield from _leaves(each, (*path, key))
    else:
        yield path, value
