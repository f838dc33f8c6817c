"""The machine as it will be once the changes planned so far are made."""

from reconciler.documents.document import Draft
from reconciler.documents.values import MISSING, Members, Path, lookup
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Change, Snapshot
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, DocumentKey, Kind, Location, installed_code


class Forecast:
    """`declared` are the containers that stay though they are empty."""

    def __init__(self, snapshot: Snapshot, ledger: Ledger, declared: set[Location]) -> None:
        self.snapshot = snapshot
        self.drafts = {key: Draft(document, ledger.containers_in(*key)) for key, document in snapshot.documents.items()}
        self._drafted_files = {file for _, file in self.drafts}
        self._declared: dict[DocumentKey, set[Path]] = {key: set() for key in self.drafts}
        for kind, file, path in declared:
            self._declared.setdefault((kind, file), set()).add(path)
        self._removals: dict[str, Value] = {}  # What each removal of a file leaves in its place.
        self._restored: list[str] = []  # The few removals that leave something, so that no search goes through all.
        self._reinstalled: set[str] = set()
        self._removed_code: tuple[str, ...] = ()

    def draft(self, location: Location) -> Draft:
        return self.drafts[location.kind, location.file]

    def value(self, location: Location) -> Value:
        kind, file, path = location
        if kind in DOCUMENT_KINDS:
            value: Value = self.drafts[kind, file].get(path)
            return value
        if kind in FILE_KINDS and (self._removals or file in self._drafted_files):
            return self._file_value(location)
        if kind is Kind.PATCHES and file in self._reinstalled:
            return MISSING
        return self.snapshot.values[location]

    def value_for(self, claim: Claim) -> Value:
        """The value to compare with a claim. A container only has to exist, and an order covers only declared items."""
        location = claim.location
        if claim.traits.container and self.draft(location).is_container(location.path):
            return claim.value
        if claim.traits.ordering and isinstance(claim.value, list):
            members = lookup(self.draft(location).keyed, location.path)
            return [key for key in members if key in claim.value] if isinstance(members, Members) else []
        return self.value(location)

    def value_in_the_way_of(self, location: Location) -> Value:
        """In a document, a value of another type that stands where this location needs a map or a list, or MISSING."""
        if location.kind in DOCUMENT_KINDS and (path := self.draft(location).obstacle(location.path)):
            return self.value(location._replace(path=path))
        return MISSING

    def make(self, change: Change) -> None:
        kind, file, _ = change.location
        if kind in DOCUMENT_KINDS:
            change.make_in(self.drafts[kind, file], self._declared[kind, file])
        elif kind in FILE_KINDS and change.is_removal:
            self._removals[file] = change.after
            if change.after is not MISSING:
                self._restored.append(file)
        elif change.removes_dependencies:
            self._removed_code += (installed_code(change.location).file + "/",)
        elif kind is Kind.PACKAGE and change.after != change.before:
            self._reinstalled.add(file)

    def is_source(self, location: Location) -> bool:
        return location in self.snapshot.sources and not self.link_that_goes(location.file)

    def restores_something_in(self, location: Location) -> bool:
        """Whether a drop brings back what we had replaced, at this location or inside it."""
        return any(f"{file}/".startswith(f"{location.file}/") for file in self._restored)

    def linked_to(self, location: Location) -> str:
        """Where links will lead this location, leaving aside those that go in this run. Empty if nowhere else."""
        if link := self.link_that_goes(location.file):
            folder = self.snapshot.linked_to.get(Location(Kind.NODE, link))
            return folder + location.file.removeprefix(link) if folder else ""
        return self.snapshot.linked_to.get(location, "")

    def link_that_goes(self, file: str) -> str:
        """The link at or above this file that a planned change removes. Empty if there is none."""
        while self._removals and file:
            if file in self._removals and Location(Kind.NODE, file) in self.snapshot.values:
                return file
            file = file.rpartition("/")[0]
        return ""

    def _is_deleted(self, file: str) -> bool:
        return self._removals.get(file) is MISSING or file.startswith(self._removed_code)

    def _file_value(self, location: Location) -> Value:
        """A file may take the place of a link, a folder or a document that goes in the same run."""
        file = folder = location.file
        if file in self._removals:
            return self._removals[file]
        while folder := folder.rpartition("/")[0]:
            if folder in self._removals:
                if not contents.is_tree(self._removals[folder]):
                    return MISSING
                value = self.snapshot.restored.get(folder, {}).get(file[len(folder) + 1 :], (MISSING, 0))[0]
                return value if contents.is_regular(value) else MISSING
        inside = self.snapshot.files_in.get(location)
        if inside and all(self._is_deleted(name) for name in inside):
            return MISSING  # The folder goes with its last file. One that was empty already has no such file.
        found = self.snapshot.values[location]
        for draft in (self.drafts[kind, file] for kind in DOCUMENT_KINDS if (kind, file) in self.drafts):
            if draft.document.data is not None and (data := draft.data()) != draft.document.data:
                if data is None:
                    return MISSING
                if contents.is_regular(found):
                    return contents.Content(f"{found.form}:{contents.digest_of(data)}")
        return found
