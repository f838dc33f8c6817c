"""Taking the snapshot of the machine that a plan is made from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from reconciler.documents.document import Document
from reconciler.documents.parsing import DocumentError
from reconciler.documents.values import MISSING, Json
from reconciler.engine import installations
from reconciler.engine.machine.live import Live, format_for
from reconciler.engine.model import contents
from reconciler.engine.model.claims import DOCUMENT_KINDS, FILE_KINDS, Claim, Kind, Location
from reconciler.engine.model.ledger import Entry, Ledger, Tenure


@dataclass
class Observed:
    documents: dict[tuple[Kind, str], Document] = field(default_factory=dict)
    values: dict[Location, Json] = field(default_factory=dict)  # of files and installations
    files_in: dict[Location, list[str]] = field(default_factory=dict)  # where a folder stands
    detours: dict[Location, str] = field(default_factory=dict)  # where links lead, of files that come or go
    sources: set[Location] = field(default_factory=set)  # targets that are the profile's own files
    local_work: dict[Location, list[str]] = field(default_factory=dict)  # in clones that would be moved or removed
    lost: set[Location] = field(default_factory=set)  # the content to restore is gone from the store
    restored: dict[str, contents.Manifest] = field(default_factory=dict)  # the folders that dropping brings back
    heirs: dict[Location, Location] = field(default_factory=dict)  # dropped files that are claimed by another path


def observe(live: Live, claims: list[Claim], ledger: Ledger, sources: set[str]) -> Observed:
    """`sources` are the real paths of the files and folders that the profile reads."""
    observed = Observed()
    wanted = {claim.location: claim.value for claim in claims}
    dropped = {location: entry for location, entry in ledger.entries.items() if location not in wanted}
    around_sources = _folders_around(sources)
    for location in wanted | dropped:
        kind, file, _ = location
        entry, value = ledger.entries.get(location), wanted.get(location, MISSING)
        if kind in FILE_KINDS:
            found = observed.values[location] = _file_value(live, location, value, entry)
            if found == value and entry and value is not MISSING:
                continue
            real = live.real_path(location)
            if real != os.path.join(live.real_agent_dir, file):
                observed.detours[location] = real
            if found is not MISSING and (real in around_sources or _is_in(real, sources)):
                observed.sources.add(location)
            if contents.kind_of(found) == "tree":
                below = live.library.manifest(found).items()
                observed.files_in[location] = [f"{file}/{name}" for name, node in below if node[0] != contents.FOLDER]
            if location in dropped and dropped[location].tenure is Tenure.REPLACED:
                prior = dropped[location].prior
                if contents.kind_of(prior) != "link" and not live.library.has(contents.detail_of(prior)):
                    observed.lost.add(location)
                elif contents.kind_of(prior) == "tree":
                    observed.restored[file] = live.library.manifest(prior)
        elif kind not in DOCUMENT_KINDS:
            candidates = [each for each in (value, entry.value if entry else MISSING) if each is not MISSING]
            if kind is Kind.PACKAGE and value is not MISSING:
                candidates += installations.listed_otherwise(live, location, value)
            found = observed.values[location] = installations.observe(live, location, candidates)
            if kind is Kind.PACKAGE and found not in (MISSING, value):
                observed.local_work[location] = installations.local_work(live, location, found, ledger)
        elif (kind, file) not in observed.documents:
            whole = dropped.get(Location(Kind.FILE, file)) or dropped.get(Location(Kind.NODE, file))
            observed.documents[kind, file] = _document(live, kind, file, whole)
        if kind is Kind.BLOCK and live.real_path(location) in sources:
            observed.sources.add(location)
    if going := {(each.kind, live.real_path(each)): each for each in dropped if each.kind in FILE_KINDS}:
        staying = (each for each, value in wanted.items() if each.kind in FILE_KINDS and value is not MISSING)
        observed.heirs = {old: each for each in staying if (old := going.get((each.kind, live.real_path(each))))}
    return observed


def _file_value(live: Live, location: Location, wanted: Json, entry: Entry | None) -> Json:
    """A run bit that neither the profile nor we set is part of the user's mode, and no difference."""
    found = live.file_value(location)
    if found == wanted or location.kind is Kind.NODE or contents.kind_of(found) != "program":
        return found
    is_ours = "program" in (contents.kind_of(wanted), contents.kind_of(entry.value if entry else None))
    return found if is_ours else contents.file_value(contents.detail_of(found))


def _document(live: Live, kind: Kind, file: str, whole: Entry | None) -> Document:
    """A file that we held whole, and now only share, starts from what dropping it leaves."""
    goes = whole and whole.tenure in (Tenure.CREATED, Tenure.REPLACED) and "permanent" not in whole.flags
    if whole and goes and live.node(file) == whole.value:
        form = format_for(kind, file, live.agent_dir)
        try:
            data = None if whole.prior is MISSING else live.library.read(contents.detail_of(whole.prior))
            return Document(form, data, form.read(data))
        except (contents.MovedError, DocumentError):
            pass
    return live.document(file, kind)


def _folders_around(paths: set[str]) -> set[str]:
    around: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in around:
            around.add(path)
    return around


def _is_in(path: str, roots: set[str]) -> bool:
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return bool(path)
