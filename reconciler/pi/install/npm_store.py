"""pi's folder of npm packages, changed as `pi install` and `pi remove` change it, but so that a kill loses nothing.

npm takes a half-extracted or half-built package for a whole one. So before it runs, a mark lists every package
folder. After a failure or a kill, each folder that is not on that list is deleted, and npm's next run fills the gaps.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.pi.install.npm import Npm
from reconciler.pi.install.npm import require as require_npm_success
from reconciler.pi.locate import read_manifest
from reconciler.pi.sources import Source
from reconciler.system import folders, processes

# The files in which npm and pnpm remember what they have installed.
_NPM_RECORD = ".package-lock.json"
_INSTALL_RECORDS = (_NPM_RECORD, ".pnpm/lock.yaml", ".pnpm-workspace-state*.json")
_SECONDS_FOR_AN_INSTALL = 300
_CLOUD_SYNC_ATTRIBUTES = ("com.dropbox.ignored", "com.apple.fileprovider.ignore#P")


def mark_of(agent_dir: str) -> Mark:
    return Mark(f"{agent_dir}/npm/.reconcile-unfinished")


def unfinished(agent_dir: str) -> dict[str, str | None]:
    """The name of each package whose install or removal has not ended, with its exact source before that began."""
    return dict(mark_of(agent_dir).notes().get("packages", {}))


def exact_source(source: Source, agent_dir: str) -> str | None:
    """The source that would install again what is on disk. It is an alias if the folder holds another package."""
    manifest = read_manifest(source.folder(agent_dir))
    version, name = manifest.get("version"), manifest.get("name")
    if not isinstance(version, str):
        return None
    is_alias = str(asked_for(agent_dir).get(source.name)).startswith("npm:")
    return f"npm:{source.name}@npm:{name}@{version}" if is_alias else f"npm:{source.name}@{version}"


def asked_for(agent_dir: str) -> dict[str, object]:
    """The packages that were installed for their own sake, with the ranges that npm saved."""
    dependencies = read_manifest(f"{agent_dir}/npm").get("dependencies")
    return dependencies if isinstance(dependencies, dict) else {}


def was_edited(source: Source, agent_dir: str) -> bool:
    """Whether a file of the package is newer than its install. Only npm gives every file the time of the install."""
    record = REAL.info(f"{agent_dir}/npm/node_modules/{_NPM_RECORD}")
    if record is None or source.name in unfinished(agent_dir):
        return False
    times: list[float] = []
    for parent, subfolders, names in os.walk(source.folder(agent_dir)):
        # Merely using a package can write caches, which have these names.
        subfolders[:] = [name for name in subfolders if name not in ("node_modules", "__pycache__") and name[0] != "."]
        times += [os.lstat(f"{parent}/{name}").st_mtime for name in names if name != ".DS_Store"]
    if not times:
        return False
    began = sorted(times)[len(times) // 4]  # The very oldest may be something that an install script unpacked.
    # npm writes its record last, but writes it again whenever it installs another package.
    return max(times) > min(record.st_mtime, began + _SECONDS_FOR_AN_INSTALL)


def install(npm: Npm, agent_dir: str, sources: Sequence[Source]) -> None:
    """Install all of them in one run of npm, or none."""
    specs = [_spec(source, agent_dir) for source in sources]
    finished = _change(npm, agent_dir, sources, lambda marked, store: marked.add(store, specs))
    hint = f"`npm view {sources[0].name} versions` lists the releases"
    require_npm_success(
        finished, f"{npm.manager} could not install {', '.join(specs)}", "package-install", if_no_release=hint
    )


def remove(npm: Npm, agent_dir: str, source: Source) -> None:
    def uninstall(marked: Npm, store: str) -> processes.Finished:
        if npm.manager == "pnpm" and source.name not in asked_for(agent_dir):
            return marked.add(store, [])  # pnpm refuses to remove what a killed run never got to list.
        return marked.remove(store, source.name)

    finished = _change(npm, agent_dir, [source], uninstall)
    require_npm_success(finished, f"{npm.manager} could not remove {source.name}", "package-remove")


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


def _change(
    npm: Npm, agent_dir: str, sources: Sequence[Source], command: Callable[[Npm, str], processes.Finished]
) -> processes.Finished:
    store, mark = os.path.realpath(f"{agent_dir}/npm"), mark_of(agent_dir)
    mark.stop_leftovers()
    earlier = unfinished(agent_dir)
    if earlier:
        _clear_away_partial_work(store, mark.notes())
    _create_project(store)
    before = _contents(store)
    packages = {source.name: exact_source(source, agent_dir) for source in sources} | earlier
    variables = mark.begin(packages=packages, **before)
    finished = None
    try:
        finished = command(npm.with_variables(variables), store)
    finally:
        if finished and finished.returncode == 0:
            mark.end()
        else:
            _clear_away_partial_work(store, before)
            if not earlier and _contents(store) == before:
                mark.end()  # Everything is as it was.
    return finished


def _create_project(store: str) -> None:
    create_store(store)
    if REAL.read(f"{store}/package.json"):
        return
    Path(store, "package.json").write_text(json.dumps({"name": "pi-extensions", "private": True}, indent=2))
    with suppress(OSError):  # pi also asks Dropbox and iCloud to leave this folder alone.
        if hasattr(os, "setxattr"):
            os.setxattr(store, "user.com.dropbox.ignored", b"1")
        elif shutil.which("xattr"):
            for attribute in _CLOUD_SYNC_ATTRIBUTES:
                processes.run(["xattr", "-w", attribute, "1", store])


def _contents(store: str) -> dict[str, Any]:
    manifest = os.fsdecode(REAL.read(f"{store}/package.json") or b"")
    return {"folders": dict(_package_folders(store)), "manifest": manifest}


def _clear_away_partial_work(store: str, before: dict[str, Any]) -> None:
    new = [path for path, identity in _package_folders(store) if before["folders"].get(path) != identity]
    if new:  # These records would still list the folders that are about to be deleted.
        for pattern in _INSTALL_RECORDS:
            for record in Path(store, "node_modules").glob(pattern):
                record.unlink()
    for each in new:
        folders.remove(os.path.join(store, each))
    for link in Path(store, "node_modules/.bin").glob("*"):
        if not link.exists():
            link.unlink()  # npm makes a program executable only when it makes its link.
    if not read_manifest(store):  # The run was cut short while npm was writing the package.json.
        Path(store, "package.json").write_bytes(os.fsencode(before["manifest"]))


def _package_folders(store: str, below: str = "node_modules") -> Iterator[tuple[str, str]]:
    """Each package's path in the store, and a text that changes when the folder is replaced, but not when edited."""
    for entry in REAL.listing(f"{store}/{below}"):
        path = f"{below}/{entry.name}"
        if entry.name in (".bin", ".cache"):
            continue
        if entry.is_symlink():
            yield path, os.readlink(entry.path)
        elif entry.is_dir() and (entry.name == "node_modules" or entry.name == ".pnpm" or _is_scope(below, entry.name)):
            yield from _package_folders(store, path)
        elif entry.is_dir():
            yield path, f"{entry.inode()} {read_manifest(entry.path).get('version')}"
            yield from _package_folders(store, f"{path}/node_modules")


def _is_scope(parent: str, name: str) -> bool:
    return name.startswith("@") and not parent.endswith(".pnpm")
