"""A plan's changes, grouped by the thing that each is part of. The sections' records say what a thing is."""

from collections.abc import Callable, Iterable
from typing import Any

from reconciler.documents.parsing import decode
from reconciler.documents.values import Json
from reconciler.engine.machine.library import Library
from reconciler.engine.model.step import MovedError
from reconciler.secrets.names import is_secret_file
from reconciler.secrets.redactor import MASK, mask_text
from reconciler.sections.descriptions import Thing
from reconciler.sections.registry import SECTIONS
from reconciler.sections.secret_references import KEY_FILE
from reconciler.system.errors import Address

TEXT_LIMIT = 256 << 10  # A larger file's text is not shown.
Entry = dict[str, Any]  # One change, as the JSON of a plan has it.


def thing_of(address: Address) -> Address:
    """In a section that describes nothing, such as `settings`, each value is a thing of its own."""
    section = SECTIONS.get(address[0])
    if section and section.inspecting.describe:
        return section.inspecting.thing_of(address) or address
    return address[:-1] if address[-1] == KEY_FILE else address


def by_thing(changes: Iterable[Entry]) -> dict[Address, list[Entry]]:
    things: dict[Address, list[Entry]] = {}
    for change in changes:
        things.setdefault(thing_of(tuple(change["path"])), []).append(change)
    return things


def bookkeeping_noun(change: Entry) -> str:
    """What to call this change, if it only serves the address above its own."""
    path = change["path"]
    if _is_key_file(change):
        return "its stored key"
    section = SECTIONS.get(path[0])
    return section.inspecting.bookkeeping.get(path[2], "") if section and len(path) == 3 else ""


def _is_key_file(change: Entry) -> bool:
    return change["path"][-1] == KEY_FILE and change["kind"] == "file" and "sensitive" in change


def describe_whole_things(
    changes: list[Entry], untouched: Iterable[Address] = (), library: Library | None = None
) -> dict[Address, str]:
    """A description of each thing that is created, deleted or released whole. `untouched` are parts that stay."""
    # A model that stays shows that its provider does too.
    staying = {thing for address in untouched for thing in (thing_of(address), address[:2])}
    descriptions = {}
    for address, parts in by_thing(changes).items():
        section, actions = SECTIONS.get(address[0]), {part["action"] for part in parts}
        is_whole_section = len(address) == 1  # As when `absent` removes a value that is no list or map.
        if not (section and section.inspecting.describe) or is_whole_section or address in staying:
            continue
        if actions == {"release"}:
            descriptions[address] = ""
        elif actions in ({"create"}, {"delete"}):
            description = section.inspecting.describe(_assembled(address, parts, library))
            if description is not None:
                descriptions[address] = mask_text(description)
    return descriptions


def _assembled(address: Address, parts: list[Entry], library: Library | None) -> Thing:
    holder: dict[str, Json] = {}
    installed, files = None, {}
    from_key_files = {tuple(part["path"][:-1]) for part in parts if _is_key_file(part)}
    for part in parts:
        names = tuple(part["path"][len(address) :])
        if _is_key_file(part):
            continue
        if tuple(part["path"]) in from_key_files:  # Its value is our own `!cat`, which is no news to the reader.
            _put(holder, ("value", *names), MASK)
        elif part["kind"] == "file":
            files[names] = part
        elif part["kind"] == "value":
            _put(holder, ("value", *names), _side(part))
        else:
            installed = _side(part)
    shown = {names: _side(part) for names, part in files.items()}
    return Thing(address, holder.get("value"), installed, shown, _reader(files, library))


def _side(change: Entry) -> Json:
    return change.get("after", change.get("before"))


def _put(holder: dict[str, Json], path: Address, value: Json) -> None:
    """Maps are merged key by key, because a model's row and the fields in it are separate changes."""
    if not isinstance(holder.get(path[0]), dict):
        holder[path[0]] = {} if path[1:] or isinstance(value, dict) else value
    if path[1:]:
        _put(holder[path[0]], path[1:], value)
    elif isinstance(value, dict):
        for key, inner in value.items():
            _put(holder[path[0]], (key,), inner)


def _reader(files: dict[Address, Entry], library: Library | None) -> Callable[[Address], str]:
    return lambda names: text_of(files[names], library) if names in files else ""


def text_of(change: Entry, library: Library | None) -> str:
    """The unmasked text of a file that is created or deleted. It is empty for a secret, binary or huge file."""
    side = _side(change)
    if not (library and isinstance(side, dict) and "sha256" in side) or is_secret_file(change["file"]):
        return ""
    return shown_text(library, side["sha256"]) or ""


def shown_text(library: Library, *digests: str) -> str | None:
    """The unmasked text of this content. None if any of it is binary, huge or gone."""
    try:
        parts = [library.read_if_small(digest, TEXT_LIMIT) for digest in digests]
    except MovedError:
        return None
    if any(part is None or b"\0" in part for part in parts):
        return None
    return decode(b"".join(filter(None, parts)))
