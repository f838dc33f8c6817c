"""The records that describe one section of a profile to every command: compiling, spelling and inspecting it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from reconciler.capture.tree import Capture, Copy, Dotfiles, Merge
from reconciler.documents.values import MISSING, Json, KeyPath, as_map
from reconciler.pi.files import SETTINGS
from reconciler.pi.release import Release
from reconciler.system import folders
from reconciler.system.errors import Address

if TYPE_CHECKING:
    from reconciler.capture.copies import FileReader
    from reconciler.capture.json_values import ValueReader
    from reconciler.documents.document import Document
    from reconciler.documents.yaml_edits import Edit
    from reconciler.engine.machine.live import Live
    from reconciler.engine.model.changes import Change
    from reconciler.engine.model.claims import Claim, LiveItem, StandsAlone
    from reconciler.pi.locate import Pi
    from reconciler.pi.precedence import Item
    from reconciler.pi.setup import Setup
    from reconciler.profile.layers import Layer, YamlValue
    from reconciler.sections.context import Context
    from reconciler.sections.descriptions import Thing
    from reconciler.sections.evidence import Answer, Evidence, Finding
    from reconciler.sections.upstream import Tracked


VersionOf = Callable[["YamlValue"], str | None]  # What a floating source is pinned at, or else installed at.


@dataclass
class MachineReader:
    """What a section is given to capture with."""

    capture: Capture
    live: Live
    keyed_documents: dict[str, Json]  # of each section's JSON file; empty where it is broken
    values: ValueReader
    files: FileReader
    pi: Pi | None
    targets: Sequence[str]  # further files and folders that were asked for, as the `files` section names them
    dotfiles: Dotfiles

    @property
    def release(self) -> Release:
        return Release.of(self.pi)

    @property
    def packages(self) -> dict[str, Json]:
        return as_map(self.keyed_documents[SETTINGS].get("packages"))

    @cached_property
    def brought(self) -> list[str]:
        """The live files that are captured. Ask only once that is settled."""
        copied = [copy.live_path(path) for copy in self.capture.copies for path in copy.contents]
        merged = (name for name, entry in as_map(self.capture.tree.get("files")).items() if isinstance(entry, Merge))
        return copied + [folders.absolute(name, self.live.root) for name in merged]

    def brings(self, path: str) -> bool:
        """Whether this file is captured, or one in this folder."""
        return any(folders.is_within(each, path) for each in self.brought)


class Spelling(NamedTuple):
    """From a machine or an address back to what a profile says: for `init`, `keep`, `add`, `remove` and `update`."""

    # This reads the machine's own setup into a profile. It has no default, so that no section is left out by oversight.
    capture: Callable[[MachineReader], None] | None
    copies_files: bool = False  # Such sections are captured first, so that a secret in a file is known in every value.
    # What `sync` names as new, where that is not just the section's `live_items`.
    offers: Callable[[Context], Iterable[LiveItem]] | None = None

    # What comes from elsewhere.
    # The address and the value that `add SOURCE --as NOUN` declares, for a section that holds no resources.
    added: Callable[[str], tuple[Address, Json]] | None = None
    # What has releases, for `outdated` and `update`.
    tracked: Callable[[Context, VersionOf], Iterable[Tracked]] = lambda _context, _version_of: ()

    # Where a value is written.
    keys_of: Callable[[Address], Address] = lambda address: address  # The keys under which a profile nests it.
    is_list: Callable[[Address], bool] = lambda _address: False  # A profile lists what a capture holds here by name.
    spell_item: Callable[[str, Json], Json] = lambda _name, value: value  # One item of such a list.
    item_key: str = "id"  # The field of an item that a bare string stands for.
    # The name of an item in an address, given the folder of the file that lists it.
    name_of_item: Callable[[Context, str, Json], Json] = lambda _context, _folder, item: as_map(item).get("id", item)
    implied: Callable[[Address], Json] = lambda _address: MISSING  # The value that pi saves by leaving the key out.
    # What a key of the profile that an apply translates must say to give a value, or MISSING.
    translated_back: Callable[[str, Json], Json] = lambda _key, _value: MISSING

    # What belongs together.
    indivisible: int = 0  # The first so many names of an address are a thing that is captured whole or not at all.
    # The thing of this machine that a value refers to, and is of no use without.
    needs: Callable[[Context, Address, Json], Address | None] = lambda _context, _address, _value: None
    goes_with: str = ""  # A thing is removed with its namesake in that section.

    # Copies beside the profile.
    has_globs: bool = False  # The section's items are paths that may each match several things.
    is_whole: Callable[[str], bool] = lambda _folder: True  # Whether a copied folder has the files that make it one.
    # The address and the value that declare a copy at this path. It raises where none can.
    declaration: Callable[[Context, Address, Copy, str], tuple[Address, Json]] = lambda _, at, _copy, path: (at, path)
    # If one line may bring several things: the edit that takes this one out of the strongest layer that has it.
    removal: Callable[[Context, Address], tuple[Layer, Edit] | None] | None = None

    # A captured profile.
    # Once all is captured and proved, this names what the section points to and the next machine will lack.
    name_gaps: Callable[[MachineReader], None] = lambda _reader: None
    # The section's value in a profile that is saved in this folder, given how it is spelt thing by thing.
    shortened: Callable[[Capture, Json, str], Json] = lambda _capture, spelt, _folder: spelt
    comment: str = ""  # This stands above the section.
    comment_in_project: str = ""
    switched_daily: tuple[str, ...] = ()  # These keys get the mode `default`.
    summary: Callable[[dict[str, Json]], str] | None = None  # Without it, `init` counts the things by their noun.


class Inspecting(NamedTuple):
    """For plans, `verify`, `inventory` and `doctor`. They speak of things, such as a model, and not of each value."""

    noun: str = ""
    thing_of: Callable[[Address], Address | None] = lambda address: address[:2]  # The thing that a claim is part of.
    # This describes a thing that comes or goes whole. Without it, a plan gives each value a line.
    describe: Callable[[Thing], str | None] | None = None
    bookkeeping: Mapping[str, str] = MappingProxyType({})  # The parts of a thing that only serve it, with their nouns.
    # `verify` asks about each thing. Where pi does not start, it asks only the sections that can stop pi.
    confirm: Callable[[Evidence, Address, list[Claim]], Answer] | None = None
    inventory: Callable[[Setup], Iterable[Item]] = lambda _setup: ()
    # This checks the section's `file`, once that is known to parse.
    diagnose: Callable[[Setup, Document], Iterable[Finding]] = lambda _setup, _document: ()


class Section(NamedTuple):
    """Its own fields are for compiling and applying it."""

    name: str
    claims: Callable[[Context], Iterable[Claim]]
    spelling: Spelling
    inspecting: Inspecting = Inspecting()
    shape: dict[str, Json] | None = None  # The JSON Schema of its value, unless profile/schema.py has it.
    # This lists what is on the machine, for `exact`, `absent` and `sync`.
    live_items: Callable[[Context], Iterable[LiveItem]] = lambda _context: ()
    file: str | None = None  # The JSON file in the agent directory that the section owns.
    why_not_in_project: str = ""  # With a reason here, a project's profile skips the whole section.
    compiles_last: bool = False  # Set this if the section refers to files that other sections place.
    needs_restart: bool = False  # Otherwise `/reload` is enough for a running pi.
    # If these changes can stop pi, the health check starts pi after them.
    can_stop_pi: Callable[[Context, list[Change]], bool] | None = None
    # This says whether pi can use what the user added to a unit in `file`, once our part of the unit is gone.
    stands_alone: StandsAlone = lambda _location, _remainder: False
    # Whether the text at these keys of the section is a path to read, whose `~` is the real home even under `verify`.
    # If an item's `git` is, then `lock`, `outdated` and `update` cover that repository.
    names_source: Callable[[KeyPath], bool] = lambda _keys: False


def always(_context: Context, _changes: list[Change]) -> bool:
    return True


def at_the_top(address: Address) -> bool:
    return len(address) == 1
