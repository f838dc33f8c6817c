"""A captured setup: a tree whose paths are addresses, the files that go beside it, and notes on what it lacks."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler import git
from reconciler.documents.values import MISSING, Json, as_map, lookup
from reconciler.system import folders
from reconciler.system.errors import Address, Notice
from reconciler.system.folders import contract_home, leading_to

PASSED_OVER = "pi passes over an entry that is repeated or malformed"


class Withheld(NamedTuple):
    """What stands in for a value that stays out. It is written as a comment, so the live value is left alone."""

    example: Json


class Merge(dict[str, Json]):
    """The values of a `files` entry that is merged into a JSON file."""


class CopiedFile(NamedTuple):
    data: bytes
    is_program: bool
    link: str = ""  # The text of a link that stays one. `data` is then that of the file which it leads to, if any.


class HowToRead(NamedTuple):
    """How a live file or folder is read."""

    essential: Sequence[str] = ()  # the live files without which pi would not load it
    is_among_code: bool = True  # It lies in a folder from which pi loads resources.
    link_bounds: str = ""  # Links that stay inside this folder stay links. By default it is the copied folder.


class SecretPlaces(NamedTuple):
    """Where in a section a secret reference may stand."""

    takes_reference: Callable[[Address], bool] = lambda _address: False
    # The fields that take one, where the section's things have an endpoint whose secret must move there.
    fields: str = ""


@dataclass
class Copy:
    """A live file or folder that the profile names, and that is saved beside it."""

    origin: str
    path: str  # from the profile's folder
    contents: dict[str, CopiedFile]  # by path from the profile's folder
    item: Json  # how the profile names it
    below: str = ""  # Of a resource or its shared files: its path from the folder that pi reads.
    essential: Sequence[str] = ()  # The live files without which pi would not load it.
    is_shared: bool = False  # It lies among the resources, and is none itself.
    is_in_place: bool = False  # `path` is where the live files link to, so what is there already is no obstacle.

    def live_path(self, path: str) -> str:
        """Where one of its contents lies on this machine."""
        return self.origin + path[len(self.path) :]

    @property
    def needs_tree(self) -> bool:
        return isinstance(self.item, dict) and "tree" in self.item


@dataclass
class Capture:
    """In `tree`, a list that merges by identity is `Members`, and a section that is a list is a map by name."""

    tree: dict[str, Json] = field(default_factory=dict)
    skipped: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    defaults: list[Address] = field(default_factory=list)  # Files in which an extension may keep its state.
    passed_over: dict[str, str] = field(default_factory=dict)  # What belongs to one machine, with its kind.
    imports: dict[str, Copy] = field(default_factory=dict)  # pi's files that stand for their part of `tree`.
    omitted: list[Address] = field(default_factory=list)  # These would otherwise be joined with a weaker layer's.
    is_project: bool = False

    def put(self, section: str, name: str, value: Json) -> None:
        self.tree.setdefault(section, {})[name] = value

    def skip(self, code: str, address: Address, message: str, hint: str = "") -> None:
        self.skipped.append(Notice(code, message, address, hint=hint))

    def warn(self, code: str, address: Address, message: str, hint: str = "") -> None:
        self.warnings.append(Notice(code, message, address, hint=hint))

    def has(self, address: Address) -> bool:
        return is_declared(lookup(self.tree, address))

    def remove(self, address: Address) -> None:
        """A map that this leaves empty goes too, since an empty map would be a claim of its own."""
        parent = lookup(self.tree, address[:-1])
        parent.pop(address[-1], None)
        if not parent and len(address) > 1:
            self.remove(address[:-1])

    @property
    def copies(self) -> list[Copy]:
        return [value for _, value in walk(self.tree) if isinstance(value, Copy)] + list(self.imports.values())

    @property
    def contents(self) -> dict[str, CopiedFile]:
        return {path: content for copy in self.copies for path, content in copy.contents.items()}

    def move_copies_into(self, folder: str) -> None:
        def moved(item: Json) -> Json:
            if isinstance(item, str):
                return f"{folder}/{item}"
            return {key: moved(value) if key in ("path", "source") else value for key, value in item.items()}

        for copy in self.copies:
            copy.path, copy.item = moved(copy.path), moved(copy.item)
            copy.contents = {moved(path): content for path, content in copy.contents.items()}

    def mend_links(self) -> None:
        """A link to something that is not captured becomes the file that it led to. One to a folder is left out."""
        while True:
            places = {place for path in self.contents for place in (*leading_to(path), path)}
            broken = [
                (address, copy, path)
                for address, copy in walk(self.tree)
                if isinstance(copy, Copy)
                for path, content in copy.contents.items()
                if content.link and link_destination(path, content) not in places
            ]
            if not broken:
                return
            for address, copy, path in broken:
                content = copy.contents.pop(path)
                if not os.path.isdir(copy.live_path(path)):
                    copy.contents[path] = content._replace(link="")
                    continue
                self.skip("not-captured", address, f"{contract_home(copy.live_path(path))} links to what is left out")
                if not copy.contents:
                    self.remove(address)

    @property
    def is_starter(self) -> bool:
        return not (self.skipped or self.tree.keys() - {"pi"})


def link_destination(path: str, content: CopiedFile) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(path), content.link))


def is_declared(value: Json) -> bool:
    """A map that holds nothing but withheld values is withheld too."""
    if isinstance(value, dict) and value:
        return any(map(is_declared, value.values()))
    return value is not MISSING and not isinstance(value, Withheld)


def walk(value: Json, address: Address = ()) -> Iterator[tuple[Address, Json]]:
    for key, inner in as_map(value).items():
        yield (*address, key), inner
        yield from walk(inner, (*address, key))


class Dotfiles(NamedTuple):
    """What the live files link to. A profile that is saved there uses them in place. All paths are real or empty."""

    folder: str = ""  # that the profile is saved in
    top: str = ""  # of the git work tree around that folder, or else the folder itself
    ignored: tuple[str, ...] = ()  # the files and folders in that work tree that git ignores
    apart: str = ""  # A project's `.pi` lies among its other files, and is no place for a source.

    @classmethod
    def around(cls, destination: str | None) -> "Dotfiles":
        if destination is None:
            return cls()
        folder, home = os.path.realpath(destination), os.path.realpath(folders.home())
        # The home folder holds everything, and so is nobody's dotfiles folder, even where it is a work tree.
        if folders.is_within(home, folder):
            return cls()
        top = git.top_of(folder)
        if top is None or folders.is_within(home, top):
            return cls(folder, folder)
        listed = git.ask(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
        ignored = tuple(os.path.normpath(f"{top}/{name}") for name in listed.split("\0") if name)
        # Where git ignores the profile too, it is not git that carries these files.
        return cls(folder, top, () if any(folders.is_within(folder, each) for each in ignored) else ignored)

    def hold(self, path: str) -> bool:
        real = os.path.realpath(path)
        is_apart = bool(self.apart) and folders.is_within(real, self.apart)
        return bool(self.top) and folders.is_within(real, self.top) and not is_apart

    def ignore(self, path: str) -> bool:
        """Whether a clone will lack this live file."""
        real = os.path.realpath(path)
        return any(folders.is_within(real, each) for each in self.ignored)

    def relative(self, path: str) -> str:
        """From the profile's folder, and so that a profile takes it for nothing but a path."""
        relative = os.path.relpath(path, self.folder)
        return f"./{relative}" if relative.startswith(("~", "!", "$")) else relative

    def place_of(self, copy: Copy) -> str | None:
        """Where the copy already lies. The links may be on its folder, or on each of its files."""
        if self.hold(copy.origin):
            return self.relative(os.path.realpath(copy.origin))
        places = set()
        for path in copy.contents:
            real, inner = os.path.realpath(copy.live_path(path)), path[len(copy.path) :]
            if self.hold(real):
                places.add(real.removesuffix(inner) if real.endswith(inner) else "")
        place = places.pop() if len(places) == 1 else ""
        # A link to one stray file of the dotfiles does not make the folder around that file this copy.
        are_all_linked = all(self.hold(copy.live_path(path)) for path in copy.contents)
        is_same_folder = os.path.basename(place) == os.path.basename(copy.origin) or are_all_linked
        return self.relative(place) if place and is_same_folder and self.hold(place) else None
