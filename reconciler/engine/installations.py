"""The three kinds of installation (pi, a package, its patches): what is there, and making it so."""

from __future__ import annotations

import os
import shutil
import time
from typing import NamedTuple

from reconciler import disk, folders
from reconciler.documents.values import MISSING, Json
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claims import Kind, Location
from reconciler.engine.model.contents import MovedError
from reconciler.engine.model.ledger import Ledger
from reconciler.errors import failure
from reconciler.pi import facts, files, locate
from reconciler.pi.sources import Source, parse_source
from reconciler.progress import Progress, silently


class Effects(NamedTuple):
    """How installations may be made."""

    offline: bool = False
    progress: Progress = silently


def observe(live: Live, location: Location, candidates: list[Json]) -> Json:
    """The first candidate that the disk satisfies; else exactly what is there."""
    if live.blank:
        return MISSING
    if location.kind is Kind.PI:
        return _pi_version(live, location, candidates)
    from reconciler.pi import packages

    if location.kind is Kind.PATCHES:
        return _applied_patches(live, location, candidates)
    source = parse_source(candidates[0] if candidates else location.file, live.agent_dir)
    if packages.is_only_a_dependency(source, live.agent_dir):
        return MISSING
    # What any version meets comes last, or a move to it from what we installed before would install nothing.
    for text in reversed(candidates) if packages.takes_any_version(source) else candidates:
        if packages.is_satisfied(parse_source(text, live.agent_dir), live.agent_dir):
            return text
    version = packages.installed(source, live.agent_dir)
    if version is None:
        return MISSING
    return source.at(version) + " (incomplete)" * packages.is_incomplete(source, live.agent_dir)


def listed_otherwise(live: Live, location: Location, wanted: Json) -> list[str]:
    """Where any version meets `wanted`, only the entry in the settings says that the code is there for another."""
    from reconciler.pi import packages

    source = parse_source(wanted, live.agent_dir)
    listed = live.document(files.SETTINGS).get(("packages", location.file, "source"))
    differs = isinstance(listed, str) and parse_source(listed, live.agent_dir).wanted != source.wanted
    return [listed] if differs and packages.takes_any_version(source) else []


def exactly(live: Live, location: Location, value: Json) -> Json:
    """A live value in a form that brings the same code back, where it was a range or a branch."""
    if location.kind is not Kind.PACKAGE or value is MISSING:
        return value
    from reconciler.pi import packages

    source = parse_source(value, live.agent_dir)
    return source.at(packages.installed(source, live.agent_dir) or str(source.wanted))


def local_work(live: Live, location: Location, found: str, ledger: Ledger) -> list[str]:
    from reconciler.pi import packages, patches

    source = parse_source(found, live.agent_dir)
    entry = ledger.entries.get(Location(Kind.PATCHES, location.file))
    ours = _stored(live, entry.value) if entry and source.kind == "git" else []
    explained = ours and patches.are_only_changes(source.folder(live.agent_dir), ours)
    return packages.local_work(source, live.agent_dir, patches.touched_files(ours) if explained else ())


def has_ignored_files(live: Live, location: Location) -> bool:
    """They are no conflict, since a build makes such files, but are worth a copy."""
    if location.kind is not Kind.PACKAGE:
        return False
    from reconciler.pi import packages

    return packages.has_ignored_files(parse_source(location.file, live.agent_dir), live.agent_dir)


def make(live: Live, location: Location, before: Json, after: Json, effects: Effects) -> None:
    if location.kind is Kind.PI:
        _install_pi(live, location, after, effects)
    elif location.kind is Kind.PACKAGE:
        _move_package(live, before, after, effects)
    else:
        _swap_patches(live, location, before, after)


def put_back_patches(live: Live, location: Location, series: Json) -> None:
    """Apply a series again, if its package is at the version that it is for."""
    if _is_at_version(_patched_package(live, location), live.agent_dir, series["version"]):
        _swap_patches(live, location, MISSING, series)


def set_aside(live: Live, package: str, clones_dir: str) -> str:
    """Copy a clone, with the user's work in it, into our state before pi discards that work."""
    folder = parse_source(package, live.agent_dir).folder(live.agent_dir)
    copy = os.path.join(clones_dir, f"{os.path.basename(folder)}-{time.time_ns()}")
    shutil.copytree(folder, copy, symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
    return copy


def _pi_version(live: Live, location: Location, candidates: list[Json]) -> Json:
    """`location.file` is the way of installing, and a private one has its launcher as the path."""
    pi = locate.describe(location.path[0]) if location.file == "private" else locate.pi_on_path()
    if pi is None or pi.package != facts.PACKAGE:
        return MISSING
    if location.file == "private" and not (pi.node and disk.exists(pi.node)):
        return MISSING
    version = locate.version_of(pi)
    if version and version not in candidates and location.file == "external":
        import nodesemver

        return next((wanted for wanted in candidates if nodesemver.satisfies(version, wanted)), version)
    return version or MISSING


def _install_pi(live: Live, location: Location, version: str, effects: Effects) -> None:
    from reconciler.pi import install

    if location.file == "private":
        offline, progress = effects
        install.install_private(version, folders.data_dir(), live.agent_dir, offline=offline, progress=progress)
    else:
        install.install_global(version, install.global_prefix(), effects.progress)


def _move_package(live: Live, before: Json, after: Json, effects: Effects) -> None:
    from reconciler.pi import packages

    pi = locate.require_pi(live.agent_dir)
    npm_command = files.read_document(live.agent_dir, files.SETTINGS).view.get("npmCommand")
    if after is MISSING:
        with effects.progress(f"Removing {before}"):
            packages.remove(pi, live.agent_dir, before, npm_command, offline=effects.offline)
    elif effects.offline:
        raise failure("offline", f"installing {after} needs the network", hint="run again without --offline")
    else:
        with effects.progress(f"Installing {after}"):
            packages.install(pi, live.agent_dir, after, npm_command)


def _patched_package(live: Live, location: Location) -> Source:
    return parse_source(location.file, live.agent_dir)


def _stored(live: Live, series: Json) -> list[bytes]:
    """The diffs of a series, which is `{"version": …, "patches": [{"name": …, "digest": …}]}`."""
    try:
        return [] if series is MISSING else [live.library.read(patch["digest"]) for patch in series["patches"]]
    except MovedError:
        return []


def _applied_patches(live: Live, location: Location, candidates: list[Json]) -> Json:
    from reconciler.pi import patches

    source = _patched_package(live, location)
    folder = source.folder(live.agent_dir)
    parts = [
        series | {"patches": series["patches"][:length]}
        for series in candidates
        if _is_at_version(source, live.agent_dir, series["version"])
        for length in range(1, len(series["patches"]) + 1)
    ]
    for series in sorted(parts, key=lambda part: -len(part["patches"])):
        if (diffs := _stored(live, series)) and not patches.misfit(folder, diffs, ()):
            return series
    return MISSING


def _is_at_version(source: Source, agent_dir: str, version: str) -> bool:
    """A clone's version may be given as a tag, a commit, or that in its package.json."""
    from reconciler.pi import packages

    if locate.read_manifest(source.folder(agent_dir)).get("version") == version:
        return True
    return source.kind == "git" and packages.is_satisfied(source._replace(wanted=version), agent_dir)


def try_patches(live: Live, location: Location, applied: Json, wanted: Json) -> None:
    """Raise, having changed nothing, unless the series `wanted` can take the place of `applied`."""
    from reconciler.pi import packages, patches

    source = _patched_package(live, location)
    hint = "make the patch again for what is installed, or pin the package"
    if wanted is not MISSING and not _is_at_version(source, live.agent_dir, wanted["version"]):
        found = packages.installed(source, live.agent_dir) or "nothing"
        raise failure("patch-version", f"the patch is for {wanted['version']}, and {found} is installed", hint=hint)
    if complaint := patches.misfit(source.folder(live.agent_dir), _stored(live, applied), _stored(live, wanted)):
        raise failure("patch-misfit", f"the patch does not fit:\n{complaint}", hint=hint)


def _swap_patches(live: Live, location: Location, before: Json, after: Json) -> None:
    from reconciler.pi import patches

    # Installing the package may have taken the old patches off since the plan was made.
    applied = _applied_patches(live, location, [series for series in (after, before) if series is not MISSING])
    if applied != after:
        try_patches(live, location, applied, after)
        folder = _patched_package(live, location).folder(live.agent_dir)
        patches.swap(folder, _stored(live, applied), _stored(live, after))
