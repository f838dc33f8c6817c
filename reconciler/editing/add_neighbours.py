"""What lies around the skills that `add` takes: the files that they refer to."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.capture import trees
from reconciler.disk import Disk
from reconciler.pi.resource_kinds import SKILLS, Candidate
from reconciler.system import folders

_PATH_UPWARDS = re.compile(r"(?<![\w.])(?:\.\./)+[\w.@+/-]*\w")


class Reference(NamedTuple):
    skill: Candidate
    path: str  # It lies outside that skill.


def references(disk: Disk, skills: Sequence[Candidate], root: str) -> Iterator[Reference]:
    """What the skills' pages name with `../`, and what those pages name in turn. A path that is not there is prose."""
    own = {each.path for each in skills}
    for skill in skills:
        pages, seen = list(_pages(disk, skill.path)), set()
        for page in pages:
            for text in _PATH_UPWARDS.findall((disk.read(page) or b"").decode(errors="replace")):
                path = os.path.normpath(os.path.join(os.path.dirname(page), text))
                is_inside = folders.is_within(disk.real_path(path), disk.real_path(root))
                if path in seen or folders.overlap(path, skill.path) or not (is_inside and disk.exists(path)):
                    continue
                seen.add(path)
                yield Reference(skill, path)
                if own.isdisjoint(folders.upwards(path)) and path.endswith(".md") and disk.is_file(path):
                    pages.append(path)


def is_met_by_copies(reference: Reference, skills: Sequence[Candidate]) -> bool:
    """Copies lie side by side under their names, so they reach each other if their sources do just that."""
    folder = os.path.dirname(reference.skill.path)
    return any(folders.is_within(reference.path, each.path) and each.path == f"{folder}/{each.name}" for each in skills)


def shared_files(disk: Disk, folder: str) -> list[Candidate]:
    """What `tree: true` would copy from this folder beside its skills."""
    return list(trees.shared_in(disk, SKILLS, folder, trees.resources_in(disk, SKILLS, folder)))


def _pages(disk: Disk, path: str) -> Iterator[str]:
    if disk.is_file(path):
        yield path
        return
    for entry in disk.listing(path):
        if not entry.is_symlink() and entry.name != "node_modules" and (entry.is_dir() or entry.name.endswith(".md")):
            yield from _pages(disk, entry.path)
