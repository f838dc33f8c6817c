"""Declaring a package, and looking at what it brings without running any of it."""

import os
import tempfile

from reconciler import git
from reconciler.disk import REAL, Disk
from reconciler.documents.values import as_map
from reconciler.documents.yaml_text import Node
from reconciler.editing.editor import declare
from reconciler.editing.session import Editing, context_now
from reconciler.editing.sources import Added, Package, spelt_for
from reconciler.pi.install import npm
from reconciler.pi.locate import read_manifest
from reconciler.pi.resource_kinds import LOADED_BY_PI
from reconciler.pi.setup import brought_by
from reconciler.pi.sources import Source, parse_source
from reconciler.planning.lock import version_here
from reconciler.profile.layers import YamlValue
from reconciler.profile.lockfile import lock_key
from reconciler.sections.context import Context, Network
from reconciler.sections.packages import identity_of, source_of
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress

_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")
Contents = dict[str, list[str]]


def add_package(editing: Editing, package: Package, progress: Progress) -> Added:
    """A package that is declared already gets the new version or ref where it stands."""
    context, layer, source = context_now(editing), editing.layer_for_new(), parse_source(package.text, "/")
    text, warnings = package.text, list[Notice]()
    if source.kind == "local":
        text, warnings = spelt_for(layer, source.name)
        text = text if text.startswith(("/", "~", ".")) else f"./{text}"
    written = YamlValue(layer, Node(text, (0, 0)))
    identity = source_of(written).identity
    sources = [item.get("source") or item for item in context.profile.items("packages")]
    old = next((each for each in reversed(sources) if identity_of(context, each) == identity), None)
    if old and (old.value == text or source.wanted is None):
        written, source = old, source_of(old)
    else:
        declare(editing, ("packages", identity, "source"), text, editing.writable(old.layer) if old else layer)

    version, contents = None, Contents()
    if source.kind == "local":
        contents = _contents(context.disk, context, source, source.name)
    elif context.network is not Network.OFFLINE:
        try:
            with progress(f"Looking at {written.value}"):
                version, contents = _look_at(context, written)
        except ReconcileError as error:
            if editing.request.applying or error.notices[0].code != "cannot-run":
                raise
            warnings.append(Notice("not-looked-at", f"what {text} brings is unknown: {error}"))
    pins = {lock_key(written): version} if version else {}
    return Added(written.value, version, contents, [("packages", identity)], pins, warnings)


def _look_at(context: Context, written: YamlValue) -> tuple[str, Contents]:
    """The version that the apply will leave (pinned, else installed and fitting, else newest), and what it brings."""
    source = source_of(written)
    known = context.locks.pin_of(written) or version_here(written, context.live.target)
    if source.kind == "git":
        remote = git.Remote(source.clone_url)
        commit = remote.fetch(known or source.wanted)
        return commit, _contents(context.disk, context, source, remote.checkout(commit))
    name, asked = source.alias_of or source.name, npm.Npm.of(context.live.target.agent_dir, context.project)
    version = known or npm.resolve(asked, name, source.wanted)
    with tempfile.TemporaryDirectory(prefix="reconcile-") as folder:
        root = npm.unpack(asked, name, version, os.path.realpath(folder))
        return version, _contents(REAL, context, source, root)


def _contents(disk: Disk, context: Context, source: Source, root: str) -> Contents:
    contents = {kind.section: brought_by(disk, source, root, kind, context.version) for kind in LOADED_BY_PI}
    scripts = {} if source.kind == "local" else as_map(read_manifest(root, disk=disk).get("scripts"))
    return contents | {"installScripts": [f"{name}: {scripts[name]}" for name in _INSTALL_SCRIPTS if name in scripts]}
