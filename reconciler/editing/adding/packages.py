"""Declaring a package, and looking at what it brings without running any of it."""

from reconciler import git
from reconciler.documents.yaml_text import Node
from reconciler.editing import pinning
from reconciler.editing.adding.sources import Added, PackageToAdd, spelt_for, warn_if_outside
from reconciler.editing.editor import declare
from reconciler.editing.session import Editing
from reconciler.engine.model.claim_values import PackageState
from reconciler.pi.install import npm
from reconciler.pi.install.trees import as_text, can_have_one
from reconciler.pi.sources import parse_source
from reconciler.planning.lock import version_here
from reconciler.planning.package_contents import NOTHING
from reconciler.profile.layers import YamlValue
from reconciler.profile.lockfile import exact_release, lock_key
from reconciler.report.new_code import INSTALL_SCRIPT
from reconciler.sections.context import Context, Network
from reconciler.sections.packages import identity_of, locked_state, source_of
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError


def add_package(editing: Editing, package: PackageToAdd) -> Added:
    """A package that is declared already gets the new version or ref where it stands."""
    context, layer, source = editing.context_now(), editing.layer_for_new(), parse_source(package.text, "/")
    text = package.text
    if source.kind == "local":
        warn_if_outside(editing, text := spelt_for(layer, source.name))
        text = text if text.startswith(".") or folders.is_anchored(text) else f"./{text}"
    written = YamlValue(layer, Node(text, (0, 0)))
    identity = source_of(written).identity
    sources = [item.get("source") or item for item in context.profile.items("packages")]
    old = next((each for each in reversed(sources) if identity_of(context, each) == identity), None)
    if old and (old.value == text or source.wanted is None):
        written, source = old, source_of(old)
    else:
        declare(editing, ("packages", identity, "source"), text, editing.writable(old.layer) if old else layer)

    version, contents = None, NOTHING
    if source.kind == "local":
        contents = editing.reviewer.look_at(context, PackageState(source.name))
    elif context.network is not Network.OFFLINE:
        try:
            with editing.progress(f"Looking at {written.value}"):
                version, state = _what_will_come(editing, context, written)
                contents = editing.reviewer.look_at(context, state, also_for=locked_state(context, written))
        except ReconcileError as error:
            if editing.request.applying or error.notices[0].code != "cannot-run":
                raise
            editing.warnings.append(Notice("not-looked-at", f"what {text} brings is unknown: {error}"))
    scripts = [
        each.command if each.name == source.name else f"{each.name} {each.command}".rstrip()
        for each in contents.runs
        if each.kind == INSTALL_SCRIPT
    ]
    if version:
        editing.versions[lock_key(written)] = version
    return Added(written.value, contents.loads | {"installScripts": scripts}, [("packages", identity)], version)


def _what_will_come(editing: Editing, context: Context, written: YamlValue) -> tuple[str, PackageState]:
    """The version that the apply will leave (pinned, else installed and fitting, else newest), with its tree."""
    source = source_of(written)
    known = context.locks.pin_of(written) or version_here(written, context.live.target)
    if source.kind == "git":
        commit = git.Remote(source.clone_url).fetch(known or source.wanted)
        return commit, PackageState(source.at(commit))
    asked = npm.Npm.of(context.live.target.agent_dir, context.project)
    if not known and source.is_exact and can_have_one(source):
        known = str(source.wanted).removeprefix("v")
    version = known or npm.resolve(asked, source.alias_of or source.name, source.wanted)
    release = exact_release(written, version)
    tree = context.locks.tree_of(written) or (release and pinning.tree_for(editing, written, release))
    return version, PackageState(source.at(version) if release else written.value, tree=as_text(tree or {}))
