"""The doctor's checks of pi itself: its installation, its Node, and what it sees when it starts."""

import os
import re
from collections.abc import Iterator

from reconciler.pi import facts, files, locate, probe
from reconciler.pi.install import node
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import readable
from reconciler.sections.evidence import model_name
from reconciler.sections.findings import FAULT, OK, WARNING, Finding, from_notice
from reconciler.system import folders
from reconciler.system.errors import ReconcileError

_SOURCES = {"skill": "skills", "prompt": "templates", "extension": "extension commands"}
# For what pi prints as it starts.
_REMEDIES = (
    (r"No models match pattern", "take that pattern out of `enabledModels`, or give its provider a key or a login"),
    (r"Invalid thinking level", "correct the level after the `:` in `enabledModels`"),
    (r"\w+\.json\b|settings", "correct that file by hand; `reconcile rollback` undoes the last apply"),
)


def installation(agent_dir: str) -> tuple[Pi | None, list[Finding]]:
    try:
        pi = locate.identify(locate.require_pi(agent_dir))
    except ReconcileError as error:
        return None, [from_notice("pi", FAULT, error.notices[0]), _node(None)]
    version, short = pi.version, folders.contract_home(pi.path)
    told = {"path": pi.path, "version": version, "installer": pi.installer}
    found = Finding("pi", OK, f"{version or 'an unknown version'} at {short} (installer: {pi.installer})", facts=told)
    fix = pi.install_command(facts.NEWEST_KNOWN) or "pin a release in your profile, and run `reconcile`"
    if pi.package != facts.PACKAGE:
        found = _faulty(found, f"{pi.package} gets no new releases", f"uninstall it, and install {facts.PACKAGE}")
    elif version is None:
        found = _faulty(found, "it does not tell its version", fix)
    elif not facts.is_supported(version):
        found = _faulty(found, f"the oldest that is supported is {facts.OLDEST}", fix)
    findings = [found]
    if elsewhere := locate.looks_elsewhere(pi, agent_dir):
        findings.append(from_notice("pi", WARNING, elsewhere))
    # Other installers may bring a runtime of their own, and then starting pi is the test.
    uses_our_node = pi.node or pi.installer in ("npm", "pnpm", "yarn", "bun", "unknown", locate.OWN_INSTALLER)
    if uses_our_node:
        findings.append(_node(pi.node, is_private=pi.installer == "private"))
    return pi, findings


def _faulty(finding: Finding, reason: str, fix: str) -> Finding:
    return finding._replace(status=FAULT, message=f"{finding.message}: {reason}", fix=fix)


def _node(path: str | None, *, is_private: bool = False) -> Finding:
    runtime = node.node_at(path) if path else node.system_node()
    told = {"path": runtime and runtime.path, "version": runtime and runtime.version, "floor": facts.NODE_FLOOR}
    if runtime and runtime.runs_pi:
        return Finding("node", OK, f"{runtime.version}; pi needs {facts.NODE_FLOOR}", facts=told)
    if path and is_private:
        message = f"{folders.contract_home(path)} is gone, or older than {facts.NODE_FLOOR}"
        return Finding("node", FAULT, message, "run `reconcile`", told)
    return Finding("node", FAULT, node.shortfall(runtime), "install a newer Node, or use `install: private`", told)


def start_up(pi: Pi, agent_dir: str) -> Iterator[Finding]:
    try:
        seen = probe.look(pi, agent_dir)
    except OSError as error:
        yield Finding("start", FAULT, f"{error.filename}: {error.strerror}", "make it readable")
        return
    said = seen.last_words
    if seen.timed_out:
        yield Finding(
            "start", WARNING, f"not checked: {said}", "start pi yourself, or try again when the machine is idle"
        )
        return
    if not seen.is_up:
        fix = "fix or remove what it names; `reconcile rollback` undoes the last apply"
        yield Finding("start", FAULT, f"pi does not start: {said or 'it said nothing'}", fix)
        return
    counts = [f"{noun}: {sum(each.get('source') == key for each in seen.commands)}" for key, noun in _SOURCES.items()]
    yield Finding("start", OK, f"pi starts; {', '.join(counts)}")
    if said:
        yield Finding("start", WARNING, f"pi says: {said}", _remedy_for(said))
    yield _model(seen, agent_dir)
    if probe.can_ask(pi):
        yield from _resources(pi, agent_dir)
    else:
        message = "not checked: this pi has no library that could be asked which files it drops"
        yield Finding("resources", WARNING, message, "`reconcile inventory` lists them without pi")


def _remedy_for(said: str) -> str:
    usual = "an extension may print this; `pi --no-extensions` tells, and `pi config` switches one off"
    return next((remedy for sign, remedy in _REMEDIES if re.search(sign, said)), usual)


def _model(seen: probe.Answers, agent_dir: str) -> Finding:
    settings, model = readable(agent_dir, files.SETTINGS), seen.state.get("model") or {}
    chosen = model_name(model) if seen.models else "no model"
    wanted = f"{settings.get('defaultProvider')}/{settings.get('defaultModel')}"
    if settings.get("defaultModel") and chosen != wanted:
        is_offered = wanted in map(model_name, seen.models)
        fix = "add it to enabledModels" if is_offered else "check its name, and that its provider has a key or a login"
        if not settings.get("defaultProvider"):
            wanted, fix = settings["defaultModel"], "set defaultProvider too, and leave it out of defaultModel"
        return Finding("models", FAULT, f"pi starts with {chosen}, not the default {wanted}", fix)
    if not seen.models:
        return Finding("models", WARNING, "no model is available", "run /login in pi, or declare a provider with a key")
    return Finding("models", OK, f"{len(seen.models)} available; pi starts with {chosen}")


def _resources(pi: Pi, agent_dir: str) -> Iterator[Finding]:
    try:
        resources = probe.ask_loader(pi, agent_dir)
    except ReconcileError as error:
        yield Finding("resources", WARNING, str(error), "`reconcile inventory` lists them without pi")
        return
    loaded = {os.path.realpath(path) for paths in resources.loaded.values() for path in paths}
    for kind, path, message in resources.diagnostics:
        short = folders.contract_home(path)
        if kind == "collision":
            yield Finding("resources", WARNING, f"{short} is shadowed: {message}", "rename or remove one of the two")
        elif os.path.realpath(path) in loaded:
            yield Finding("resources", WARNING, f"{short}: {message}", "correct that file")
        else:
            yield Finding("resources", FAULT, f"pi drops {short}: {message}", "correct that file, or remove it")
