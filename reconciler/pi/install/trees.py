"""The whole tree of one npm package: the rows of npm's own lock file, with no registry's address.

A tree lies inside its package's folder. So trees never compete for a place, and each can be pinned or moved alone.
npm resolves a tree and verifies its checksums. We only store it, lay it out for npm, and compare it with the disk.
"""

import json
import os
import re
from collections.abc import Iterator

from reconciler.disk import REAL, trail
from reconciler.documents.values import Json, as_map
from reconciler.pi.install.node_modules import FOLDER, find_from, installed_rows, locked_rows
from reconciler.pi.sources import Source

Row = dict[str, Json]
Tree = dict[str, Row]  # By the path from the package's own node_modules. It is empty where nothing can be pinned.
TOP = "."  # The package itself.

_NAME = r"(?:@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*"
_PLACE = re.compile(rf"\.|{_NAME}(?:/{FOLDER}/{_NAME})*")
_EDGES = ("dependencies", "optionalDependencies")
# What npm needs in order to install a row on any system without asking the registry about it.
_FIELDS = (
    *_EDGES,
    *("name", "version", "integrity", "bin", "engines", "os", "cpu", "libc"),
    *("hasInstallScript", "bundleDependencies", "inBundle"),
)


def can_have_one(source: Source) -> bool:
    """Whether it comes from a registry. npm lets a name stand for a URL or a path too."""
    return source.kind == "npm" and source.installs.startswith("npm:")


def is_well_formed(tree: Tree) -> bool:
    return (not tree or TOP in tree) and all(
        _PLACE.fullmatch(place)
        and isinstance(row["version"], str)
        and all(isinstance(row.get(key, {}), dict) for key in _EDGES)
        for place, row in tree.items()
    )


def is_of(tree: Tree, source: Source) -> bool:
    """Whether it is for this very release. A lock must not put other code under a name that a policy allows."""
    top = tree[TOP]
    is_named_so = top.get("name", source.name) == (source.alias_of or source.name) and "resolved" not in top
    return is_named_so and top["version"].partition("+")[0] == str(source.wanted).removeprefix("v").partition("+")[0]


def as_text(tree: Tree) -> str:
    return json.dumps(tree, sort_keys=True, separators=(",", ":")) if tree else ""


def from_text(text: str) -> Tree:
    tree: Tree = json.loads(text or "{}")
    return tree


def releases(tree: Tree) -> dict[str, Row]:
    """Each dependency's row, by NAME@VERSION."""
    return {f"{name_at(place, row)}@{row['version']}": row for place, row in tree.items() if place != TOP}


def name_at(path: str, row: Row) -> str:
    """Its name in the registry, which for an alias is not that of its folder."""
    return str(row.get("name") or path.rpartition(f"{FOLDER}/")[2])


def as_rows(tree: Tree, name: str) -> dict[str, Row]:
    """As the `packages` of a package-lock.json."""
    top = f"{FOLDER}/{name}"
    return {top if place == TOP else f"{top}/{FOLDER}/{place}": row for place, row in tree.items()}


def rows_in(project: str) -> dict[str, Row]:
    """What npm has recorded. Only its lock has other systems' packages, and only node_modules is sure to be current."""
    return locked_rows(project) | installed_rows(project)


def tree_in(rows: dict[str, Row], name: str) -> Tree:
    """One package's tree, out of the rows of a project. What npm had hoisted moves into the package."""
    top, paths = f"{FOLDER}/{name}", reached(rows, name)
    asked_for = [wanted for path in paths for wanted in _edges(rows[path]).values()]
    tree: Tree = {}
    for path in paths:
        row, address = rows[path], str(rows[path].get("resolved", ""))
        place = TOP if path == top else path.removeprefix(f"{top}/").removeprefix(f"{FOLDER}/")
        if place in tree or "version" not in row:  # Two versions want one place, or it is a link to a folder.
            return {}
        tree[place] = {key: row[key] for key in _FIELDS if key in row}
        if is_from_git(row) or (address and address in asked_for):  # It is from no registry.
            tree[place]["resolved"] = address
    return tree


def gaps(tree: Tree, name: str, *, optional: bool) -> list[str]:
    """The dependencies that have no row. `optional` says whether those count that npm can do without."""
    rows = as_rows(tree, name)
    return [
        each
        for path, row in rows.items()
        for each in _edges(row)
        if not _find(rows, path, each) and (optional or each not in as_map(row.get("optionalDependencies")))
    ]


def suits(row: Row, system: dict[str, str]) -> bool:
    """As npm reads `os`, `cpu` and `libc`: a list of those that will do, or with `!` of those that will not."""
    for key, here in system.items():
        listed = [row[key]] if isinstance(row.get(key), str) else row.get(key) or []
        wanted = [each for each in listed if not str(each).startswith("!") and each != "any"]
        if f"!{here}" in listed or (wanted and here not in wanted):
            return False
    return True


def lies_inside(rows: dict[str, Row], name: str) -> bool:
    """Whether a package has dependencies and shares none, as one that was installed from a tree."""
    paths = reached(rows, name)[1:]
    return bool(paths) and all(path.startswith(f"{FOLDER}/{name}/") for path in paths)


def departures(tree: Tree, name: str, project: str) -> Iterator[str]:
    """Each package that Node would load in another version than the tree's, or that npm got with another checksum.

    Where a package lies does not matter, since npm may move it. An optional one may be missing.
    """
    project = REAL.real_path(project)
    rows, recorded = as_rows(tree, name), installed_rows(project)
    pairs = [(f"{FOLDER}/{name}", f"{project}/{FOLDER}/{name}")]
    seen = set(pairs)
    for path, folder in pairs:
        row = rows[path]
        # In a stamp, a listed folder stands for all the places in it that are tried in vain.
        trail.note(os.path.dirname(folder), listed=True)
        trail.note(folder, listed=bool(_edges(row)))
        checksum = as_map(recorded.get(folder.removeprefix(f"{project}/"))).get("integrity")
        # npm tidies a version such as `v1.0.0+build` for its lock.
        version = str(REAL.package_json(folder).get("version")).lstrip("v=").partition("+")[0]
        is_same = version == row["version"].partition("+")[0]
        if not is_same or (checksum and row.get("integrity", checksum) != checksum):
            yield path.rpartition(f"{FOLDER}/")[2]
            continue
        for each in _edges(row):
            inner, found = _find(rows, path, each), find_from(REAL, folder, each)
            if inner and found and (inner, found) not in seen:
                seen.add((inner, found))
                pairs.append((inner, found))
            elif inner and not found and each not in as_map(row.get("optionalDependencies")):
                yield each


def without_git(tree: Tree) -> Tree:
    """The tree, less what comes from git. npm 10 runs a repository's `prepare` script even with --ignore-scripts."""
    from_git = {os.path.basename(place) for place, row in tree.items() if is_from_git(row)}

    def cut(row: Row) -> Row:
        lists = {key: as_map(row[key]) for key in _EDGES if key in row}
        return row | {
            key: {name: wanted for name, wanted in names.items() if os.path.basename(name) not in from_git}
            for key, names in lists.items()
        }

    return {place: cut(row) for place, row in tree.items() if not is_from_git(row)}


def is_from_git(row: Row) -> bool:
    return str(row.get("resolved")).startswith("git")


def _edges(row: Row) -> dict[str, Json]:
    return {name: wanted for key in _EDGES for name, wanted in as_map(row.get(key)).items()}


def _find(rows: dict[str, Row], path: str, name: str) -> str | None:
    """The row that Node would find for `name`, from the package at `path`."""
    while path:
        if (inner := f"{path}/{FOLDER}/{name}") in rows:
            return inner
        path = path.rpartition(f"/{FOLDER}/")[0]
    return f"{FOLDER}/{name}" if f"{FOLDER}/{name}" in rows else None


def reached(rows: dict[str, Row], name: str, *, optional: bool = True) -> list[str]:
    """The paths of a package and of all that it needs, itself first."""
    paths = [top] if (top := f"{FOLDER}/{name}") in rows else []
    seen = set(paths)
    for path in paths:
        spared = {} if optional else as_map(rows[path].get("optionalDependencies"))
        for each in _edges(rows[path]):
            if each not in spared and (found := _find(rows, path, each)) and found not in seen:
                seen.add(found)
                paths.append(found)
    return paths
