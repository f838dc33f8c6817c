"""Looking at each location that is claimed or in the ledger."""

from functools import cache, cached_property
from itertools import chain

from reconciler.documents.document import Document
from reconciler.documents.parsing import DocumentError
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Snapshot
from reconciler.engine.model.claim_values import PackageState, Value
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.contents import Content, Node
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import DOCUMENT_KINDS, FILE_KINDS, INSTALLATION_KINDS, Kind, Location
from reconciler.engine.model.step import MovedError
from reconciler.system import folders


def observe(live: Live, claims: list[Claim], ledger: Ledger, sources: Sources, *, prunes: bool = False) -> Snapshot:
    wanted = {claim.location: claim.value for claim in claims}
    dropped = {
        at: entry.as_dropped(prunes=prunes)
        for at, entry in ledger.entries.items()
        if at not in wanted and not entry.is_remnant
    }
    pruned = {claim.location for claim in claims if claim.traits.pruned}
    observer = _Observer(live, ledger, dropped, sources)
    for location, value in chain(wanted.items(), dict.fromkeys(dropped, MISSING).items()):
        if location.kind in FILE_KINDS:
            observer.look_at_file(location, value, location in pruned)
        elif location.kind in DOCUMENT_KINDS:
            observer.look_at_document(location)
        else:
            observer.look_at_installation(location, value)
    observer.find_successors(wanted)
    return observer.snapshot


class _Observer:
    def __init__(self, live: Live, ledger: Ledger, dropped: dict[Location, Entry], sources: Sources) -> None:
        self.live, self.ledger, self.dropped, self.sources = live, ledger, dropped, sources
        # Dropping a thing also takes its source out of the profile, so a drop must spare the sources of the last apply.
        former = ledger.last_apply and ledger.last_apply.reads
        self.sources_for_drops = Sources(live, sources.named.union(former or ()), with_links_inside=True)
        self.snapshot = Snapshot()

    @cached_property
    def folders_with_sources(self) -> tuple[str, ...]:
        """The folders of the root in which the profile reads something, as the starts of their files' locations."""
        root = self.live.real_root + "/"
        parents = {path.rpartition("/")[0] or "/" for path in self.sources.named}
        real_parents = (self.live.real_folder(parent) + "/" for parent in parents)
        return tuple({real.removeprefix(root) for real in real_parents if real.startswith(root)})

    @cached_property
    def half_installed(self) -> set[str]:
        from reconciler.engine.installers.attempt import unfinished

        return unfinished(self.live) if self.live.is_real else set()

    def note_if_source(self, location: Location, real_path: str) -> None:
        if (self.sources_for_drops if location in self.dropped else self.sources).touch(real_path):
            self.snapshot.sources.add(location)

    def look_at_file(self, location: Location, wanted: Value, is_pruned: bool) -> None:
        snapshot, found = self.snapshot, self.live.file_value(location)
        if found != wanted and location.kind is Kind.FILE and not self.is_run_bit_ours(location, wanted):
            found = contents.without_run_bit(found)
        if folders.ON_WINDOWS and found != wanted:
            found = self.but_for_line_ends(found, wanted, self.ledger.value_of(location))
        snapshot.values[location] = found
        entry = self.ledger.entries.get(location)
        if found == wanted and wanted is not MISSING and entry and entry.traits.pruned == is_pruned:
            may_be_a_source = entry.linked_to or location.file.startswith(self.folders_with_sources)
            if not (may_be_a_source and entry.tenure is Tenure.CREATED):
                return  # Nothing will be done to it, so the rest is not needed. This is the usual case.
        if linked_to := self.live.linked_to(location):
            snapshot.linked_to[location] = linked_to
        if found is not MISSING:
            self.note_if_source(location, linked_to or self.live.unlinked_path(location.file))
        if contents.is_tree(found):
            below = self.live.library.read_tree(found).items()
            names = [name for name, (content, _) in below if content != contents.FOLDER]
            snapshot.files_in[location] = [f"{location.file}/{name}" for name in names]
        if location in self.dropped and self.dropped[location].tenure is Tenure.REPLACED:
            self.look_at_what_returns(location, self.dropped[location].prior)

    def but_for_line_ends(self, found: Node, *known: Value) -> Node:
        """The known content that differs from `found` only in line ends, which git and editors change on Windows."""
        if not contents.is_regular(found) or (data := self.live.library.read_if_small(found.detail)) is None:
            return found
        digests = {contents.digest_of(change(data)) for change in (contents.with_lf, contents.with_crlf)}
        return next((each for each in known if contents.is_regular(each) and each.detail in digests), found)

    def is_run_bit_ours(self, location: Location, wanted: Value) -> bool:
        """A run bit that neither the profile nor we have set is the user's own choice of mode, and no difference."""
        return contents.is_program(wanted) or contents.is_program(self.ledger.value_of(location))

    def look_at_what_returns(self, location: Location, prior: Value) -> None:
        if not isinstance(prior, Content) or contents.is_link(prior):
            return
        if not self.live.library.has(prior.detail):
            self.snapshot.lost.add(location)
        elif contents.is_tree(prior):
            self.snapshot.restored[location.file] = self.live.library.read_tree(prior)

    def look_at_document(self, location: Location) -> None:
        kind, file, _ = location
        if (kind, file) not in self.snapshot.documents:
            self.snapshot.documents[kind, file] = self.left_by_drop(kind, file) or self.live.document(file, kind)
        if kind is Kind.BLOCK or location in self.dropped:
            self.note_if_source(location, self.live.real_path(location))

    def left_by_drop(self, kind: Kind, file: str) -> Document | None:
        """Where we owned a whole file and now claim only part of it, that part goes into what the drop restores."""
        whole = self.dropped.get(Location(Kind.FILE, file)) or self.dropped.get(Location(Kind.NODE, file))
        if whole is None or not whole.is_removable:
            return None
        found = self.live.node(file)
        if whole.value not in (found, contents.without_run_bit(found)):  # A run bit of the user's is no edit.
            return None
        form = self.live.format_of(kind, file)
        try:
            data = None
            if isinstance(whole.prior, Content) and not contents.is_link(whole.prior):
                data = self.live.library.read(whole.prior.detail)
            return Document(form, data, form.read(data))
        except (MovedError, DocumentError):
            return None

    def look_at_installation(self, location: Location, wanted: Value) -> None:
        from reconciler.engine.installers import INSTALLERS
        from reconciler.engine.installers.base import folder_of

        installer, live = INSTALLERS[location.kind], self.live
        applied = self.ledger.value_of(location)
        found = live.installed(location, lambda: installer.observe_for_plan(live, location, wanted, applied))
        if self.half_installed and folder_of(live, location) in self.half_installed:
            found = MISSING
        self.snapshot.values[location] = found
        if isinstance(found, PackageState):
            found = found._replace(is_complete=True)  # Mending a package leaves the user's work in it alone.
        if live.is_real and found not in (MISSING, wanted):
            self.snapshot.local_work[location] = installer.local_work(live, location, self.ledger)

    def find_successors(self, wanted: dict[Location, Value]) -> None:
        """Find each dropped location that a claim now reaches by another name, as through a link."""
        live = self.live

        @cache
        def real_file(kind: Kind, file: str) -> str:
            return live.real_path(Location(kind, file))

        def identity(location: Location) -> Location:
            return location._replace(file=live.place(real_file(location.kind, location.file)))

        dropped_by_place = {identity(each): each for each in self.dropped if each.kind not in INSTALLATION_KINDS}
        if not dropped_by_place:
            return
        for location, value in wanted.items():
            is_on_disk = location.kind not in INSTALLATION_KINDS and value is not MISSING
            if is_on_disk and (old := dropped_by_place.get(identity(location))):
                self.snapshot.successors[old] = location
                if real_file(old.kind, old.file) != real_file(location.kind, location.file):
                    self.snapshot.respelt.add(old)
