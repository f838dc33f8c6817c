"""The record that describes one section of a profile, in both directions, to every command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from reconciler.documents.values import MISSING, Json, KeyPath, as_map
from reconciler.system.errors import Address

if TYPE_CHECKING:
    from reconciler.capture.copies import MachineReader
    from reconciler.documents.document import Document
    from reconciler.engine.model.changes import Change
    from reconciler.engine.model.claims import Claim, LiveItem, StandsAlone
    from reconciler.pi.precedence import Item
    from reconciler.pi.setup import Setup
    from reconciler.sections.context import Context
    from reconciler.sections.descriptions import Thing
    from reconciler.sections.evidence import Answer, Evidence
    from reconciler.sections.findings import Finding


class Section(NamedTuple):
    name: str
    claims: Callable[[Context], Iterable[Claim]]
    # This reads the machine's own setup into a profile. It has no default, so that no section is left out of `init` by
    # oversight.
    capture: Callable[[MachineReader], None] | None
    # This lists what is on the machine, for `exact` and `absent`.
    live_items: Callable[[Context], Iterable[LiveItem]] = lambda _context: ()
    file: str | None = None  # The JSON file in the agent directory that the section owns.

    why_not_in_project: str = ""  # With a reason here, a project's profile skips the whole section.

    # Planning and applying.
    compiles_last: bool = False  # Set this if the section refers to files that other sections place.
    needs_restart: bool = False  # Otherwise `/reload` is enough for a running pi.
    # If these changes can stop pi, the health check starts pi after them.
    can_stop_pi: Callable[[Context, list[Change]], bool] | None = None
    # This says whether pi can use what the user added to a unit in `file`, once our part of the unit is gone.
    stands_alone: StandsAlone = lambda _location, _remainder: False

    # Plans and `verify` speak of things, such as a model or a skill, and not of each value or file in them.
    # This gives the address of the thing that a claim is part of.
    thing_of: Callable[[Address], Address | None] = lambda address: address[:2]
    # This describes a thing that comes or goes whole. Without it, a plan gives each value a line.
    describe: Callable[[Thing], str | None] | None = None
    bookkeeping: Mapping[str, str] = MappingProxyType({})  # The parts of a thing that only serve it, with their nouns.

    # Capturing.
    copies_files: bool = False  # Such sections are captured first, so that a secret in a file is known in every value.
    is_list: bool = False  # A profile writes the section as a list, though a capture holds its items by name.
    # This gives one item of such a list as a profile writes it.
    spell_item: Callable[[str, Json], Json] = lambda _name, value: value
    glob: str = ""  # In a captured profile, this glob names all of the section's copies.
    comment: str = ""  # This stands above the section in a captured profile.

    # Keeping an edit. These lead from an address back to what the profile says.
    keys_of: Callable[[Address], Address] = lambda address: address  # The keys under which a profile nests a value.
    item_key: str = "id"  # The field of a list's item that a bare string stands for.
    # The name in an address of a list's item, given the folder of the file that lists it.
    name_of_item: Callable[[Context, str, Json], Json] = lambda _context, _folder, item: as_map(item).get("id", item)
    implied: Callable[[Address], Json] = lambda _address: MISSING  # The value that pi saves by leaving the key out.
    # What a key of the profile that an apply translates must say to give a value, or MISSING.
    translated_back: Callable[[str, Json], Json] = lambda _key, _value: MISSING
    is_whole: Callable[[str], bool] = lambda _folder: True  # Whether a copied folder has the files that make it one.

    # `verify` asks about each thing. Where pi does not start, it asks only the sections that can stop pi.
    confirm: Callable[[Evidence, Address, list[Claim]], Answer] | None = None
    # Whether the text at these keys of the section is a path to read, whose `~` is the real home even under `verify`.
    names_source: Callable[[KeyPath], bool] = lambda _keys: False

    # `inventory` and `doctor`.
    noun: str = ""  # `init` also counts what it captured by this word.
    inventory: Callable[[Setup], Iterable[Item]] = lambda _setup: ()
    # This checks `file`, once that is known to parse.
    diagnose: Callable[[Setup, Document], Iterable[Finding]] = lambda _setup, _document: ()


def always(_context: Context, _changes: list[Change]) -> bool:
    return True
