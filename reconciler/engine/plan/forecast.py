"""The machine as it will be once the changes planned so far are made."""

from __future__ import annotations

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Json, Path
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claims import DOCUMENT_KINDS, FILE_KINDS, Kind, Location
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.observe.snapshot import Observed


class Forecast:
    """`declared` are the containers that stay though they are empty."""

    def __init__(self, observed: Observed, ledger: Ledger, declared: set[Location]) -> None:
        self.observed = observed
        self.drafts = {key: Draft(document, ledger.containers_in(*key)) for key, document in observed.documents.items()}
        self._declared: dict[tuple[Kind, str], set[Path]] = {key: set() for key in self.drafts}
        for kind, file, path in declared:
            self._declared.setdefault((kind, file), set()).add(path)
        self._removals: dict[str, Json] = {}
        self._reinstalled: set[str] = set()

    def draft(self, location: Location) -> Draft:
        return self.drafts[location.kind, location.file]

    def value(self, location: Location) -> Json:
        kind, file, path = location
        if kind in DOCUMENT_KINDS:
            return self.drafts[kind, file].get(path)
        if kind in FILE_KINDS and (
            self._removals or (Kind.BLOCK, file) in self.drafts or (Kind.VALUE, file) in self.drafts
        ):
            return self._file_value(location)
        return MISSING if kind is Kind.PATCHES and file in self._reinstalled else self.observed.values[location]

    def make(self, change: Change) -> None:
        kind, file, _ = change.location
        if kind in DOCUMENT_KINDS:
            change.make_in(self.drafts[kind, file], self._declared[kind, file])
        elif kind in FILE_KINDS and change.is_removal:
            self._removals[file] = change.after
        elif kind is Kind.PACKAGE and change.after != change.before:
            self._reinstalled.add(file)

    def is_source(self, location: Location) -> bool:
        return location in self.observed.sources and not self._link_that_goes(location.file)

    def detour(self, location: Location) -> str:
        """Where links will lead, without those that go in this run."""
        if link := self._link_that_goes(location.file):
            detour = self.observed.detours.get(Location(Kind.NODE, link), "")
            return detour and detour + location.file.removeprefix(link)
        return self.observed.detours.get(location, "")

    def _link_that_goes(self, file: str) -> str:
        while self._removals and file:
            if file in self._removals and Location(Kind.NODE, file) in self.observed.values:
                return file
            file = file.rpartition("/")[0]
        return ""

    def _file_value(self, location: Location) -> Json:
        """A file may take the place of a link, a folder or a document that goes in the same run."""
        file = location.file
        if file in self._removals:
            return self._removals[file]
        folder = file
        while folder := folder.rpartition("/")[0]:
            if folder in self._removals:
                value = self.observed.restored.get(folder, {}).get(file[len(folder) + 1 :], (MISSING, 0))[0]
                return value if contents.is_regular(value) else MISSING
        inside = self.observed.files_in.get(location)
        if inside is not None and all(self._removals.get(name, True) is MISSING for name in inside):
            return MISSING
        found = self.observed.values[location]
        for draft in (self.drafts[kind, file] for kind in DOCUMENT_KINDS if (kind, file) in self.drafts):
            if draft.document.data is not None and (data := draft.data()) != draft.document.data:
                if data is None:
                    return MISSING
                if contents.is_regular(found):
                    return f"{contents.kind_of(found)}:{contents.digest_of(data)}"
        return found
