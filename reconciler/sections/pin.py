"""The `pi` section: which release, and who installs it."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from reconciler.capture.tree import Withheld
from reconciler.disk import REAL
from reconciler.documents.values import MISSING
from reconciler.engine.machine.live import Live
from reconciler.engine.model import contents
from reconciler.engine.model.claims import Blocker, Claim, Conditions, Traits
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.pi import facts, locate
from reconciler.pi.launcher import Launcher, launches, npm_layout, private_launcher, setup_launcher_path
from reconciler.profile.layers import YamlValue
from reconciler.sections.context import Context, Network
from reconciler.sections.project import SKIPPED
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling, VersionOf, always
from reconciler.system import folders, setups
from reconciler.system.errors import Notice

if TYPE_CHECKING:
    from reconciler.sections.upstream import Tracked

ADDRESS = ("pi", "version")
DEFAULT_LAUNCHER = "~/.local/bin/pi"
_USE_PRIVATE = "or set `install: private`"


def is_exact(version: str) -> bool:
    return bool(re.fullmatch(r"\d+\.\d+\.\d+(-[\w.]+)?", version))


def choose_target(context: Context, subset: Subset) -> None:
    """The pi that the plan is for: the pin, else the installed one, else the newest that we know."""
    installed = context.installed = context.live.pi
    agent_dir = context.live.target.agent_dir
    field = context.wanted(ADDRESS)
    pinned = field.value if field and subset.covers(ADDRESS) else None
    context.is_pinned = bool(pinned)
    if pinned and is_exact(pinned):
        context.version = pinned
    elif installed:
        context.version = installed.version or facts.NEWEST_KNOWN
    if installed and installed.version == context.version:
        context.pi_root = installed.root
    elif context.live.is_real:
        private = locate.describe(private_launcher(folders.data_dir(), context.version, "").script)
        context.pi_root = private.root if private else None
    if installed and installed.package != facts.PACKAGE and not pinned:
        context.warnings.append(_deprecated(installed))
    if installed and not context.project and (elsewhere := locate.looks_elsewhere(installed, agent_dir)):
        context.warnings.append(elsewhere)


def unchecked(context: Context) -> list[Notice]:
    """A notice of the checks that could not run because the installed pi's files cannot be read."""
    pi = context.installed
    if pi is None or pi.version not in (None, context.version) or context.release.has_catalog:
        return []
    what = "built-in model names" if context.pi_root else "built-in model names, key bindings and themes"
    message = f"{what} were not checked, since the files of the pi at {folders.contract_home(pi.path)} cannot be read"
    return [Notice("not-checked", message, hint="`reconcile verify` checks them on a copy of that release")]


def claims(context: Context) -> Iterator[Claim]:
    fields = context.profile.merged("pi")
    how, version = context.profile.value("pi", "install") or "global", fields.get("version")
    if version is None:
        if mentions := context.profile.mentions("pi"):
            context.error("invalid-profile", "is required", ADDRESS, mentions[-1], "leave `pi` out to leave pi alone")
        return
    setup = context.live.target.setup
    if setup and _has_own_version(context, version):
        how = "private"
    if not _is_sound(context, how, version) or not context.wants(ADDRESS, version):
        return
    if context.project:
        for key in sorted(fields.keys() - {"version"}):
            message = "a project installs no pi; `version` only names the release to check for"
            context.skip(SKIPPED, message, ("pi", key), fields[key])
        return
    if setup and how != "private":
        return  # The machine's one pi is the main setup's to install.
    launcher = context.resolve(context.profile.value("pi", "launcher") or DEFAULT_LAUNCHER)
    launcher = launcher.removesuffix(folders.SCRIPT_ENDING) + folders.SCRIPT_ENDING
    launcher = setup_launcher_path(setup) if setup else launcher
    from reconciler.engine.installers.pi import PiInstaller

    location = Location(Kind.PI, how, (launcher,) if how == "private" else ())
    live = context.live
    found = PiInstaller().observe(live, location, version.value) if live.is_real else version.value
    obstacle = None if found == version.value else _obstacle(context, how, version.value, found)
    blocker = obstacle and Blocker(obstacle._replace(address=ADDRESS, origin=version.origin), stops_run=True)
    pin = Claim(ADDRESS, location, version.value, version.origin, version.layer.rank, traits=Traits(permanent=True))
    yield pin._replace(conditions=Conditions(blocker=blocker))

    library = context.live.library
    record = pin._replace(
        address=(*ADDRESS, "record"),
        location=Location(Kind.FILE, context.live.file_key(locate.launcher_record(context.root))),
        value=library.keep_file(os.fsencode(launcher)) if how == "private" else MISSING,
        traits=Traits(permanent=not setup, hidden=True),
        conditions=Conditions(takes_over=True),
    )
    yield record
    if how == "private" and not setup:
        text = _launcher_text(context, private_launcher(folders.data_dir(), version.value, live.real_root), launcher)
        script = contents.file_value(library.keep(os.fsencode(text)), folders.RUNNABLE)
        when = Conditions(takes_over=_is_our_launcher(live, launcher))
        place = Location(Kind.NODE, context.live.file_key(launcher))
        yield pin._replace(address=(*ADDRESS, "launcher"), location=place, value=script, conditions=when)
        if live.is_real and not _path_leads_to(launcher):
            short = folders.contract_home(launcher)
            hint = f"run it as {short}, or put its folder first on PATH"
            context.warn("not-on-path", "the command `pi` does not lead to this pi", ADDRESS, version, hint)


def _has_own_version(context: Context, version: YamlValue) -> bool:
    """Whether a setup wants another release than the main one has."""
    shared = (each for each in context.profile.mentions("pi") if not (each.layer.setup or each.layer.is_personal))
    versions = [written.value for each in shared if (written := each.get("version"))]
    return versions[-1:] != [version.value] and is_exact(version.value)


def _launcher_text(context: Context, launcher: Launcher, path: str) -> str:
    if context.profile.setups():
        return launcher.text(path, setups.setups_dir(context.root))
    fixed, live = launcher.text(), context.live
    # One with fixed paths does its job where it is, so it is no difference.
    is_there = live.disk.is_file(path) and live.disk.read(path) == os.fsencode(fixed)
    return fixed if is_there else launcher.text(path)


def _is_sound(context: Context, how: str, version: YamlValue) -> bool:
    problem, hint = "", ""
    if is_exact(version.value):
        if not facts.is_supported(version.value):
            problem = f"pi {version.value} is older than {facts.OLDEST}, the oldest that is supported"
    elif how != "external" and not context.project:
        problem = f'expected an exact version, such as "{facts.NEWEST_KNOWN}"'
        hint = "a range needs `install: external`"
    else:
        import nodesemver

        problem = "" if nodesemver.valid_range(version.value, False) else "expected a version or an npm range"
    if problem:
        context.error("invalid-version", problem, ADDRESS, version, hint)
    return not problem


def _obstacle(context: Context, how: str, version: str, found: object) -> Notice | None:
    from reconciler.pi.install import node

    on_path = locate.pi_on_path()
    if how == "private":
        is_downloaded = REAL.exists(private_launcher(folders.data_dir(), version, "").script)
        if context.network is Network.OFFLINE and not is_downloaded:
            return Notice("offline", f"pi {version} is not downloaded yet", hint="run once without --offline")
        if node.can_fetch_node() or node.usable_node(folders.data_dir()):
            return None
        return Notice("node-too-old", node.shortfall(node.system_node()), hint=node.EXTRA_HINT)
    if on_path and on_path.package != facts.PACKAGE:
        return _deprecated(on_path)
    remedy = on_path and on_path.install_command(version)
    if how == "external":
        there = "there is no pi" if found is MISSING else f"pi {found} is"
        return Notice("pi-mismatch", f"the profile wants pi {version}, and {there} on PATH", hint=remedy or "")
    if on_path and on_path.installer == "private":
        message = f"the pi on PATH is the private launcher {folders.contract_home(on_path.path)}"
        return Notice("other-installer", message, hint=f"delete it, {_USE_PRIVATE}")
    if on_path and on_path.installer != "npm":
        message = f"the pi on PATH ({on_path.path}) was installed by {on_path.installer}, and npm would add a second"
        hint = f"run `{remedy}` and set" if remedy else "update it yourself and set"
        return Notice("other-installer", message, hint=f"{hint} `install: external`, {_USE_PRIVATE}")
    runtime = node.system_node()
    if not (runtime and runtime.runs_pi and locate.which("npm")):
        message = "npm is not on PATH" if runtime and runtime.runs_pi else node.shortfall(runtime)
        hint = f"install Node {facts.NODE_FLOOR} or later and its npm, {_USE_PRIVATE}"
        return Notice("node-too-old", message, hint=hint)
    if context.network is Network.OFFLINE:
        return Notice("offline", f"installing pi {version} needs the network", hint="run again without --offline")
    return _prefix_obstacle(on_path) if context.applying else None


def _prefix_obstacle(on_path: locate.Pi | None) -> Notice | None:
    from reconciler.pi.install.program import global_prefix

    prefix = REAL.real_path(global_prefix())
    programs, packages = npm_layout(prefix)
    if on_path and not folders.is_within(REAL.real_path(on_path.root or on_path.path), os.path.dirname(packages)):
        message = f"npm installs into {prefix}, but the pi on PATH is {on_path.path}"
        return Notice("other-installer", message, hint=f"use the npm that installed that pi, {_USE_PRIVATE}")
    if not on_path and not _path_leads_to(f"{programs}/pi{folders.SCRIPT_ENDING}"):
        message = f"npm installs into {programs}, which is not on PATH"
        return Notice("not-on-path", message, hint=f"add it to PATH, {_USE_PRIVATE}")
    folder = next(filter(os.path.exists, folders.upwards(packages)))
    if not os.access(folder, os.W_OK):
        hint = f"give npm a prefix of your own (`npm config set prefix ~/.local`), {_USE_PRIVATE}"
        return Notice("read-only", f"{folder} is not writable, and reconcile never uses sudo", hint=hint)
    return None


def _deprecated(pi: locate.Pi) -> Notice:
    message = f"the installed pi is the deprecated package {pi.package}, which gets no new releases"
    hint = f"run `npm uninstall -g {pi.package}`; pi is now {facts.PACKAGE}"
    return Notice("deprecated-package", message, ADDRESS, hint=hint)


def _is_our_launcher(live: Live, path: str) -> bool:
    return live.is_real and not live.disk.is_link(path) and launches(path, live.real_root)


def _path_leads_to(launcher: str) -> bool:
    for folder in os.get_exec_path():
        command = os.path.join(folder, "pi" + folders.SCRIPT_ENDING)
        if REAL.real_path(command) == REAL.real_path(launcher):
            return True
        if REAL.is_file(command):
            return False
    return False


def capture(reader: MachineReader) -> None:
    """Pin the installed pi in the mode that leaves it as it is. Where there is no such mode, only suggest a pin."""
    pi, tree = reader.pi, reader.capture.tree
    if reader.capture.is_project:
        tree["pi"] = Withheld({"version": reader.release.version})
        return
    if reader.live.target.setup:  # The machine's one pi is the main setup's to pin.
        return
    on_path = locate.pi_on_path()
    tree["pi"] = Withheld({"version": reader.release.version, "install": "private"})
    if pi is None or (version := pi.version) is None:
        return
    is_private = pi.command == private_launcher(folders.data_dir(), version, "")[:2]
    if pi.package != facts.PACKAGE:
        del tree["pi"]
        reader.capture.skip("not-captured", ("pi",), f"this pi is the deprecated package {pi.package}")
    elif is_private and launches(pi.path, reader.live.real_root):
        tree["pi"] = {"version": version, "install": "private"}
        if (launcher := folders.contract_home(pi.path).removesuffix(folders.SCRIPT_ENDING)) != DEFAULT_LAUNCHER:
            tree["pi"]["launcher"] = launcher
    elif on_path and REAL.real_path(on_path.path) == REAL.real_path(pi.path):
        tree["pi"] = {"version": version, "install": "global" if pi.installer == "npm" else "external"}


def _tracked(context: Context, _version_of: VersionOf) -> Iterator["Tracked"]:
    from reconciler.pi.install.npm import Npm
    from reconciler.sections.upstream import Tracked, of_npm

    written = tuple(filter(None, [context.wanted(ADDRESS)]))
    found = context.live.pi
    installed = found.version if found else None
    spec = written[0].value if written else installed
    if written or (spec and not context.project):  # The pi on this machine is not a project's to update.
        spec = str(spec)
        current = spec if is_exact(spec) else installed
        ask = partial(of_npm, Npm.for_pi_itself(), facts.PACKAGE, spec, current)
        yield Tracked((ADDRESS,), "pi", written, current, False, ask)


SECTION = Section(
    "pi",
    claims,
    Spelling(
        capture,
        comment="The pinned release. Without this section the installation is left alone.",
        indivisible=1,
        tracked=_tracked,
        comment_in_project="The release to check for.",
        summary=lambda things: f"pi {things['version']}",
    ),
    Inspecting(describe=lambda thing: thing.installed or None, bookkeeping={"launcher": "its launcher"}),
    needs_restart=True,
    can_stop_pi=always,
)
