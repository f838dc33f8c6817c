"""Dotfiles that the live files link to. A profile that is saved among them uses them where they are."""

import os
from typing import NamedTuple

from reconciler import git
from reconciler.capture.tree import Copy
from reconciler.system import folders


class Dotfiles(NamedTuple):
    """All paths are real. Without them, nothing is used in place."""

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
