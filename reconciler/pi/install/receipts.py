"""Telling, by content, what an install wrote in a node_modules from what a person did. It holds for any installer.

Each package that we install gets a receipt, with the digest of each file. The receipt lies in the package, so it goes
whenever another program replaces that. A package without one is compared with its tarball in npm's cache.
"""

import base64
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from typing import cast

from reconciler.disk import REAL
from reconciler.documents.values import as_map
from reconciler.pi.install.node_modules import FOLDER, installed_rows
from reconciler.system import folders

_RECEIPT = ".reconciled-files"
NO_WORK = frozenset({_RECEIPT, "__pycache__", ".cache", ".DS_Store"})  # Merely using a package can write these.

Signature = tuple[int, int, int]  # It changes when a file is written or replaced.
Packages = dict[str, dict[str, Signature]]


def packages_in(top: str) -> Packages:
    """Each package in any node_modules at or below `top`, by its path from there, with its files but no links."""
    packages: Packages = {}

    def walk(folder: str, package: str) -> None:
        parent, name = os.path.split(folder)
        lists_packages = name == FOLDER or (name.startswith("@") and os.path.basename(parent) == FOLDER)
        for entry in REAL.listing(folder):
            if entry.name in NO_WORK or (entry.name == ".git" and not package) or entry.is_symlink():
                continue
            if entry.is_dir() and lists_packages and entry.name[0] not in ".@":
                packages[inner := entry.path[len(top) + 1 :]] = {}
                walk(entry.path, inner)
            elif entry.is_dir():
                walk(entry.path, package)
            elif package and entry.is_file():
                info, name = entry.stat(), entry.path.removeprefix(f"{top}/").removeprefix(f"{package}/")
                packages[package][name] = info.st_ino, info.st_mtime_ns, info.st_size

    if not os.path.islink(top):
        walk(top, "")
    return packages


def read(package: str) -> dict[str, str]:
    return cast("dict[str, str]", REAL.read_object(f"{package}/{_RECEIPT}"))


def write(package: str, known: dict[str, str], written: Iterable[str]) -> None:
    """`known` has the digests of files that an earlier install wrote."""
    times = os.stat(package)
    digests = known | {name: _digest(f"{package}/{name}") for name in written}
    if not (digests or has_one(package)):
        return
    folders.replace_file(f"{package}/{_RECEIPT}", json.dumps(digests).encode(), 0o644)
    os.utime(package, ns=(times.st_atime_ns, times.st_mtime_ns))  # npm distrusts its records once a folder is newer.


def has_one(package: str) -> bool:
    return os.path.exists(f"{package}/{_RECEIPT}")


def is_edited(package: str, names: Iterable[str], npm_cache: Callable[[], str]) -> bool:
    """Whether any of these files holds what no install is known to have written."""
    receipt = read(package)
    unknown = {name: digest for name in names if (digest := _digest(f"{package}/{name}")) != receipt.get(name)}
    return bool(unknown) and not unknown.items() <= _as_published(package, npm_cache).items()


def lacks_files(package: str) -> bool:
    """Whether a file that was installed is gone. Every plan asks, so it lists each folder and reads no file."""
    names_by_folder: dict[str, set[str]] = {}
    for path in read(package):
        folder, _, name = path.rpartition("/")
        names_by_folder.setdefault(folder, set()).add(name)
    return any(
        names.difference(entry.name for entry in REAL.listing(os.path.join(package, folder).rstrip("/")))
        for folder, names in names_by_folder.items()
    )


def _digest(path: str) -> str:
    return sha256(REAL.read(path) or b"").hexdigest()


def _as_published(package: str, npm_cache: Callable[[], str]) -> dict[str, str]:
    """The digests of the files in the package's tarball. npm records its hash, and caches it under that hash."""
    import tarfile

    for project in map(os.path.dirname, (each for each in folders.upwards(package) if each.endswith(f"/{FOLDER}"))):
        row = as_map(installed_rows(project).get(package[len(project) + 1 :]))
        algorithm, _, encoded = str(row.get("integrity")).partition("-")
        if encoded and algorithm.isalnum():
            with suppress(OSError, ValueError, EOFError, tarfile.TarError):
                name = base64.b64decode(encoded).hex()
                path = f"{npm_cache()}/_cacache/content-v2/{algorithm}/{name[:2]}/{name[2:4]}/{name[4:]}"
                with tarfile.open(path) as archive:
                    files = ((each.name, archive.extractfile(each)) for each in archive if each.isfile())
                    digests = {name.partition("/")[2]: sha256(file.read()).hexdigest() for name, file in files if file}
                # npm unpacks a .gitignore under another name.
                return digests | {name.replace(".gitignore", ".npmignore"): each for name, each in digests.items()}
    return {}
