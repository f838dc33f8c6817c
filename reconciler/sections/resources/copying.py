"""Reading the files that are to be copied, and claiming their copies."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from reconciler import disk, folders
from reconciler.engine.machine.read_ahead import in_a_child
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.contents import Content
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.store.writing import TEMPORARY_SUFFIX
from reconciler.errors import failure
from reconciler.sections.context import Context
from reconciler.sections.resources.selection import Pick
from reconciler.sections.resources.sources import require_inside

_LITTER = frozenset({".git", "__pycache__", ".DS_Store", "Thumbs.db"})

SourceFile = tuple[tuple[str, ...], str, str]  # its names below the source, its path and its value


def is_litter(name: str) -> bool:
    """What tools leave in a folder. Beside an open file, Emacs keeps a `.#NAME` link and Vim a swap file."""
    if name.startswith("."):
        return name in _LITTER or name.startswith(".#") or name.endswith((TEMPORARY_SUFFIX, ".swp", ".swo"))
    return name in _LITTER


def read_source(context: Context, source: str, is_folder: bool, repository: str | None = None) -> list[SourceFile]:
    files: list[SourceFile] = []
    for names, path in files_below(source, repository) if is_folder else [((), source)]:
        found = disk.read_with_mode(path)
        if found is None:
            raise failure("no-match", f"{folders.contract_home(path)} is a link to nothing")
        files.append((names, path, contents.file_value(context.live.library.seen_at(path, found[0]), found[1])))
    return files


def copy_claims(context: Context, template: Claim, files: list[SourceFile], target: str) -> Iterator[Claim]:
    file, (address, _, _, *rest) = context.live.file_key(target), template
    for names, _, value in files:
        yield Claim._make((address + names, Location(Kind.FILE, "/".join((file, *names))), Content(value), *rest))


@contextmanager
def reading_sources(context: Context, picks: dict[str, Pick]) -> Iterator[Callable[[Pick], list[SourceFile]]]:
    """Give a function for a resource's files. Of very many folders, the later ones are read on a second core."""
    library = context.live.library
    copied = [name for name, chosen in picks.items() if chosen.found.is_folder and not chosen.option("link")]
    later = set(copied[len(copied) // 3 :])

    def read(chosen: Pick) -> list[SourceFile]:
        if not chosen.found.path:
            return [((), "", contents.file_value(library.keep(str(chosen.option("content")).encode())))]
        return read_source(context, chosen.found.path, chosen.found.is_folder, chosen.repository)

    def read_later_ones() -> dict[str, list[SourceFile]]:
        """A child process can hand back only built-in types."""
        return {name: [(names, path, str(value)) for names, path, value in read(picks[name])] for name in later}

    with in_a_child(len(later), read_later_ones) as result:

        @cache
        def read_ahead() -> dict[str, list[SourceFile]]:
            found = result()
            library.seen_in({Content(value).detail: path for files in found.values() for _, path, value in files})
            return found

        yield (
            lambda chosen: (read_ahead().get(chosen.found.name) if chosen.found.name in later else None) or read(chosen)
        )


def files_below(
    folder: str, repository: str | None, prefix: tuple[str, ...] = (), above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each file's names below `folder`, and its path. No link may leave `repository` or lead in a circle."""
    for entry in disk.listing(folder):
        if is_litter(entry.name):
            continue
        chain = above
        if entry.is_symlink():
            require_inside(entry.path, repository)
            chain = (*above, os.path.realpath(entry.path))
            if chain[-1] in above or folders.is_within(os.path.realpath(folder), chain[-1]):
                raise failure("link-cycle", f"{folders.contract_home(entry.path)} is a link to a folder around it")
        if entry.is_dir():
            yield from files_below(entry.path, repository, (*prefix, entry.name), chain)
        else:
            yield (*prefix, entry.name), entry.path
