"""Capturing a whole machine, or the part of it that some addresses name."""

from __future__ import annotations

import os
from collections.abc import Sequence

from reconciler import disk, folders
from reconciler.documents.values import Json, as_map
from reconciler.engine.machine.live import Live
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Pattern, escape
from reconciler.engine.store.state import State
from reconciler.errors import Address, Notice, ReconcileError, failure
from reconciler.pi import facts, files, locate
from reconciler.pi.launcher import parse_launcher, private_launcher
from reconciler.pi.resource_kinds import SUBAGENTS
from reconciler.pi.sources import has_package
from reconciler.profile.validation import did_you_mean
from reconciler.secrets.machine import screen_for
from reconciler.sections.pin import DEFAULT_LAUNCHER
from reconciler.workflows.init.copies import FileReader
from reconciler.workflows.init.documents import ValueReader, read_documents
from reconciler.workflows.init.proving import prove
from reconciler.workflows.init.tree import Capture, Copy, Withheld, walk


def capture_machine(agent_dir: str, targets: Sequence[str] = ()) -> Capture:
    """Nothing on the machine is changed. `targets` are files to capture beside the well-known ones."""
    capture, live = Capture(), Live(Target.agent(agent_dir))
    views = read_documents(live, capture)
    screen = screen_for(agent_dir, views.values(), State(agent_dir).load_ledger()[0].secrets().values())
    values = ValueReader(capture, screen, live)
    copies = FileReader(values)
    copies.gather(has_package(as_map(views[files.SETTINGS].get("packages")), SUBAGENTS.read_by), targets)
    values.read(views, _pin(capture, agent_dir))
    copies.keep_what_is_safe()
    prove(capture, agent_dir)
    capture.skipped = list(dict.fromkeys(capture.skipped))
    return capture


def capture_part(agent_dir: str, addresses: Sequence[str]) -> Capture:
    patterns = list(map(Pattern, addresses))
    whole = capture_machine(agent_dir, list(filter(None, (_target(agent_dir, each) for each in patterns))))
    chosen = {address for pattern in patterns for address in _readings(whole, pattern)}

    def concerns(notice: Notice) -> bool:
        return any(notice.address[: len(address)] == address for address in chosen)

    tree = _only(whole.tree, chosen, ())
    return Capture(tree, list(filter(concerns, whole.skipped)), list(filter(concerns, whole.warnings)))


def _pin(capture: Capture, agent_dir: str) -> str:
    """Pin the installed pi in the mode that leaves it as it is. Returns the release that the profile is for."""
    pi = locate.find_pi(agent_dir)
    version = locate.version_of(pi) if pi else None
    if pi is None or version is None:
        capture.tree["pi"] = Withheld({"version": facts.NEWEST_KNOWN, "install": "private"})
        return facts.NEWEST_KNOWN
    on_path = locate.pi_on_path()
    if pi.package != facts.PACKAGE:
        capture.skip("not-captured", ("pi",), f"this pi is the deprecated package {pi.package}")
    elif pi.command == private_launcher(folders.data_dir(), version, "")[:2] and _runs_on(pi, agent_dir):
        launcher = folders.contract_home(pi.path)
        capture.tree["pi"] = {"version": version, "install": "private"}
        if launcher != DEFAULT_LAUNCHER:
            capture.put("pi", "launcher", launcher)
    elif on_path and os.path.realpath(on_path.path) == os.path.realpath(pi.path):
        capture.tree["pi"] = {"version": version, "install": "global" if pi.installer == "npm" else "external"}
    else:
        capture.tree["pi"] = Withheld({"version": version, "install": "private"})
    return version


def _runs_on(pi: locate.Pi, agent_dir: str) -> bool:
    """Another agent directory's launcher is not this profile's to write."""
    launcher = parse_launcher(disk.read(pi.path) or b"")
    return launcher is not None and launcher.agent_dir == os.path.realpath(agent_dir)


def _target(agent_dir: str, pattern: Pattern) -> str | None:
    """The file or folder that an address below `files` names."""
    parts = pattern.text.removeprefix("/").replace("~1", "/").rstrip("/").split("/")
    for end in range(len(parts), 1, -1) if parts[0] == "files" else ():
        name = "/".join(parts[1:end])
        path = os.path.join(agent_dir, folders.expand_home(name))
        if os.path.isfile(path) or (end == len(parts) and os.path.isdir(path)):
            return name
    return None


def _readings(capture: Capture, pattern: Pattern) -> set[Address]:
    found = dict(walk(capture.tree))
    # A file in a skill, or a field of a package, comes with the rest of it.
    units = [at for at, value in found.items() if isinstance(value, Copy | Withheld) or at[:-1] == ("packages",)]
    readings = {reading for at in found if (reading := pattern.reading(at))}
    readings = {at[:2] if at[0] == "packages" else at for at in readings} or set(filter(pattern.lies_below, units))
    if len(readings) > 1:
        spellings = " or ".join("/" + "/".join(map(escape, reading)) for reading in sorted(readings))
        hint = f"write `~1` in place of a slash that is part of a name: {spellings}"
        raise failure("ambiguous-address", f"`{pattern.text}` has {len(readings)} readings", hint=hint)
    if readings:
        return readings
    reasons = [notice for notice in capture.skipped if pattern.covers(notice.address)]
    reasons += [notice for notice in capture.skipped if notice.address[1:] and pattern.lies_below(notice.address)]
    if reasons:
        raise ReconcileError(*reasons)
    hint = did_you_mean(pattern.text, map("/".join, found))
    raise failure("unknown-address", f"`{pattern.text}` matches nothing that can be captured here", hint=hint)


def _only(value: Json, chosen: set[Address], address: Address) -> Json:
    if address in chosen:
        return value
    wanted = {each[len(address)] for each in chosen if each[: len(address)] == address}
    return type(value)({key: _only(inner, chosen, (*address, key)) for key, inner in value.items() if key in wanted})
