"""Moving a profile or a project into the throwaway home: what it reads stays put, and all that it writes goes inside.

Dummies stand in for the secrets and logins that a CI runner lacks, since pi hides a provider that has no key.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace

from reconciler.disk import Disk
from reconciler.documents.values import MISSING, KeyPath, as_map
from reconciler.documents.yaml_text import Node
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.installers.base import Effects
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model import contents
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location, Target
from reconciler.engine.store.writing import write_private
from reconciler.pi import files, project
from reconciler.pi.install.node_modules import MANIFEST
from reconciler.pi.interpolation import intended_variables, resolved_values
from reconciler.pi.secret_files import key_in
from reconciler.pi.sources import parse_source
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.profile.layers import Profile
from reconciler.secrets import redactor
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders, native
from reconciler.system.errors import Notice, ReconcileError
from reconciler.workflows.verify.throwaway import Throwaway


def rewritten(profile: Profile, change: Callable[[KeyPath, str], str]) -> Profile:
    """The profile with each string passed through `change`, and still on its line."""

    def visit(node: Node, keys: KeyPath) -> Node:
        if isinstance(node.value, str):
            return replace(node, value=change(keys, node.value))
        if not isinstance(node.value, dict | list):
            return node
        return node.with_children({key: visit(child, (*keys, key)) for key, child in node.children.items()})

    return Profile([layer._replace(root=visit(layer.root, ())) for layer in profile.layers])


def with_real_sources(profile: Profile) -> Profile:
    """Spell out each source's `~` while it means the real home. `pi` and `setups` go: we bring pi, and try one."""
    layers = []
    for layer in rewritten(profile, _source_spelt_out).layers:
        sections = {name: node for name, node in layer.root.children.items() if name not in ("pi", "setups")}
        if rules := sections.get("ownership"):  # A rule names a local package by its path.
            modes: dict[str | int, Node] = {_rule_spelt_out(str(at)): mode for at, mode in rules.children.items()}
            sections["ownership"] = rules.with_children(modes)
        layers.append(layer._replace(root=layer.root.with_children(sections)))
    return Profile(layers)


def _source_spelt_out(keys: KeyPath, text: str) -> str:
    is_source = keys[0] in SECTIONS and SECTIONS[str(keys[0])].names_source(keys[1:])
    bang = "!" if text.startswith("!") else ""
    return bang + folders.expand_home(text.removeprefix(bang)) if is_source else text


def _rule_spelt_out(address: str) -> str:
    section, _, rest = address.partition("/")
    return f"packages/{folders.expand_home(rest)}" if section == "packages" and rest else address


def moved_in(context: Context, claims: list[Claim], home: Throwaway) -> list[Claim]:
    """The claims, none of which now lands outside the throwaway home."""
    live, kept, moved = context.live, [], []
    for claim in claims:
        location = claim.location
        if location.kind is Kind.DEPENDENCIES and not _is_copied_in(location, claims, home, context):
            message = "lies among the profile's own files, where `verify` installs nothing"
            hint = "run `npm install` there first"
            context.warnings.append(Notice("not-verified", message, claim.address, claim.origin, hint))
            continue
        if location.kind in INSTALLATION_KINDS and location.kind is not Kind.DEPENDENCIES:
            kept.append(claim)
            continue
        path = os.path.normpath(live.path(location.file))
        place = home.place_for(path)
        claim = claim._replace(location=location._replace(file=live.file_key(place)))
        if place != path and (claim.value is MISSING or claim.mode is Mode.ABSENT):
            continue  # It removes something that only the real machine has.
        if place != path:
            moved.append(path)
        kept.append(claim)
    return [_following(claim, moved, home) for claim in _without_ways_out(context, kept)]


def _is_copied_in(dependencies: Location, claims: list[Claim], home: Throwaway, context: Context) -> bool:
    manifest = f"{dependencies.file}/{MANIFEST}"
    is_inside = folders.is_within(context.live.path(manifest), home.home)
    return is_inside or any(claim.location.file == manifest for claim in claims)


def _without_ways_out(context: Context, claims: list[Claim]) -> Iterator[Claim]:
    """A link leads to the real machine, so none may lie where we or pi would write through it."""
    live = context.live
    written = {live.path(claim.location.file) for claim in claims} | {live.state_dir}
    stores = [live.path(name) for name in files.OWN_STATE]
    for claim in claims:
        link = live.path(claim.location.file) if contents.is_link(claim.value) else None
        is_above_a_write = link and any(path.startswith(link + "/") for path in (*written, *stores))
        if is_above_a_write or (link and any(folders.is_within(link, store) for store in stores)):
            message = "is left out, since files would be written through this link"
            context.warnings.append(Notice("not-verified", message, claim.address, claim.origin))
        else:
            yield claim


def _following(claim: Claim, moved: list[str], home: Throwaway) -> Claim:
    """An entry of a settings array, such as `skills`, follows the files that were moved from under it."""
    _, file, path = claim.location
    if file != files.SETTINGS or len(path) != 2 or path[0] not in files.RESOURCE_ARRAYS or claim.value is MISSING:
        return claim
    folder = folders.absolute(path[1], home.agent_dir)
    if not any(folders.is_within(each, folder) for each in moved):
        return claim
    place = home.place_for(folder)
    return claim._replace(location=claim.location._replace(path=(path[0], place)), value=place)


DUMMY = "dummy-key"
_KEY = {"type": "api_key", "key": DUMMY}
_SUBSCRIPTION = {"type": "oauth", "access": DUMMY, "refresh": DUMMY, "expires": 2**52}
_TAKES_NO_KEY = ("openai-codex", "google-ai-ultra")


def fill_secrets(profile: Profile, home: Throwaway) -> tuple[Profile, dict[str, str], list[str]]:
    """Returns the profile with each `fromFile` at a dummy, the variables to add, and what the dummies stand in for."""
    key_file, variables, paths = f"{home.home}/.dummy-key", [], []
    write_private(key_file, DUMMY.encode())

    def stand_in(keys: KeyPath, text: str) -> str:
        if keys[-1] == "fromEnv" and keys[0] != "overlays":
            variables.append(text)
        elif keys[-1] == "fromFile" and keys[0] != "overlays":
            paths.append(text)
            return key_file
        return text

    profile = rewritten(profile, stand_in)
    for section in profile.mentions("providers") + profile.mentions("mcp"):
        variables += [name for _, text in resolved_values(section.value) for name in intended_variables(text)]
    missing = [name for name in dict.fromkeys(variables) if not os.environ.get(name, "").strip()]
    for name in variables:
        redactor.learn_secret(os.environ.get(name, "").strip())
    real_key_files = {folders.absolute(path, layer.folder) for path in paths for layer in profile.layers}
    redactor.learn_secret(*map(key_in, real_key_files))
    return profile, dict.fromkeys(missing, DUMMY), missing + list(dict.fromkeys(paths))


def log_in(context: Context, claims: list[Claim]) -> list[str]:
    """Do as `/login` would for each provider that the profile uses but does not define. Returns what was done."""
    defined = as_map(files.read_document(context.live.target.agent_dir, files.MODELS).get(("providers",)))
    built_in, named = context.release.providers, set(defined)
    for claim in claims:
        if claim.address[:2] in (("models", "default"), ("models", "enabled")) and isinstance(claim.value, str):
            provider, slash, _ = claim.value.partition("/")
            named |= {provider} if slash and not set(provider) & set("*?[") else built_in
    lacking = [name for name in named if name not in defined or (name in built_in and "apiKey" not in defined[name])]
    logins = {name: _SUBSCRIPTION if name in _TAKES_NO_KEY else _KEY for name in lacking}
    write_private(os.path.join(context.live.target.agent_dir, files.AUTH), json.dumps(logins).encode())
    return ["logins to built-in providers"] if built_in <= named else [f"login to {name}" for name in sorted(lacking)]


def copy_into(home: Throwaway, request: Request, sources: Disk | None) -> Target:
    """Only the folders that an apply may write in are copied. Links lead to the rest, which may be very large."""
    original, folder = request.target.project, os.path.join(home.home, "project")
    machine = EmptyMachine(request.target, sources)
    claims = prepare(request, Ledger(), machine).desired.claims
    paths = (os.path.realpath(machine.path(claim.location.file)) for claim in claims)
    written = {os.path.relpath(path, original).split("/")[0] for path in paths} | {
        project.FOLDER,
        project.SHARED_FOLDER,
    }

    def names_not_to_copy(parent: str, _names: list[str]) -> list[str]:
        return [".git", "node_modules", *(files.OWN_STATE if parent == request.target.root else ())]

    os.makedirs(f"{folder}/.git")  # pi looks for shared skills up to the repository's root.
    for entry in os.scandir(original):
        copy = os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False) and entry.name in written:
            shutil.copytree(entry.path, copy, symlinks=True, ignore=names_not_to_copy)
        elif entry.is_symlink() or (entry.is_file() and entry.name != ".git"):
            shutil.copy2(entry.path, copy, follow_symlinks=False)
        elif entry.name != ".git":
            native.link_or_copy(entry.path, copy)
    write_private(os.path.join(home.agent_dir, files.TRUST), json.dumps({folder: True}).encode())
    return Target(os.path.join(folder, project.FOLDER), home.agent_dir, folder, twin=original)


def install_packages(request: Request) -> list[Notice]:
    """Do as pi does when it starts online in a project that it trusts. Returns what failed."""
    live, failures = Live(request.target), []
    effects = Effects(request.network is Network.OFFLINE)
    for identity, entry in as_map(live.document(files.SETTINGS).keyed.get("packages")).items():
        text = files.package_source(entry)
        if text and parse_source(text, live.root).kind != "local":
            try:
                location = Location(Kind.PACKAGE, identity)
                INSTALLERS[Kind.PACKAGE].install(live, location, MISSING, PackageState(text), effects)
            except ReconcileError as error:
                failures += [notice._replace(address=("packages", identity)) for notice in error.notices]
    return failures
