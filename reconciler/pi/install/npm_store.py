"""pi's folder of npm packages, changed as `pi install` and `pi remove` change it."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.disk import REAL
from reconciler.documents.values import as_map
from reconciler.pi.install import trees
from reconciler.pi.install.npm import FOR_ANY_SYSTEM, Npm, plan_install, planned_for, prepare_lookup
from reconciler.pi.install.npm import require as require_npm_success
from reconciler.pi.install.trees import Tree
from reconciler.pi.sources import Source
from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError

# The files in which npm and pnpm remember what they have installed.
_INSTALL_RECORDS = (".package-lock.json", ".pnpm/lock.yaml", ".pnpm-workspace-state*.json")
_CLOUD_SYNC_ATTRIBUTES = ("com.dropbox.ignored", "com.apple.fileprovider.ignore#P")


def exact_source(source: Source, agent_dir: str) -> str | None:
    """The source that would install again what is on disk. It is an alias if the folder holds another package."""
    manifest = REAL.package_json(source.folder(agent_dir))
    version, name = manifest.get("version"), manifest.get("name")
    if not isinstance(version, str):
        return None
    is_alias = str(asked_for(agent_dir).get(source.name)).startswith("npm:")
    return f"npm:{source.name}@npm:{name}@{version}" if is_alias else f"npm:{source.name}@{version}"


def asked_for(agent_dir: str) -> dict[str, object]:
    """The packages that were installed for their own sake, with the ranges that npm saved."""
    dependencies = REAL.package_json(f"{agent_dir}/npm").get("dependencies")
    return dependencies if isinstance(dependencies, dict) else {}


def resolve_tree(npm: Npm, source: Source) -> Tree:
    """What npm would install for the source now."""
    wanted = f"npm:{source.alias_of}@{source.wanted or 'latest'}" if source.alias_of else source.wanted
    tree = trees.tree_in(planned_for(npm, source.name, wanted), source.name)
    return {} if trees.gaps(tree, source.name, optional=False) else tree


def dependencies_of_clone(npm: Npm, root: str, scratch: str) -> Tree:
    """What npm would install for a git package, at the versions of that package's own lock."""
    manifest = REAL.package_json(root)
    wanted = {key: manifest[key] for key in ("dependencies", "optionalDependencies") if manifest.get(key)}
    if not wanted or npm.manager != "npm":
        return {}
    prepare_lookup(npm, scratch)
    locked = REAL.read_object(f"{root}/package-lock.json")
    for name, content in (("package.json", wanted), ("package-lock.json", locked)):
        if content:
            folders.replace_file(f"{scratch}/{name}", json.dumps(content).encode(), 0o600)
    require_npm_success(plan_install(npm, scratch), "npm cannot look up its dependencies")
    return {path: row for path, row in trees.rows_in(scratch).items() if path and "version" in row}


def installed_tree(source: Source, agent_dir: str) -> Tree:
    """What is installed for the source, if npm's records of it are true and would serve every system."""
    store = f"{agent_dir}/npm"
    tree = trees.tree_in(trees.rows_in(store), source.name)
    if not (tree and trees.is_of(tree, source)) or trees.gaps(tree, source.name, optional=True):
        return {}
    has_checksums = all(row.keys() & {"integrity", "inBundle", "resolved"} for row in tree.values())
    return tree if has_checksums and not any(trees.departures(tree, source.name, store)) else {}


def install(npm: Npm, agent_dir: str, wanted: Mapping[Source, Tree], to_mend: Sequence[Source]) -> None:
    """One run of npm serves all that have a tree, and one the rest. Those `to_mend` come again in the same version."""
    store = _create_project(agent_dir)
    pinned = {source.name: tree for source, tree in wanted.items() if tree and npm.manager == "npm"}
    if loose := [source for source in wanted if source.name not in pinned]:
        # As npm adds a package, it may swap what others need for a newer version that all of them can share.
        rows, others = trees.rows_in(store), asked_for(agent_dir).keys() - {source.name for source in wanted}
        intact = {name: trees.tree_in(rows, name) for name in others if trees.lies_inside(rows, name)}
        intact = {name: tree for name, tree in intact.items() if tree and not any(trees.departures(tree, name, store))}
        _install_loose(npm, agent_dir, loose, to_mend)
        for name, tree in intact.items():
            if npm.manager == "npm" and any(trees.departures(tree, name, store)):
                pinned[name] = tree
    if pinned:
        install_trees(npm, store, pinned)
        _require_pinned_optionals(npm, store, pinned)


def install_trees(npm: Npm, store: str, pinned: Mapping[str, Tree], *options: str) -> None:
    """Write these trees into npm's own lock, and have npm install that. It checks all bytes before any script runs."""
    manifest, rows = REAL.package_json(store), trees.rows_in(store)
    listed = dict(as_map(manifest.get("dependencies")))
    for name, tree in pinned.items():
        top, folder = tree[trees.TOP], f"node_modules/{name}"
        listed[name] = f"npm:{top['name']}@{top['version']}" if top.get("name", name) != name else top["version"]
        rows = {path: row for path, row in rows.items() if not folders.is_within(path, folder)}
        rows |= trees.as_rows(tree, name)
        discard(store, f"{store}/{folder}")  # npm would credit what is there with the checksums that we write.

    def run(rows: dict[str, trees.Row], preference: str) -> processes.Finished:
        # With an empty row for the project, npm works out afresh what is optional, and what is no longer needed.
        lock = {"lockfileVersion": 3, "packages": rows | {"": {}}}
        for file, content in (("package.json", manifest | {"dependencies": listed}), ("package-lock.json", lock)):
            Path(store, file).write_text(json.dumps(content, indent=2) + "\n")
        return npm.add(store, [], "--package-lock", "--omit-lockfile-registry-resolved", preference, *options)

    finished = run(rows | _with_addresses(npm, store, rows, pinned), "--prefer-offline")
    # The registry keeps a tarball elsewhere, or the cache's list of releases is older than the pin.
    if re.search(r"\bcode (E\d{3}|EINTEGRITY|TAR_\w+|EALLOWREMOTE|ETARGET)\b", finished.stderr):
        finished = run(rows, "--prefer-online")
    require_npm_success(finished, f"npm could not install {', '.join(pinned)} as pinned", "package-install")


def _with_addresses(npm: Npm, store: str, rows: dict[str, trees.Row], names: Iterable[str]) -> dict[str, trees.Row]:
    """These save npm a third of its work. An optional package gets none, since npm would hide that it was wrong."""
    address_of = npm.usual_address(store)
    needed = {path: rows[path] for name in names for path in trees.reached(rows, name, optional=False)}
    return {
        path: {"resolved": address} | row
        for path, row in needed.items()
        if "integrity" in row and (address := address_of(trees.name_at(path, row), row["version"]))
    }


def _require_pinned_optionals(npm: Npm, store: str, pinned: Mapping[str, Tree]) -> None:
    """npm drops an optional package in silence, be it for a failed build or for other bytes. Asked alone, it tells."""
    rows = {path: row for name, tree in pinned.items() for path, row in trees.as_rows(tree, name).items()}
    if not (missing := {path for path in rows if not os.path.isdir(f"{store}/{path}")}):
        return
    system = npm.system()
    rows = {path: row for path, row in rows.items() if trees.suits(row, system)}
    for path in (path for name in pinned for path in trees.reached(rows, name)):
        if path in missing and "integrity" in (row := rows[path]) and "resolved" not in row:
            alone = {trees.name_at(path, row): {trees.TOP: {key: row[key] for key in ("version", "integrity")}}}
            with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
                prepare_lookup(npm, scratch)
                try:
                    install_trees(npm, os.path.realpath(scratch), alone, "--ignore-scripts", FOR_ANY_SYSTEM)
                except ReconcileError as error:
                    if "EINTEGRITY" in str(error):
                        raise


def _install_loose(npm: Npm, agent_dir: str, sources: Sequence[Source], to_mend: Sequence[Source]) -> None:
    store, specs = _create_project(agent_dir), []
    for source in sources:
        exact = exact_source(source, agent_dir) if source in to_mend else None
        specs.append(exact.removeprefix("npm:") if exact else _spec(source, agent_dir))
        if exact:
            discard(store, source.folder(agent_dir))
    finished = npm.add(store, specs)
    hint = f"`npm view {sources[0].name} versions` lists the releases"
    require_npm_success(
        finished, f"{npm.manager} could not install {', '.join(specs)}", "package-install", if_no_release=hint
    )


def remove(npm: Npm, agent_dir: str, source: Source) -> None:
    finished = npm.remove(_create_project(agent_dir), source.name)
    require_npm_success(finished, f"{npm.manager} could not remove {source.name}", "package-remove")


def discard(store: str, package: str) -> None:
    """Make the next install fetch a package again. npm takes any folder that its records list for a whole package."""
    if folders.is_within(real := os.path.realpath(package), store):  # pnpm links to the package.
        folders.remove(real)
    folders.remove(package)
    for pattern in _INSTALL_RECORDS:
        for record in Path(store, "node_modules").glob(pattern):
            record.unlink()
    for link in Path(store, "node_modules/.bin").glob("*"):
        if not link.exists():
            link.unlink()  # npm makes a program executable only when it makes its link.


def create_store(folder: str) -> None:
    """As pi does for its `npm` and `git` folders, keep this one out of a dotfiles repository."""
    os.makedirs(os.path.realpath(folder), exist_ok=True)
    if not REAL.read(f"{folder}/.gitignore"):
        Path(folder, ".gitignore").write_text("*\n!.gitignore\n")


def _spec(source: Source, agent_dir: str) -> str:
    spec = source.base.removeprefix("npm:")
    if source.wanted:
        return f"{spec}@{source.wanted}"
    # Given a bare name, npm would keep to the range that it saved for the last version.
    return f"{spec}@latest" if source.name in asked_for(agent_dir) else spec


def _create_project(agent_dir: str) -> str:
    """Returns the store's real path."""
    create_store(store := os.path.realpath(f"{agent_dir}/npm"))
    if REAL.read(f"{store}/package.json"):
        return store
    Path(store, "package.json").write_text(json.dumps({"name": "pi-extensions", "private": True}, indent=2))
    with suppress(OSError):  # pi also asks Dropbox and iCloud to leave this folder alone.
        if hasattr(os, "setxattr"):
            os.setxattr(store, "user.com.dropbox.ignored", b"1")
        elif shutil.which("xattr"):
            for attribute in _CLOUD_SYNC_ATTRIBUTES:
                processes.run(["xattr", "-w", attribute, "1", store])
    return store
