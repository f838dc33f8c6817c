"""The doctor's checks that need only the files."""

from __future__ import annotations

import os
from collections.abc import Iterator

from reconciler import folders
from reconciler.documents import parsing
from reconciler.documents.values import Json
from reconciler.engine.model.ledger import Ledger
from reconciler.errors import ReconcileError
from reconciler.pi import facts, files, lock, precedence, schemas, trust
from reconciler.pi.catalog import Catalog
from reconciler.pi.interpolation import intended_variables, key_file_of, resolved_values, variables_in
from reconciler.pi.locate import Pi
from reconciler.secrets import detect, machine
from reconciler.sections.mcp import ADAPTER
from reconciler.workflows.doctor.findings import FAULT, OK, WARNING, Finding, from_notice, typed
from reconciler.workflows.inventory import MISSING, package_holdings

_LOCKED = (files.SETTINGS, files.TRUST, files.AUTH)
_AUTH_LOCK_STALE_AFTER = 30


def documents(agent_dir: str, pi: Pi | None) -> Iterator[Finding]:
    for file in (*files.CONFIG_FILES, *files.CREDENTIAL_FILES):
        path = os.path.join(agent_dir, file)
        if not os.path.lexists(path):
            continue
        try:
            faults = list(_faults_in(agent_dir, file, pi))
        except ReconcileError as error:
            faults = [from_notice(file, FAULT, notice) for notice in error.notices]
        except OSError as error:
            faults = [Finding(file, FAULT, f"it cannot be read: {error.strerror}", f"check `ls -ld {typed(path)}`")]
        yield from faults or [Finding(file, OK, "parses")]


def _faults_in(agent_dir: str, file: str, pi: Pi | None) -> Iterator[Finding]:
    document = files.read_document(agent_dir, file)
    version, root = (pi.version or facts.NEWEST_KNOWN, pi.root) if pi else (facts.NEWEST_KNOWN, None)
    if document.data is None:
        yield Finding(file, FAULT, "it is a link to nothing", "restore what it led to, or delete the link")
    elif file == files.MODELS:
        value = document.get(())
        faults = list(schemas.faults(schemas.schema_for("models", version, root), value))
        for fault in map(schemas.fault_text, faults):
            yield Finding(file, FAULT, f"{fault}, so pi ignores the whole file", "correct that value")
        catalog = Catalog(version, root)
        for name, provider in () if faults else value["providers"].items():
            if reason := catalog.why_dropped(name, provider):
                yield Finding(file, FAULT, f"pi drops the provider {name}: {reason}", "complete it, or remove it")
    elif file == files.MCP and ADAPTER not in str(machine.readable(agent_dir, files.SETTINGS).get("packages")):
        if not facts.has(version, "mcp"):
            fix = f"move to pi {facts.SINCE['mcp']} or later, or install npm:{ADAPTER}"
            yield Finding(file, WARNING, f"pi {version} has no MCP, and ignores this file", fix)
            return
        try:
            parsing.parse(document.data, parsing.Dialect.STRICT)
        except parsing.DocumentError as error:
            raise files.unreadable(agent_dir, file, error) from None
        servers = document.get(("mcpServers",))
        for name, server in servers.items() if isinstance(servers, dict) else ():
            for fault in map(schemas.fault_text, schemas.server_faults(server)):
                yield Finding(file, FAULT, f"pi drops the server {name}: {fault}", "correct it, or remove it")


def variables(agent_dir: str) -> list[Finding]:
    findings, used = [], set()
    for file in machine.KEY_HOLDERS:
        for path, text in resolved_values(_in_use(machine.readable(agent_dir, file))):
            where, names = f"{'/'.join(path)} in {file}", variables_in(text)
            unset = [name for name in names if not os.environ.get(name)]
            used.update(names)
            if unset and set(unset) <= set(intended_variables(text)):
                for name in unset:
                    fix = f"export {name} in the shell that starts pi"
                    findings.append(Finding("variables", FAULT, f"{name} is not set, and {where} needs it", fix))
            elif unset:  # the name may be the tail of a literal key
                message = f"{where} holds a `$`, and pi reads what follows as a variable that is not set"
                findings.append(Finding("variables", FAULT, message, "export it, or write a literal `$` as `$$`"))
            elif detect.is_variable_name(text) and "env" not in path:
                message = f"{where} is the text {text}; pi does not read a variable of that name"
                findings.append(Finding("variables", WARNING, message, f'write "${text}"'))
    return findings or [Finding("variables", OK, f"set: {', '.join(sorted(used))}" if used else "none is needed")]


def _in_use(document: Json) -> Json:
    """Without the MCP servers that are switched off."""
    servers = document.get("mcpServers")
    if not isinstance(servers, dict):
        return document
    return {
        "mcpServers": {
            name: server
            for name, server in servers.items()
            if isinstance(server, dict) and server.get("enabled") is not False and server.get("disabled") is not True
        }
    }


def key_files(agent_dir: str, ledger: Ledger) -> list[Finding]:
    texts = {file: list(resolved_values(_in_use(machine.readable(agent_dir, file)))) for file in machine.KEY_HOLDERS}
    needed = {key_file_of(text) for values in texts.values() for _, text in values}
    paths = [f"{agent_dir}/{file}" for file in files.CREDENTIAL_FILES] + machine.key_files(agent_dir)
    paths += [os.path.join(agent_dir, location.file) for location in ledger.secrets()]
    findings = []
    for path in dict.fromkeys(paths):
        short = folders.contract_home(path)
        if path in needed and not (os.path.isfile(path) and os.path.getsize(path)):
            is_ours = folders.is_within(path, folders.state_dir())
            fix = "export its variable and run `reconcile`" if is_ours else "put the key in that file"
            findings.append(Finding("key files", FAULT, f"{short} is missing or empty", fix))
        elif mode := _loose_mode(path):
            message = f"{short} has mode {mode:o}, which lets others at it"
            findings.append(Finding("key files", FAULT, message, f"chmod 600 {typed(path)}"))
    for file in (files.MODELS, files.MCP):
        path = f"{agent_dir}/{file}"
        keys = [text for place, text in texts[file] if detect.is_secret_name(place[-1])]
        if any(map(detect.is_literal_secret, keys)) and (mode := _loose_mode(path)):
            message = f"{file} holds a key and has mode {mode:o}"
            findings.append(Finding("key files", WARNING, message, f"chmod 600 {typed(path)}"))
    present = sum(map(os.path.exists, set(paths)))
    return findings or [Finding("key files", OK, f"{present} found, all private" if present else "there are none")]


def _loose_mode(path: str) -> int | None:
    mode = os.stat(path).st_mode & 0o777 if os.path.isfile(path) else 0
    return mode if mode & 0o077 else None


def locks(agent_dir: str) -> list[Finding]:
    findings = []
    paths = [f"{agent_dir}/{file}" for file in _LOCKED]
    for file in dict.fromkeys([*paths, os.path.realpath(paths[-1])] if os.path.islink(paths[-1]) else paths):
        path, age = lock.lock_path(file), lock.lock_age(file) or 0
        short = folders.contract_home(path)
        if os.path.isfile(path):
            findings.append(Finding("locks", FAULT, f"{short} is a file, so pi can never take it", f"rm {typed(path)}"))
        elif age > (lock.STALE_AFTER if file in paths[:-1] else _AUTH_LOCK_STALE_AFTER):
            message = f"{short} is stale: the program that took it has gone"
            findings.append(Finding("locks", FAULT, message, f"rmdir {typed(path)}"))
    return findings or [Finding("locks", OK, "none is stale")]


def packages(agent_dir: str, cwd: str) -> list[Finding]:
    listed = [each for scope in precedence.scopes(agent_dir, cwd) for each in package_holdings(scope)]
    fix = "run `reconcile` or `pi install`, or drop it with `pi remove`"
    faults = [
        Finding("packages", FAULT, f"{each.name}: {each.detail}", fix) for each in listed if each.state == MISSING
    ]
    installed = sum(each.state == precedence.ACTIVE for each in listed)
    return faults or [Finding("packages", OK, f"{installed} installed")] * bool(installed)


def project(agent_dir: str, cwd: str) -> list[Finding]:
    if notice := trust.untrusted_notice(cwd, agent_dir):
        return [from_notice("project", WARNING, notice)]
    state = "is trusted" if trust.project_resources(cwd) else "has no resources of its own"
    return [Finding("project", OK, f"{folders.contract_home(cwd)} {state}")]
