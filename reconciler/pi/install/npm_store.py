"""pi's folder of npm packages, changed as `pi install` and `pi remove` change it."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reconciler.disk import REAL
from reconciler.pi.install.npm import Npm
from reconciler.pi.install.npm import require as require_npm_success
from reconciler.pi.locate import read_manifest
from reconciler.pi.sources import Source
from reconciler.system import folders, processes

# The files in which npm and pnpm remember what they have installed.
_INSTALL_RECORDS = (".package-lock.json", ".pnpm/lock.yaml", ".pnpm-workspace-state*.json")
_CLOUD_SYNC_ATTRIBUTES = ("com.dropbox.ignored", "com.apple.fileprovider.ignore#P")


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


def install(npm: Npm, agent_dir: str, sources: Sequence[Source], to_mend: Sequence[Source]) -> None:
    """Install all of them in one run of npm. Those `to_mend` are damaged, and come again in the same version."""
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
