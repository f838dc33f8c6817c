"""Builders for the planner's tables. A row is what is desired, what is live and what the ledger holds: no disk."""

import json

from reconciler.documents.document import Document
from reconciler.documents.formats import Format
from reconciler.documents.values import MISSING
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Snapshot
from reconciler.engine.model.claims import Claim, Conditions, Mode, Traits
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, Kind, Location
from reconciler.engine.model.ownership import Ownership, Pattern, Rule, Subset
from reconciler.engine.plan.planner import Desired, make_plan

DOCUMENT = "d.json"
OURS, NEWER, MINE = (contents.file_value(name) for name in ("ours", "newer", "mine"))


def at(address):
    """`files/NAME/…` is a file, `packages/NAME` and `patches/NAME` are installations, and the rest are values."""
    section, *names = address.split("/")
    kinds = {"files": Kind.FILE, "packages": Kind.PACKAGE, "patches": Kind.PATCHES}
    if section in kinds:
        return Location(kinds[section], "/".join(names))
    return Location(Kind.VALUE, DOCUMENT, (section, *names))


def units_of(address):
    """Each provider, and each folder below `files`, is a unit."""
    return (2,) if address.startswith(("providers/", "files/")) else ()


def claim(address, value, mode="enforce", **flags):
    traits = Traits(**{name: flags.pop(name) for name in Traits._fields if name in flags})
    where = tuple(address.split("/")), at(address)
    return Claim(*where, value, None, 0, units_of(address), traits, Conditions(**flags), Mode(mode))


def entry(address, value, tenure="created", prior=MISSING, linked_to="", **traits):
    fields = value, Tenure(tenure), prior, units_of(address), Traits(**traits), linked_to
    return at(address), Entry(tuple(address.split("/")), *fields)


def plan(claims=(), live=None, ledger=(), *, made=(), rules=None, skip=(), skipped=(), force=False, **more):
    """`live` holds the document's values, and files and installations by address. `made` are the maps that we made."""
    live, entries = dict(live or {}), dict(ledger)
    locations = {each.location for each in claims} | set(entries)
    values = {location: MISSING for location in locations if location.kind not in DOCUMENT_KINDS}
    values |= {at(address): live.pop(address) for address in list(live) if "/" in address}
    document = Document(Format(), json.dumps(live).encode(), live, more.pop("document_mode", 0o600))
    ownership = Ownership([Rule(Pattern(text), Mode(mode), 0) for text, mode in (rules or {}).items()])
    desired = Desired(list(claims), ownership, skipped, lambda _location, rest: "baseUrl" in rest)
    before = Ledger(entries, {at(address): MISSING for address in made}, last_apply=more.pop("last_apply", None))
    snapshot = Snapshot({(Kind.VALUE, DOCUMENT): document}, values, **more)
    return make_plan(desired, snapshot, before, Subset.of((), skip), force=force)


def outcome(result):
    """Each change and notice as one short line."""
    lines = [
        " ".join(
            [change.action, "/".join(change.address)]
            + (["drift"] if change.cause == "drift" else [])
            + (["displaces"] if change.displaces else [])
        )
        for change in result.changes
    ]
    return lines + [f"{notice.code} {'/'.join(notice.address)}" for notice in result.conflicts + result.warnings]


def recorded(result, address):
    """The tenure and prior value that the ledger gets; `forgotten`; or `unchanged`."""
    if at(address) not in result.records:
        return "unchanged"
    new = result.records[at(address)]
    if new is None:
        return "forgotten"
    return new.tenure.value if new.prior is MISSING else (new.tenure.value, new.prior)
