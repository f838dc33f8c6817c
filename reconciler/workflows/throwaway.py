"""A home that lasts for one run, with its own pi. What a profile reads stays put, and all that it writes goes inside.

Dummies stand in for the secrets and logins that a CI runner lacks, since pi hides a provider that has no key.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from shlex import quote
from typing import NamedTuple

import nodesemver

from reconciler.disk import REAL, Disk
from reconciler.documents.values import MISSING, KeyPath, as_map
from reconciler.documents.yaml_text import Node
from reconciler.engine.installers import INSTALLERS
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Effects
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import INSTALLATION_KINDS, Kind, Location, Target
from reconciler.engine.store.writing import write_private
from reconciler.pi import facts, files, locate, project
from reconciler.pi.install import npm, program
from reconciler.pi.install.node_modules import MANIFEST
from reconciler.pi.interpolation import intended_variables, resolved_values
from reconciler.pi.launcher import Launcher, private_launcher
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import key_in
from reconciler.pi.sources import parse_source
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.profile.layers import Profile
from reconciler.secrets import redactor
from reconciler.sections.context import Context, Network
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders, native
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.progress import Progress

_OUTSIDE = ".outside"
# These would lead a program back to the real home, so the throwaway one does not inherit them.
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_NOT_INHERITED = (*_XDG_VARIABLES, "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")


class Throwaway(NamedTuple):
    home: str
    agent_dir: str
    pi: Pi
    real_home: str
    real_agent_dir: str

    def place_for(self, path: str) -> str:
        """Where in this home an absolute path goes."""
        if folders.is_within(path, self.home):
            return os.path.normpath(path)
        for real, ours in ((self.real_agent_dir, self.agent_dir), (self.real_home, self.home)):
            if folders.is_within(path, real):
                return os.path.normpath(os.path.join(ours, os.path.relpath(path, real)))
        return folders.below(f"{self.home}/{_OUTSIDE}", path)

    def shortened(self, text: str) -> str:
        """A message with its paths as they would be on a real machine."""
        for outside in (f"{self.home}/{_OUTSIDE}/", f"~/{_OUTSIDE}/"):
            text = text.replace(outside, "/")
        return text.replace(self.home, "~")


@contextmanager
def throwaway_home(launcher: Launcher, real_agent_dir: str) -> Iterator[tuple[Throwaway, dict[str, str]]]:
    """Gives the home, and the environment for a process that is to live in it."""
    with tempfile.TemporaryDirectory(prefix="reconcile-verify-") as scratch:
        scratch = os.path.realpath(scratch)
        home, tools = f"{scratch}/home", f"{scratch}/bin"
        agent_dir = folders.USUAL_AGENT_DIR.replace("~", home)
        os.makedirs(home)
        pi = program.write_launcher(launcher._replace(agent_dir=agent_dir), f"{tools}/pi")
        _write_git_shim(tools)
        changes = {
            "HOME": home,
            "XDG_CACHE_HOME": os.path.dirname(folders.cache_dir()),
            "RECONCILE_PI": pi.path,
            "PATH": os.pathsep.join([tools, *os.get_exec_path()]),
        }
        if folders.ON_WINDOWS:  # There pi and we go by USERPROFILE, and git by HOME, so git keeps the real home.
            changes |= {"USERPROFILE": folders.to_native(home), "HOME": os.environ.get("HOME") or folders.home()}
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        yield Throwaway(home, agent_dir, pi, folders.home(), real_agent_dir), inherited | changes


def _write_git_shim(folder: str) -> None:
    """git alone keeps the real home: its includes, credential helpers and .netrc all start from there."""
    if not folders.ON_WINDOWS and (git := shutil.which("git")):
        kept = {name: os.environ[name] for name in _XDG_VARIABLES if name in os.environ} | {"HOME": folders.home()}
        exports = "".join(f"export {name}={quote(value)}\n" for name, value in kept.items())
        script = f'#!/bin/sh\n{exports}exec {quote(os.path.abspath(git))} "$@"\n'
        folders.replace_file(f"{folder}/git", os.fsencode(script), 0o755)


def lend_npm_settings(root: str, other_root: str, other_home: str) -> dict[str, str]:
    """Let installs in another home reach the registries that those for `root` do. Returns the variables to set."""
    given = {name.lower(): value for name, value in os.environ.items() if name.lower().startswith("npm_config_")}
    config = folders.expand_home(given.get("npm_config_userconfig") or "~/.npmrc")
    # pnpm and bun look for the user's file in the home, whatever the variable says.
    for original, copy in ((config, f"{other_home}/.npmrc"), (f"{root}/{npm.NPMRC}", f"{other_root}/{npm.NPMRC}")):
        if os.path.isfile(original):
            folders.replace_file(copy, REAL.read(original) or b"", 0o600)
    settings = {"npm_config_userconfig": config, "npm_config_cache": "~/.npm"}
    for name, value in re.findall(r"(?m)^\s*(cache|cafile)\s*=\s*[\"']?(.*?)[\"']?\s*$", npm.text_of(config)):
        settings[f"npm_config_{name}"] = os.path.expandvars(value)
    return {name: folders.expand_home(given.get(name, value)) for name, value in settings.items()}


def downloads_dir() -> str:
    """Laid out as the data directory is: `pi/<version>`, and `node` where one had to be fetched."""
    return os.path.join(folders.cache_dir(), "verify")


def choose_release(profile: Profile, wanted: str | None, agent_dir: str, *, offline: bool) -> str:
    """`wanted`, else the pin. Without an exact pin: the installed pi or the newest that we know, if it fits."""
    spec = (wanted or profile.value("pi", "version") or "*").strip()
    source = parse_source(f"npm:{facts.PACKAGE}@{spec}", "/")
    version = spec.removeprefix("v") if source.is_exact else None
    if version is None and not wanted:
        installed = locate.find_and_identify(agent_dir)
        at_hand = [installed.version] if installed and installed.version else []
        supported = filter(facts.is_supported, [*at_hand, facts.NEWEST_KNOWN])
        version = next((each for each in supported if nodesemver.satisfies(each, spec)), None)
    if version is None and offline:
        raise failure("offline", f"only the registry knows which pi `{spec}` means", hint="give --pi an exact version")
    version = version or npm.resolve(npm.Npm.for_pi_itself(downloads_dir()), facts.PACKAGE, spec)
    if not facts.is_supported(version):
        raise failure("invalid-version", f"pi {version} is older than {facts.OLDEST}, the oldest that is supported")
    return version


def fetch_release(version: str, *, offline: bool, progress: Progress) -> Launcher:
    """The user's own private install serves as it is; any other release is kept in the cache."""
    own = private_launcher(folders.data_dir(), version, "")
    if program.runtime_is_ready(own.node) and locate.describe(own.script).version == version:
        return own
    return program.install_private(version, downloads_dir(), "", offline=offline, progress=progress)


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
