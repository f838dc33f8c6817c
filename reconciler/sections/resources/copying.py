"""Reading the files that are to be copied, claiming their copies, and the places where no copy may go."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from reconciler import git
from reconciler.capture.trees import GitIgnores, inner_destination, is_litter
from reconciler.disk import Disk, trail
from reconciler.engine.machine.read_ahead import in_a_child
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.contents import Content
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.engine.store import project_ledger
from reconciler.pi import discovery, files
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.sections.context import Context
from reconciler.sections.resources.sources import Pick, require_inside
from reconciler.system import folders
from reconciler.system.errors import failure

# The names on its path below the source, its full path, and its content value.
SourceFile = tuple[tuple[str, ...], str, str]
_BATCH = 50  # folders
_FILES_IN_A_FOLDER = 4  # as a guess, before any is listed


class Bounds(NamedTuple):
    """How far a copy reaches."""

    folder: str  # A link that stays inside this folder is copied as a link, and any other as what it leads to.
    repository: str | None = None  # No link may leave it.
    excluded: frozenset[str] = frozenset()

    def keeps_link(self, disk: Disk, link: str) -> bool:
        destination = None if folders.ON_WINDOWS else inner_destination(disk, link, self.folder)
        return destination is not None and not any(folders.is_within(destination, each) for each in self.excluded)


def read_source(
    context: Context,
    source: str,
    is_folder: bool,
    bounds: Bounds | None = None,
    skill_file: tuple[bytes, int] | None = None,
) -> list[SourceFile]:
    """`skill_file` is the content and mode of the folder's SKILL.md, if the caller has read it already."""
    files: list[SourceFile] = []
    listed = files_below(context.disk, source, bounds or Bounds(source)) if is_folder else [((), source, "")]
    for names, path, link in listed:
        if link:
            files.append((names, path, contents.link_value(link)))
            continue
        if skill_file and names == (SKILL_FILE,):
            files.append((names, path, _value_of(context, path, *skill_file)))
            continue
        found = context.live.library.look_at(context.disk, path)
        if found is None:
            raise failure("no-match", f"{folders.contract_home(path)} is a link to nothing")
        digest, mode, data = found
        git.require_content(path, data)
        files.append((names, path, contents.file_value(digest, mode)))
    return files


def _value_of(context: Context, path: str, data: bytes, mode: int) -> Content:
    git.require_content(path, data)
    return contents.file_value(context.live.library.seen_at(path, data), mode)


def copy_claims(context: Context, template: Claim, files: list[SourceFile], target: str) -> Iterator[Claim]:
    file, (address, _, _, *rest) = context.live.file_key(target), template
    for names, path, value in _without_new_output(context, files, file):
        claim = Claim._make((address + names, Location(Kind.FILE, "/".join((file, *names))), Content(value), *rest))
        yield as_link(context, claim, path) if value.startswith("link:") else claim


def _without_new_output(context: Context, files: list[SourceFile], target: str) -> list[SourceFile]:
    """What the source's own .gitignore names is in no other clone. It is left out, unless it is installed already."""
    first = next((each for each in files if each[1].endswith("/.gitignore") and each[0]), None)
    source = first[1].removesuffix("/" + "/".join(first[0])) if first else ""
    if not source or context.is_cached(source):
        return files
    ignores, applied = GitIgnores(context.disk, source), context.ledger.entries
    ignored = {
        path
        for names, path, _ in files
        if not any(Location(kind, "/".join((target, *names))) in applied for kind in FILE_KINDS) and ignores.match(path)
    }
    if not ignored:
        return files
    for folder in folders.upwards(source):
        trail.note(f"{folder}/.git/index")  # `git add -f` would change the plan.
    tracked = {f"{source}/{name}" for name in (git.ask(source, "ls-files", "-z") or "").split("\0")}
    # pi needs its main file, and a built extension needs the files beside that.
    entries = [f"{source}/{SKILL_FILE}", *discovery.extension_entries(context.disk, source)]
    built = tuple(f"{folder}/" for each in entries if each in ignored and (folder := os.path.dirname(each)) != source)
    left_out = {path for path in ignored.difference(tracked, entries) if not path.startswith(built)}
    return [each for each in files if each[1] not in left_out]


def as_link(context: Context, claim: Claim, source: str) -> Claim:
    """The claim of a link. It may take the place of a plain copy of `source`, since nothing is lost by that."""
    target = context.live.path(claim.location.file)
    is_copy = _is_copy_of(context, target, source)
    location = claim.location._replace(kind=Kind.NODE)
    return claim._replace(location=location, conditions=claim.conditions._replace(takes_over=is_copy))


def _is_copy_of(context: Context, path: str, source: str) -> bool:
    """Whether `source` has all that lies at `path`, apart from litter and installed dependencies."""
    machine, sources = context.live.disk, context.disk
    if text := machine.link_text(path):
        return text == sources.link_text(source)
    if machine.is_dir(path):
        # A repository is never copied, but it may hold the only copy of someone's commits.
        names = {entry.name for entry in machine.listing(path) if entry.name == ".git" or not is_litter(entry.name)}
        return all(_is_copy_of(context, f"{path}/{name}", f"{source}/{name}") for name in names - {"node_modules"})
    return machine.is_file(path) and sources.is_file(source) and machine.read(path) == sources.read(source)


def read_pick(context: Context, chosen: Pick) -> list[SourceFile]:
    path = chosen.found.path
    if not path:
        return [((), "", contents.file_value(context.live.library.keep(str(chosen.option("content")).encode())))]
    if chosen.found.as_read and not chosen.found.is_folder:
        return [((), path, _value_of(context, path, *chosen.found.as_read))]
    bounds = Bounds(chosen.tree or path, chosen.repository, chosen.excluded)
    if chosen.is_shared and context.disk.is_link(path) and bounds.keeps_link(context.disk, path):
        return [((), path, contents.link_value(context.disk.link_text(path)))]
    return read_source(context, path, chosen.found.is_folder, bounds, chosen.found.as_read)


@contextmanager
def reading_sources(context: Context, picks: dict[str, Pick]) -> Iterator[Callable[[Pick], list[SourceFile]]]:
    """Give a function for a resource's files. Of very many folders, all but the first quarter are read by a child."""
    keys = [key for key, chosen in picks.items() if chosen.found.is_folder and not chosen.option("link")]
    first = len(keys) // 4
    left_to_child = set(keys[first:])
    found: dict[str, list[SourceFile]] = {}

    def read() -> Iterator[dict[str, list[SourceFile]]]:
        for start in range(first, len(keys), _BATCH):
            batch = {key: read_pick(context, picks[key]) for key in keys[start : start + _BATCH]}
            yield {key: [(names, path, str(value)) for names, path, value in batch[key]] for key in batch}

    def files_of(chosen: Pick) -> list[SourceFile]:
        while chosen.key in left_to_child and chosen.key not in found and (batch := next(batches, None)):
            found.update(batch)
        return found.get(chosen.key) or read_pick(context, chosen)

    # A child sends only digests, which does not help where the content is needed too.
    with in_a_child(0 if context.live.library.needs_all else len(keys) * _FILES_IN_A_FOLDER, read()) as batches:
        yield files_of
    if found:
        context.live.library.seen_in(
            lambda: {Content(value).detail: path for files in found.values() for _, path, value in files}
        )


def files_below(
    disk: Disk, folder: str, bounds: Bounds, prefix: tuple[str, ...] = (), above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Each file's names below `folder`, its path, and its text if it is a link that is kept."""
    for entry in disk.listing(folder):
        if is_litter(entry.name) or entry.name == ".venv" or (bounds.excluded and entry.path in bounds.excluded):
            continue
        chain = above
        if entry.is_symlink():
            require_inside(disk, entry.path, bounds.repository)
            chain = (*above, disk.real_path(entry.path))
            if chain[-1] in above or folders.is_within(disk.real_path(folder), chain[-1]):
                raise failure("link-cycle", f"{folders.contract_home(entry.path)} is a link to a folder around it")
            if bounds.keeps_link(disk, entry.path):
                yield (*prefix, entry.name), entry.path, disk.link_text(entry.path)
                continue
        if entry.is_dir():
            yield from files_below(disk, entry.path, bounds, (*prefix, entry.name), chain)
        else:
            yield (*prefix, entry.name), entry.path, ""


def why_reserved(context: Context, path: str, kind: Kind) -> str | None:
    live = context.live
    real = live.place(live.real_path(Location(kind, path)))

    def place_of(folder: str) -> str:
        return live.place(live.real_folder(folder))

    for name in (*files.CREDENTIAL_FILES, *context.section_of_file):
        if folders.is_within(live.file_key(path), name) or real == place_of(live.path(name)):
            if section := context.section_of_file.get(name):
                return f"{name} has a section of its own: `{section}`"
            return f"{name} holds pi's logins, and is never written"
    if context.project and real == place_of(live.path(project_ledger.NAME)):
        return "this is reconcile's record of what it manages"
    state = place_of(folders.state_dir())
    vital = (live.root, place_of(live.root), folders.home(), place_of(folders.home()), state)
    if any(folders.is_within(each, place) for each in vital for place in (path, real)):
        return "this folder holds the agent directory, the home folder or the state folder"
    return "this is inside reconcile's state folder" if folders.is_within(real, state) else None


def require_unreserved(context: Context, path: str, kind: Kind) -> None:
    if reason := why_reserved(context, path, kind):
        raise failure("reserved-file", reason)


def require_apart(context: Context, source: str, target: str) -> None:
    """A copy of a folder into itself would grow with every run, and so would a copy of our own state."""
    live = context.live
    source, around_copy = live.real_folder(source), target.rpartition("/")[0] or "/"
    for inner, what in ((around_copy, "the copy itself"), (live.state_dir, "reconcile's state folder")):
        if folders.is_within(live.real_folder(inner), source):
            message = f"{folders.contract_home(source)} holds {what}, so a copy of it could never be in sync"
            raise failure("copy-into-itself", message, hint="name the files or folders in it that you want")
