"""The text of `.pi/reconciled.json`: what we own in a project, in a form that is the same in every clone.

Each entry is one line that ends in a comma, so that git's union merge of two such files is again such a file.
"""

import json
import os
import re
from contextlib import suppress

from reconciler.documents.parsing import SIZE_LIMIT
from reconciler.documents.values import MISSING, Json, Path
from reconciler.engine.machine.fence import OutsideError, ProjectFence
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import traits_named
from reconciler.engine.model.contents import Content, digest_of, with_lf
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, Kind, Location
from reconciler.engine.model.step import MovedError
from reconciler.engine.store.state import DAMAGE
from reconciler.pi import files, project
from reconciler.pi.sources import parse_source
from reconciler.secrets.redactor import mask_value
from reconciler.system import folders
from reconciler.system.errors import Origin, ReconcileError, failure

NAME = "reconciled.json"
FORMAT = 1
SHARED_KINDS = (*DOCUMENT_KINDS, *FILE_KINDS)  # What is installed differs from one machine to the next.
_ORIGIN = f"{project.FOLDER}/{NAME}"
_HINT = "restore it with git; or delete it, and what matches the profile is adopted again"
_LINK_HINT = "a link on that path leads there; remove the link, or put a copy in its place"
_UNKNOWN = "<known by its digest>"
_CONTENT = re.compile(r"(file|program):[0-9a-f]{64}|link:[^\0]+")
_ABSOLUTE_PATH = re.compile(r"""(^|[\s"'=:,])/[^/\s]""")


def text_of(ledger: Ledger, live: Live) -> bytes:
    rows = [_row(location, entry, live) for location, entry in ledger.entries.items() if location.kind in SHARED_KINDS]
    if folders.ON_WINDOWS:  # No file has a run bit there, so each keeps the one that the record gave it.
        stored = live.disk.read(live.path(NAME), SIZE_LIMIT) or b""
        programs = {json.loads(name) for name in re.findall(rb'(?m)^\{"file": (".*?"), .*"value": "program:', stored)}
        for row in rows:
            if row["file"] in programs and contents.is_regular(row.get("value")):
                row["value"] = contents.file_value(row["value"].detail, 0o755)
    lines = "".join(f"{line},\n" for line in sorted(map(json.dumps, rows)))
    return f'{{"format": {FORMAT}, "entries": [\n{lines}{{}}]}}\n'.encode()


def read_entries(live: Live, known: Ledger) -> dict[Location, Entry]:
    """`known` is this machine's own ledger, which has what the file leaves out. Any fault in the file raises."""
    try:
        data = live.disk.read(live.path(NAME), SIZE_LIMIT)
        if data is None:
            return {}
        if markers := re.search(rb"(?m)^(<{7}|>{7})", data):
            raise _fault("holds merge conflict markers", data.count(b"\n", 0, markers.start()) + 1)
        stored = json.loads(data)
        if stored["format"] > FORMAT:
            message = f"was written by a newer pi-reconciler (format {stored['format']})"
            raise failure("newer-state", message, origin=Origin(_ORIGIN), hint="upgrade pi-reconciler")
        if not isinstance(stored["entries"], list):
            raise _fault("is damaged")
        entries: dict[Location, Entry] = {}
        for location, entry in (_entry(row, live, known) for row in stored["entries"] if row != {}):
            # Where two branches changed one entry, the merge keeps both lines. The disk tells which one holds.
            if location not in entries or entry.value == _live_value(location, live):
                entries[location] = entry
        return entries
    except OutsideError as error:
        hint = _LINK_HINT if error.is_by_a_link else _HINT
        raise ReconcileError(error.notices[0]._replace(origin=Origin(_ORIGIN), hint=hint)) from None
    except (*DAMAGE, RecursionError) as error:
        raise _fault("is damaged", getattr(error, "lineno", 0)) from None


def _fault(message: str, line: int = 0) -> ReconcileError:
    return failure("invalid-ledger", message, origin=Origin(_ORIGIN, line), hint=_HINT)


def _row(location: Location, entry: Entry, live: Live) -> dict[str, Json]:
    kind, file, path = location
    address = entry.address
    if _is_local_package(location):
        name = os.path.relpath(parse_source(path[1], live.root).name, live.root)
        path, address = _renamed(path, f"./{name}"), _renamed(address, f"./{name}")
    row: dict[str, Json] = {"file": os.path.relpath(live.path(file), live.root)}
    if path:
        row["path"] = path
    row |= {"kind": kind, "address": address, "tenure": entry.tenure}
    if contents.is_regular(entry.value):
        _live_value(location, live)  # This tells the library where the bytes are. A rollback has not read them yet.
        row["value"] = _as_with_lf(entry.value, live)
    elif kind is Kind.BLOCK or (kind is Kind.VALUE and not _can_be_shared(entry.value, path)):
        row["digest"] = _digest(entry.value)
    elif entry.value is not MISSING:
        row["value"] = entry.value
    if kind is Kind.VALUE and entry.prior is not MISSING and _can_be_shared(entry.prior, path):
        row["prior"] = entry.prior
    linked_to = entry.linked_to and os.path.relpath(entry.linked_to, live.root)
    extras = {"units": entry.units, "traits": entry.traits.names(), "linkedTo": linked_to, "since": entry.since}
    return row | {key: value for key, value in extras.items() if value}


def _entry(row: Json, live: Live, known: Ledger) -> tuple[Location, Entry]:
    kind, path, address = Kind(row["kind"]), _names(row.get("path", [])), _names(row["address"])
    units = tuple(row.get("units", ()))
    is_sound = kind in SHARED_KINDS and bool(path) == (kind in DOCUMENT_KINDS) and len(address) > 1
    is_sound = is_sound and address[0].isascii() and address[0].isalpha()
    if not is_sound or not all(type(length) is int and 0 < length <= len(address) for length in units):
        raise ValueError(row)
    location = Location(kind, live.file_key(_inside(row["file"], live, follow=kind is not Kind.NODE)), path)
    if _is_local_package(location):
        identity = parse_source(path[1], live.root).identity
        location, address = location._replace(path=_renamed(path, identity)), _renamed(address, identity)
    own = known.entries.get(location)
    tenure, prior = Tenure(row["tenure"]), row.get("prior", MISSING) if kind is Kind.VALUE else MISSING
    if prior is MISSING and own and own.tenure is tenure:
        prior = own.prior
    linked_to = _inside(row["linkedTo"], live, follow=False) if "linkedTo" in row else ""
    traits = traits_named(*_names(row.get("traits", [])))
    if (traits.container and kind is not Kind.VALUE) or traits.ordering:
        raise ValueError(row)
    value, since = _value(row, location, live, own), str(row.get("since", ""))
    return location, Entry(address, value, tenure, prior, units, traits, linked_to, since)


def _value(row: Json, location: Location, live: Live, own: Entry | None) -> Value:
    """The value as this clone has it. One that is known only by its digest, and is nowhere here, equals no other."""
    if "digest" in row and location.kind in DOCUMENT_KINDS:
        candidates = (_live_value(location, live), own.value if own else MISSING)
        found = (each for each in candidates if each is not MISSING and _digest(each) == row["digest"])
        return next(found, {_UNKNOWN: str(row["digest"])})
    if location.kind in DOCUMENT_KINDS:
        value: Value = row.get("value", MISSING)
        return value
    if not _CONTENT.fullmatch(row["value"]):
        raise ValueError(row)
    stored, present = Content(row["value"]), _live_value(location, live)
    if folders.ON_WINDOWS and contents.is_regular(stored):
        stored = contents.file_value(stored.detail)
    if not (contents.is_regular(stored) and contents.is_regular(present)) or stored.detail == present.detail:
        return stored
    return Content(f"{stored.form}:{present.detail}") if _as_with_lf(present, live).detail == stored.detail else stored


def _live_value(location: Location, live: Live) -> Value:
    """A file that cannot be read is left for the plan to report."""
    with suppress(ReconcileError, OSError):
        if location.kind in FILE_KINDS:
            return live.file_value(location)
        value: Value = live.document(location.file, location.kind).get(location.path)
        return value
    return MISSING


def _inside(name: str, live: Live, *, follow: bool) -> str:
    path = os.path.normpath(os.path.join(live.root, name))
    ProjectFence(live.target).require_writable(path, follow=follow)
    if path in (live.root, live.target.project, live.path(NAME)):
        raise ValueError(name)
    return path


def _names(stored: Json) -> Path:
    if not (isinstance(stored, list) and all(isinstance(name, str) for name in stored)):
        raise ValueError(stored)
    return tuple(stored)


def _is_local_package(location: Location) -> bool:
    """A local package's identity is its absolute path, which differs from one clone to the next."""
    kind, file, path = location
    is_package = (kind, file) == (Kind.VALUE, files.SETTINGS) and len(path) > 1 and path[0] == "packages"
    return is_package and (path[1].startswith("./") or folders.is_anchored(path[1]))


def _renamed(names: Path, name: str) -> Path:
    return (names[0], name, *names[2:])


def _can_be_shared(value: Value, path: Path) -> bool:
    if value is MISSING:
        return True
    is_unknown = isinstance(value, dict) and _UNKNOWN in value
    return not is_unknown and mask_value(value, path) == value and not _ABSOLUTE_PATH.search(json.dumps(value))


def _digest(value: Value) -> str:
    if isinstance(value, dict) and _UNKNOWN in value:
        return str(value[_UNKNOWN])
    return digest_of(json.dumps(value, sort_keys=True).encode())


def _as_with_lf(value: Content, live: Live) -> Content:
    """The content's value with LF line ends. If the bytes are not here, the value came from the ledger and has them."""
    try:
        return Content(f"{value.form}:{digest_of(with_lf(live.library.read(value.detail)))}")
    except MovedError:
        return value
