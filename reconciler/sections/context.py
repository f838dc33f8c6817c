"""What every section is given, and where it leaves its notices."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from reconciler.disk import Disk
from reconciler.documents.document import Document
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.machine.sources import Sources
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import FILE_KINDS, Location
from reconciler.engine.model.ownership import POLICY_CODE, Final, Only, Ownership, Subset
from reconciler.pi import facts, files
from reconciler.pi.locate import Pi
from reconciler.pi.release import Release
from reconciler.profile.layers import Fields, Profile, YamlValue
from reconciler.profile.lockfile import Locks
from reconciler.servers.listing import Listing
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, Origin, ReconcileError
from reconciler.system.wording import did_you_mean

# What came of asking each model server in this command, by its `lock_key` and whether the plan was for an apply.
Asked = dict[tuple[str, bool], Listing | Notice]


class Network(Enum):
    """When a plan may fetch its git sources."""

    REFRESH = auto()  # Ask the remote what each branch or tag is now.
    IF_MISSING = auto()  # Fetch only what the cache lacks.
    AS_APPLIED = auto()  # Keep each ref at the commit last applied, and fetch that commit if the cache lacks it.
    OFFLINE = auto()  # Prefer the commit last applied. What the cache lacks is an error.
    UNNEEDED = auto()  # Fetch nothing, and pass over what the cache lacks.

    @property
    def once_asked(self) -> "Network":
        """For a further plan in the same command, since once is enough."""
        return Network.IF_MISSING if self is Network.REFRESH else self


class Copied(NamedTuple):
    """What a file or folder on the machine is a copy of. This is where `keep` writes an edit of it."""

    address: Address
    item: YamlValue
    source: str  # Empty where the text is the item's `content`.
    takes_additions: bool = False  # A file that is added to the copy belongs in the source too.
    is_fragment: bool = False  # Only its text goes into the file, and not its run bit.


@dataclass
class Context:
    profile: Profile
    live: Live
    ledger: Ledger
    ownership: Ownership
    locks: Locks
    network: Network = Network.UNNEEDED
    applying: bool = False
    unattended: bool = False
    is_for_windows: bool = folders.ON_WINDOWS  # `--os` can say otherwise.
    is_trial: bool = False  # `verify` is applying in a throwaway home, perhaps with dummies for keys.
    asked: Asked = field(default_factory=dict)
    subset: Subset = field(default_factory=Subset)
    checkout: str | None = None  # where a profile from a repository lies, in the download cache

    # The pi that this plan is for. `pi_root` is set only where that very release is on disk.
    installed: Pi | None = None
    version: str = facts.NEWEST_KNOWN
    pi_root: str | None = None
    is_pinned: bool = False

    # The registry fills these in, since no section can import it.
    section_names: list[str] = field(default_factory=list)
    section_of_file: dict[str, str] = field(default_factory=dict)

    compiled: list[Claim] = field(default_factory=list)  # The claims of the sections that came before.
    errors: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    skipped: list[Notice] = field(default_factory=list)
    held: list[Address] = field(default_factory=list)  # Nothing here is dropped or swept, as with what is skipped.
    refused: list[Notice] = field(default_factory=list)  # What the policy forbids. These join `skipped` at the end.
    searched: dict[str, str] = field(default_factory=dict)  # The path that each item starts at, and its section.
    named_sources: set[str] = field(default_factory=set)  # What the profile reads. Links may not be resolved yet.
    targets: set[str] = field(default_factory=set)  # where the declared resources and files lie
    # Under a policy, the files that a `tree` holds beside its resources.
    shared_files: set[Address] = field(default_factory=set)
    copies: dict[str, list[Copied]] = field(default_factory=dict)  # By target. Several are joined into one text.
    commits: dict[str, str] = field(default_factory=dict)  # The commit of each git source, by its `git_key`.
    # The commit that each resource from git comes from.
    commit_behind: dict[Address, str] = field(default_factory=dict)

    def afresh(self, *, live: Live | None = None, ownership: Ownership | None = None) -> "Context":
        """For compiling some sections again, for the same pi, with no network and none of the results so far."""
        other = Context(self.profile, live or self.live, self.ledger, ownership or self.ownership, self.locks)
        other.version, other.section_of_file = self.version, self.section_of_file
        return other

    @property
    def root(self) -> str:
        """The folder that the profile describes."""
        return self.live.root

    @property
    def disk(self) -> Disk:
        """Where the profile's sources are read. The machine's own files are on `live.disk`."""
        return self.live.sources

    @property
    def project(self) -> str:
        """The project's folder. It is empty where the profile describes the agent directory."""
        return self.live.target.project

    @property
    def refreshes_secrets(self) -> bool:
        """Whether to read secrets afresh. Only a person's own apply does, since a service's variables may be old."""
        return self.applying and not self.unattended

    @property
    def settings(self) -> Document:
        return self.live.document(files.SETTINGS)

    @property
    def applied_commits(self) -> dict[str, str]:
        """The commit that each git source was at in the last apply."""
        return dict(self.ledger.last_apply.sources) if self.ledger.last_apply else {}

    @cached_property
    def release(self) -> Release:
        return Release(self.version, self.pi_root)

    def resolve(self, target: str) -> str:
        """A target is relative to the agent directory."""
        path = os.path.normpath(os.path.join(self.root, folders.expand_home(target)))
        return path[1:] if path.startswith("//") else path  # `normpath` keeps two slashes at the start.

    def is_coming(self, path: str) -> bool:
        """Whether the profile puts something at this path, inside it or around it."""
        return any(folders.overlap(path, target) for target in self.targets)

    def may_link_to(self, source: str) -> bool:
        """Without Developer Mode, Windows links only to folders. But a project's link is the same in every clone."""
        return not self.is_cached(source) and (
            not self.is_for_windows or bool(self.project) or self.disk.is_dir(source)
        )

    def is_cached(self, path: str) -> bool:
        """Whether a source lies in the download cache.

        No link or setting may point there, since old commits are deleted.
        """
        return any(folders.is_within(path, folder) for folder in self.cached_folders)

    @cached_property
    def cached_folders(self) -> list[str]:
        """The commits that the profile's own files come from: that of `--repo`, and those of its bases."""
        bases = (layer.base.folder for layer in self.profile.layers if layer.base)
        return list(dict.fromkeys(filter(None, [self.checkout, *bases])))

    @property
    def sources(self) -> set[str]:
        """The real paths of what the profile reads. A plan that is in sync never needs them."""
        return set(map(self.live.real_folder, self.named_sources))

    @cached_property
    def spared(self) -> Sources:
        """Says whether a path is one of the sources. Ask only once the profile is compiled."""
        return Sources(self.live, self.named_sources)

    @cached_property
    def created_paths(self) -> dict[Address, list[str]]:
        """The real paths of the files that we created, by the section and the name of what they belong to."""
        paths: dict[Address, list[str]] = {}
        for location, entry in self.ledger.entries.items():
            if entry.tenure is Tenure.CREATED and location.kind in FILE_KINDS:
                path = entry.linked_to or os.path.join(self.live.real_root, location.file)
                paths.setdefault(entry.address[:2], []).append(path)
        return paths

    def undone_if_dropped(self, location: Location) -> Entry | None:
        """The ledger's entry, if a drop would delete it or restore what it replaced. Otherwise the value stays."""
        entry = self.ledger.entries.get(location)
        if entry is None or self.ownership.mode_of(entry.address) is Mode.IGNORE:
            return None
        entry = entry.as_dropped(prunes=any(layer.prunes for layer in self.profile.layers))
        return entry if entry.is_removable else None

    def goes_unless_declared(self, address: Address, location: Location) -> bool:
        entry = self.undone_if_dropped(location)
        return (entry is not None and entry.prior is MISSING) or self.ownership.mode_of(address).sweeps

    def error(self, code: str, message: str, address: Address, at: YamlValue, hint: str = "") -> None:
        self.errors.append(Notice(code, message, address, at.origin, hint))

    @contextmanager
    def reporting(self, address: Address, origin: Origin | None) -> Iterator[None]:
        """Record a failure in the block as an error at this place of the profile, and go on with the rest."""
        try:
            yield
        except ReconcileError as error:
            self.errors += [notice._replace(address=address, origin=origin) for notice in error.notices]

    def warn(self, code: str, message: str, address: Address, at: YamlValue, hint: str = "") -> None:
        if self.wants(address, at):
            self.warnings.append(Notice(code, message, address, at.origin, hint))

    def skip(self, code: str, message: str, address: Address, at: YamlValue) -> None:
        if self.wants(address, at):
            self.skipped.append(Notice(code, message, address, at.origin))

    def refuse(self, clause: Final | Only, address: Address, origin: Origin | None, lead: str = "") -> None:
        """Record that a layer declares something against the policy, once for each address and file."""
        file = origin and origin.file
        if not any(each.address == address and (each.origin and each.origin.file) == file for each in self.refused):
            self.refused.append(Notice(POLICY_CODE, f"{lead}{clause}", address, origin))

    def refuse_reference(self, address: Address, written: YamlValue) -> None:
        hint = "references work in apiKey, headers, MCP env and files.merge, outside lists"
        self.error("misplaced-secret", "pi cannot take a secret reference here", address, written, hint)

    def check_names(self, address: Address, fields: Fields, known: Collection[str], kind: str = "field") -> None:
        """Warn of fields that look misspelt. Other unknown fields pass, since a later release of pi may know them."""
        for key, written in fields.items():
            if key not in known and (hint := did_you_mean(key, known)):
                message = "pi ignores this field" if kind == "field" else f"pi has no such {kind}"
                self.warn(f"unknown-{kind}", message, (*address, key), written, hint)

    def check_provider_name(self, name: str, address: Address, written: YamlValue) -> None:
        if renamed := facts.provider_renamed_to(name, self.version):
            message = f"pi {self.version} calls this built-in provider `{renamed}`, so this does not reach it"
            self.warn("renamed-provider", message, address, written, f"rename it to {renamed}")

    def wants(self, address: Address, at: YamlValue) -> bool:
        return self.ownership.wants(address, at.layer.rank)

    def wanted(self, address: Address) -> YamlValue | None:
        """What the profile says at a section's key, unless a mode takes it out."""
        field = self.profile.merged(address[0]).get(address[1])
        return field if field and self.wants(address, field) else None
