"""The doctor's checks that need only the files."""

import os
from collections.abc import Iterator

from reconciler.documents.values import Path, as_map
from reconciler.engine.model.ledger import Ledger
from reconciler.pi import files, lock, mcp, precedence, secret_files, trust
from reconciler.pi.interpolation import (
    intended_variables,
    key_file_of,
    program_of,
    resolved_values,
    variables_in,
    why_unresolved,
)
from reconciler.pi.setup import Setup
from reconciler.secrets import detect
from reconciler.secrets.names import is_secret_name
from reconciler.sections.findings import FAULT, OK, WARNING, Finding, from_notice, typed
from reconciler.sections.registry import SECTION_OF_FILE, SECTIONS
from reconciler.system import folders, processes
from reconciler.system.errors import ReconcileError


def documents(setup: Setup) -> Iterator[Finding]:
    for file in dict.fromkeys((*files.CONFIG_FILES, *SECTION_OF_FILE, *files.CREDENTIAL_FILES)):
        path = os.path.join(setup.user.path, file)
        if not os.path.lexists(path):
            continue
        try:
            faults = list(_faults_in(setup, file))
        except ReconcileError as error:
            faults = [from_notice(file, FAULT, notice) for notice in error.notices]
        except OSError as error:
            faults = [Finding(file, FAULT, f"it cannot be read: {error.strerror}", f"check `ls -ld {typed(path)}`")]
        yield from faults or [Finding(file, OK, "parses")]


def _faults_in(setup: Setup, file: str) -> Iterator[Finding]:
    document = files.read_document(setup.user.path, file)
    if document.data is None:
        yield Finding(file, FAULT, "it is a link to nothing", "restore what it led to, or delete the link")
    elif file in SECTION_OF_FILE:
        yield from SECTIONS[SECTION_OF_FILE[file]].inspecting.diagnose(setup, document)


def variables(setup: Setup) -> list[Finding]:
    findings, used = [], set()
    for file in folders.KEY_HOLDERS:
        for path, text in _values_in_use(setup, file):
            where, names = f"{'/'.join(path)} in {file}", variables_in(text)
            unset = [name for name in names if not os.environ.get(name)]
            used.update(names)
            if unset and set(unset) <= set(intended_variables(text)):
                for name in unset:
                    fix = f"export {name} in the shell that starts pi"
                    findings.append(Finding("variables", FAULT, f"{name} is not set, and {where} needs it", fix))
            elif unset:  # The name may be part of a literal key, so it is not shown.
                message = f"{where} holds a `$`, and pi reads what follows as a variable that is not set"
                findings.append(Finding("variables", FAULT, message, "export it, or write a literal `$` as `$$`"))
            elif unresolved := why_unresolved(text):
                status = WARNING if "env" in path else FAULT  # A server that `op run` starts does resolve it.
                findings.append(Finding("variables", status, f"{where}: {unresolved[0]}", unresolved[1]))
            elif (program := program_of(text)) and not _shell_finds(program):
                message, fix = f"{where} runs {program}, which is not on PATH", "install it, or correct the command"
                findings.append(Finding("variables", FAULT, message, fix))
            elif detect.is_variable_name(text) and "env" not in path:
                message = f"{where} is the text {text}; pi does not read a variable of that name"
                findings.append(Finding("variables", WARNING, message, f'write "${text}"'))
    return findings or [Finding("variables", OK, f"set: {', '.join(sorted(used))}" if used else "none is needed")]


def _shell_finds(program: str) -> bool:
    """The shell is asked, since it has commands and keywords of its own. The program is not run."""
    return processes.run(["/bin/sh", "-c", 'command -v -- "$1"', "sh", program], timeout=30).returncode == 0


def _values_in_use(setup: Setup, file: str) -> list[tuple[Path, str]]:
    """What pi resolves in a file, without the MCP servers that are switched off."""
    document = secret_files.readable(setup.user.path, file)
    servers = as_map(document.get(mcp.SERVERS))
    unused = [(mcp.SERVERS, name) for name, server in servers.items() if mcp.is_switched_off(server, setup.mcp_reader)]
    return [(path, text) for path, text in resolved_values(document) if path[:2] not in unused]


def key_files(setup: Setup, ledger: Ledger) -> list[Finding]:
    agent_dir, texts = setup.user.path, {file: _values_in_use(setup, file) for file in folders.KEY_HOLDERS}
    needed = {key_file_of(text) for values in texts.values() for _, text in values}
    paths = [f"{agent_dir}/{file}" for file in files.CREDENTIAL_FILES] + secret_files.key_files(agent_dir)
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
        keys = [text for place, text in texts[file] if is_secret_name(place[-1])]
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
    auth = f"{agent_dir}/{files.AUTH}"
    stale_after = {f"{agent_dir}/{file}": lock.STALE_AFTER for file in (files.SETTINGS, files.TRUST)}
    stale_after[auth] = lock.AUTH_STALE_AFTER
    if os.path.islink(auth):  # Its lock may also lie beside the file that the link leads to.
        stale_after.setdefault(os.path.realpath(auth), lock.AUTH_STALE_AFTER)
    for file, longest_age in stale_after.items():
        path, age = lock.lock_path(file), lock.lock_age(file) or 0
        short = folders.contract_home(path)
        if os.path.isfile(path):
            findings.append(Finding("locks", FAULT, f"{short} is a file, so pi can never take it", f"rm {typed(path)}"))
        elif age > longest_age:
            message = f"{short} is stale: the program that took it has gone"
            findings.append(Finding("locks", FAULT, message, f"rmdir {typed(path)}"))
    return findings or [Finding("locks", OK, "none is stale")]


def packages(setup: Setup) -> list[Finding]:
    listed = setup.packages()
    fix = "run `reconcile` or `pi install`, or drop it with `pi remove`"
    faults = [
        Finding("packages", FAULT, f"{each.name}: {each.detail}", fix)
        for each in listed
        if each.state == precedence.NOT_INSTALLED
    ]
    installed = sum(each.state == precedence.ACTIVE for each in listed)
    return faults if faults or not installed else [Finding("packages", OK, f"{installed} installed")]


def project(agent_dir: str, cwd: str) -> list[Finding]:
    if notice := trust.untrusted_notice(cwd, agent_dir):
        return [from_notice("project", WARNING, notice)]
    state = "is trusted" if trust.project_resources(cwd) else "has no resources of its own"
    return [Finding("project", OK, f"{folders.contract_home(cwd)} {state}")]
