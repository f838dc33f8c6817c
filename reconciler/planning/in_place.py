"""For `--against`: changes to what pi loads straight from the work tree.

An apply copies none of a local package, a linked resource or a path in the settings, so no plan has a change for
them. Yet a commit to one changes what runs on every machine.
"""

import os
from collections.abc import Iterator

from reconciler import git
from reconciler.documents.values import MISSING
from reconciler.engine.machine.library import Library
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Cause, Change, action_between
from reconciler.engine.model.claims import Claim
from reconciler.engine.model.contents import Node
from reconciler.engine.model.location import Kind, Location
from reconciler.pi.resource_kinds import EXTENSIONS, LOADED_BY_PI
from reconciler.pi.sources import parse_source
from reconciler.planning.planned import Planned
from reconciler.system import folders

_ARRAYS = {kind.folder for kind in (EXTENSIONS, *LOADED_BY_PI)}


def changes_in_place(old: Planned | None, new: Planned, work_tree: str, scratch: str) -> Iterator[Change]:
    """The earlier commit lies at `work_tree`'s place below `scratch`. All of what was not loaded then is new."""
    earlier = folders.below(scratch, work_tree)
    library = new.context.live.library
    loaded_before = {place for _, place in _places(old)} if old else set()
    for claim, place in _places(new):
        if not (folders.is_within(os.path.realpath(place), work_tree) and new.request.subset.covers(claim.address)):
            continue
        # The path as it is named in the work tree, where a commit may also have moved a link on the way.
        named = place if folders.is_within(place, work_tree) else os.path.realpath(place)
        before = dict(_files(folders.below(scratch, named), earlier)) if place in loaded_before else {}
        after = dict(_files(named, work_tree))
        ignored = _ignored(work_tree, [path for name, path in after.items() if name not in before])
        for name in sorted(before.keys() | {name for name, path in after.items() if path not in ignored}):
            was = _content(library, before.get(name), earlier)
            now = _content(library, after.get(name), work_tree)
            if was != now:
                address = (*_address(claim), *filter(None, name.split("/")))
                location = Location(Kind.FILE, place + name)
                yield Change(address, location, action_between(was, now), Cause.PROFILE, was, now, claim.origin)


def _places(planned: Planned) -> Iterator[tuple[Claim, str]]:
    live = planned.context.live
    for claim in planned.desired.claims:
        section, key = claim.address[0], "".join(claim.address[1:2])
        if contents.is_link(claim.value):
            yield claim, folders.absolute(claim.value.detail, os.path.dirname(live.path(claim.location.file)))
        elif section == "packages" and claim.address[2:] == ("source",) and isinstance(claim.value, str):
            if (source := parse_source(claim.value, live.root)).kind == "local":
                yield claim, source.name
        elif section == "settings" and key in _ARRAYS:
            entries = claim.value if isinstance(claim.value, list) else claim.address[2:3]
            yield from ((claim, folders.absolute(folders.as_path(str(entry)), live.root)) for entry in entries)


def _address(claim: Claim) -> tuple[str, ...]:
    """A package's files are named as those of one that is copied."""
    return (*claim.address[:2], "files") if claim.address[0] == "packages" else claim.address


def _files(path: str, tree: str, name: str = "", around: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each file's name below the first path, and where it is. Links are followed as far as they stay in the tree."""
    real = os.path.realpath(path)
    if os.path.isdir(real) and folders.is_within(real, tree) and real not in around:
        for child in set(os.listdir(real)) - {".git"}:
            yield from _files(f"{real}/{child}", tree, f"{name}/{child}", (*around, real))
    elif os.path.lexists(path):
        yield name, path


def _ignored(work_tree: str, paths: list[str]) -> set[str]:
    """Build output and installed dependencies are in no commit."""
    return set(git.run(work_tree, "check-ignore", "-z", "--stdin", stdin="\0".join(paths)).stdout.split("\0"))


def _content(library: Library, path: str | None, tree: str) -> Node:
    if path is None:
        return MISSING
    if os.path.isfile(path) and folders.is_within(os.path.realpath(path), tree):
        with open(path, "rb") as file:
            return contents.file_value(library.keep(file.read()), os.stat(path).st_mode)
    return contents.link_value(os.readlink(path)) if os.path.islink(path) else MISSING
