"""pi's JSON files: the dialect and shape of each, and reading one while pi may be saving it."""

import os
import re
import time
from functools import cache

from reconciler.disk import REAL, Disk
from reconciler.documents.document import Document
from reconciler.documents.formats import Format, ListRule
from reconciler.documents.parsing import SIZE_LIMIT, Dialect, DocumentError, LimitError
from reconciler.documents.values import MISSING, Json, Path
from reconciler.pi import lock
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.sources import parse_source
from reconciler.system import folders
from reconciler.system.errors import Origin, ReconcileError, failure

SETTINGS, MODELS, MCP, TRUST = folders.SETTINGS, folders.MODELS, folders.MCP, folders.TRUST
AUTH, MCP_AUTH = CREDENTIAL_FILES = folders.CREDENTIAL_FILES
KEYBINDINGS = "keybindings.json"
CONFIG_FILES = (SETTINGS, MODELS, MCP, KEYBINDINGS, TRUST)
EXTENSION_CONFIG_FILES = ("web-search.json", "presets.json", "sandbox.json", "guardrails.json", "subagents.json")
# What pi keeps for itself in the agent directory.
OWN_STATE = ("sessions", "npm", "git", "bin", "install", "tmp", "models-store.json", "mcp.log")
INSTALLED_BY_PI = ("npm", "git", "install", "bin/pi", "bin/fd", "bin/rg", "tools/fd", "tools/rg")

RESOURCE_ARRAYS = tuple(kind.folder for kind in LOADED_BY_PI)
# In these settings, pi reads a leading `~` as the home folder.
HOME_SETTINGS = (*RESOURCE_ARRAYS, "shellPath", "sessionDir")
# A bad value in one of these settings stops pi. In any other it passes, or falls back on a default.
FATAL_SETTINGS = ("httpIdleTimeoutMs", "websocketConnectTimeoutMs", "packages", *RESOURCE_ARRAYS)
# The key under which the keyed form of the settings holds `defaultProvider` and `defaultModel` as one value.
DEFAULT_MODEL = "defaultProvider/defaultModel"
DEFAULT_PAIR = ("defaultProvider", "defaultModel")

# The setting behind each key of a profile's `models` section, apart from `default`, which stands for the pair above.
MODEL_SETTINGS = {"thinking": "defaultThinkingLevel", "enabled": "enabledModels"}
_WHEN_INVALID = {
    SETTINGS: "pi is ignoring this file, so it runs without any of these settings",
    MODELS: "pi is ignoring this file, so it has none of these providers",
    MCP: "pi is ignoring this file, so it starts none of these servers",
    KEYBINDINGS: "pi is ignoring this file, so it uses its default keys",
    TRUST: "pi cannot read this file, and stops when it needs it",
    AUTH: "pi cannot read this file, so no provider is available",
}
CHAT = "chat"  # The type of a model that names none.
_TYPED_NAME = re.compile(r"(?s)(.*)#([a-z]+)")
_SAVE_TAKES_AT_MOST = 2.0
_JUST_SAVED = 0.3


class _SettingsFormat(Format):
    def to_keyed(self, path: Path, value: Json) -> Json:
        keyed = super().to_keyed(path, value)
        if not path and (pair := {key: keyed.pop(key) for key in DEFAULT_PAIR if key in keyed}):
            provider, model = map(pair.get, DEFAULT_PAIR)
            is_whole = isinstance(provider, str) and isinstance(model, str) and "/" not in provider
            keyed[DEFAULT_MODEL] = f"{provider}/{model}" if is_whole else pair
        return keyed

    def to_value(self, path: Path, keyed: Json, old: Json = MISSING) -> Json:
        value = super().to_value(path, keyed, old)
        if not path and DEFAULT_MODEL in value:
            pair = value.pop(DEFAULT_MODEL)
            value |= zip(DEFAULT_PAIR, pair.split("/", 1), strict=True) if isinstance(pair, str) else pair
        return value


def _text_at(key: str, item: Json) -> str | None:
    text = item.get(key) if isinstance(item, dict) else None
    return text if isinstance(text, str) else None


def package_source(entry: Json) -> str | None:
    return entry if isinstance(entry, str) else _text_at("source", entry)


def row_name(row: Json) -> str | None:
    """A model is its type and its id. A chat model goes by its id, and any other by `ID#TYPE`.

    A chat model whose id looks like such a name is `ID#chat`. In a profile, a row may be just an id.
    """
    model, kind = row if isinstance(row, str) else _text_at("id", row), _text_at("type", row) or CHAT
    if model is None:
        return None
    if kind != CHAT and _TYPED_NAME.fullmatch(f"#{kind}"):
        return f"{model}#{kind}"
    return f"{model}#{CHAT}" if _TYPED_NAME.fullmatch(model) else model


def row_identity(name: str) -> dict[str, Json]:
    """The fields of a model's row that its name stands for."""
    if not (typed := _TYPED_NAME.fullmatch(name)):
        return {"id": name}
    return {"id": typed[1]} if typed[2] == CHAT else {"id": typed[1], "type": typed[2]}


def overrides_key(kind: str) -> str:
    """The field of a provider that changes its models of one type."""
    return "modelOverrides" if kind == CHAT else f"{kind}ModelOverrides"


def type_overridden_by(key: str) -> str | None:
    if key == overrides_key(CHAT):
        return CHAT
    return key.removesuffix("ModelOverrides") if key.endswith("ModelOverrides") else None


def is_in_a_model(path: Path) -> bool:
    """Whether a place in models.json is a model's row or override, or lies inside one."""
    return len(path) > 3 and path[0] == "providers" and (path[2] == "models" or bool(type_overridden_by(path[2])))


@cache
def format_of(file: str, agent_dir: str) -> Format:
    """The format of a JSON file, named from the agent directory. Other programs' files may have any comments."""

    def package_identity(entry: Json) -> str | None:
        source = package_source(entry)
        return None if source is None else parse_source(source, agent_dir).identity

    text_set = ListRule(lambda item: item if isinstance(item, str) else None, first_wins=True)
    settings_lists: dict[Path, ListRule] = {(key,): text_set for key in ("enabledModels", *RESOURCE_ARRAYS)}
    settings_lists["packages",] = ListRule(package_identity, short_for="source", first_wins=True)
    model_rows = ListRule(lambda row: row_name(row) if isinstance(row, dict) else None, row_identity)
    return {
        SETTINGS: _SettingsFormat(lists=settings_lists, may_be_empty=True, locked=True),
        MODELS: Format(Dialect.LINE_COMMENTS, {("providers", "*", "models"): model_rows}, required=("providers",)),
        # pi-mcp-adapter allows comments. Where pi reads the file itself, `mcp.require_strict_json` refuses them.
        MCP: Format(Dialect.ALL_COMMENTS),
        KEYBINDINGS: Format(),
        TRUST: Format(locked=True),
        AUTH: Format(may_be_empty=True, locked=True),
    }.get(file, Format(Dialect.ALL_COMMENTS, may_be_empty=True))


def read_document(agent_dir: str, file: str, form: Format | None = None, disk: Disk = REAL) -> Document:
    """Read without pi's lock, which a dry run may not take. pi saves in place, so wait out a half-written file."""
    path = os.path.join(agent_dir, file)
    form = form or format_of(file, agent_dir)
    deadline = time.monotonic() + _SAVE_TAKES_AT_MOST
    while True:
        data, mode = disk.read_with_mode(path, SIZE_LIMIT) or (None, 0)
        try:
            document = Document(form, data, form.read(data), mode)
            if data != b"" or not _is_being_saved(disk, path, deadline):
                return document
        except DocumentError as error:
            if isinstance(error, LimitError) or not _is_being_saved(disk, path, deadline):
                raise unreadable(agent_dir, file, error) from None
        time.sleep(0.01)


def unreadable(agent_dir: str, file: str, error: DocumentError) -> ReconcileError:
    origin = Origin(folders.contract_home(os.path.join(agent_dir, file)), error.line, error.column)
    effect = "" if isinstance(error, LimitError) else _WHEN_INVALID.get(file, "")
    message = "; ".join(filter(None, [str(error), effect]))
    return failure("invalid-document", message, origin=origin, hint="fix the file by hand, then run again")


def _is_being_saved(disk: Disk, path: str, deadline: float) -> bool:
    age, info = lock.lock_age(path), disk.info(path)
    is_fresh = info is None or abs(time.time() - info.st_mtime) < _JUST_SAVED
    return time.monotonic() < deadline and (is_fresh or (age is not None and age < lock.STALE_AFTER))
