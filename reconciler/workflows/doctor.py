"""Finding what is wrong with this machine's pi. Nothing is changed, and only `--online` runs a key command."""

import os
import re
from collections.abc import Iterator
from shlex import quote

from reconciler.disk import REAL
from reconciler.documents.values import Path, as_list, as_map
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.store.state import State, unfinished_run
from reconciler.pi import facts, files, locate, lock, mcp, precedence, probe, project, secret_files
from reconciler.pi.install import node
from reconciler.pi.interpolation import (
    intended_variables,
    key_file_of,
    program_of,
    resolved_values,
    variables_in,
    why_unresolved,
)
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import learn_secrets, readable
from reconciler.pi.setup import Setup
from reconciler.planning.project_effect import effect_of_project
from reconciler.secrets import detect
from reconciler.secrets.names import is_secret_name
from reconciler.sections import discovered, model_servers
from reconciler.sections.evidence import FAULT, OK, WARNING, Finding, model_name
from reconciler.sections.model_servers import Keys, Server, Trust
from reconciler.sections.registry import JSON_FILES, SECTION_OF_FILE, SECTIONS
from reconciler.servers.listing import ASSUMED, Listing, why_not_askable
from reconciler.system import folders, native, processes
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress, silently
from reconciler.system.wording import counted, did_you_mean


def examine(agent_dir: str, cwd: str, progress: Progress = silently, *, is_online: bool = False) -> list[Finding]:
    ledger, state = _state(agent_dir)
    learn_secrets(agent_dir, ledger.secrets().values())
    pi, findings = installation(agent_dir)
    can_run = pi is not None and all(finding.status != FAULT for finding in findings)
    setup = Setup(agent_dir, cwd, pi)
    findings += [
        *documents(setup),
        *variables(setup),
        *key_files(setup, ledger),
        *locks(agent_dir),
        *packages(setup),
        *_in_project(agent_dir, cwd, pi),
        *state,
    ]
    if pi and can_run:
        with progress("Asking pi what it sees"):
            findings += start_up(pi, agent_dir)
    if is_online:
        with progress("Asking each provider's server"):
            findings += _servers(agent_dir)
    return findings


def _from_notice(check: str, status: str, notice: Notice) -> Finding:
    return Finding(check, status, ": ".join(filter(None, [str(notice.origin or ""), notice.message])), notice.hint)


def _typed(path: str) -> str:
    """A path as it is typed into a shell."""
    short = folders.contract_home(path)
    return "~/" + quote(short[2:]) if short.startswith("~/") else quote(path)


def _in_project(agent_dir: str, cwd: str, pi: Pi | None) -> Iterator[Finding]:
    if untrusted := project.untrusted_notice(cwd, agent_dir):
        yield _from_notice("project", WARNING, untrusted)
    else:
        state = "is trusted" if project.project_resources(cwd) else "has no resources of its own"
        yield Finding("project", OK, f"{folders.contract_home(cwd)} {state}")
    effect = effect_of_project(agent_dir, cwd, pi)
    yield from (_from_notice("project", WARNING, notice) for notice in effect.warnings)
    if effect.overrides:
        when = "it overrides" if effect.is_trusted else "once trusted, it overrides"
        yield Finding("project", OK, f"{when} your {', '.join('/'.join(each) for each in effect.overrides)}")
    for notice in effect.violations:
        message = f"{'/'.join(notice.address)} in this project: {notice.message}"
        yield Finding("policy", FAULT if effect.is_trusted else WARNING, message, notice.hint)


def _state(agent_dir: str) -> tuple[Ledger, list[Finding]]:
    state = State(agent_dir)
    try:
        ledger, notices = state.load_ledger()
    except ReconcileError as error:
        return Ledger(), [_from_notice("state", FAULT, notice) for notice in error.notices]
    findings = [_from_notice("state", WARNING, notice) for notice in notices + unfinished_run(state)]
    if ledger.paused:
        findings.append(Finding("state", WARNING, f"healing is paused after {ledger.paused}", "run `reconcile`"))
    return ledger, findings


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
        return None, [_from_notice("pi", FAULT, error.notices[0]), _node(None)]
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
        findings.append(_from_notice("pi", WARNING, elsewhere))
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
        fix = "start pi yourself, or try again when the machine is idle"
        yield Finding("start", WARNING, f"not checked: {said}", fix)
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


def _model(seen: probe.ProbeResult, agent_dir: str) -> Finding:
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


def documents(setup: Setup) -> Iterator[Finding]:
    for file in JSON_FILES:
        path = os.path.join(setup.user.path, file)
        if not os.path.lexists(path):
            continue
        try:
            faults = list(_faults_in(setup, file))
        except ReconcileError as error:
            faults = [_from_notice(file, FAULT, notice) for notice in error.notices]
        except OSError as error:
            faults = [Finding(file, FAULT, f"it cannot be read: {error.strerror}", f"check `ls -ld {_typed(path)}`")]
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
    shell = native.shell_command('command -v -- "$1"')
    if "-c" not in shell:  # cmd.exe, where we have pi read a key file with `type`
        return program in ("cat", "type", "echo") or locate.which(program) is not None
    return processes.run([*shell, "sh", program], timeout=30).returncode == 0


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
        elif _lets_others_in(path):
            message = f"{short} is open to other users"
            findings.append(Finding("key files", FAULT, message, _how_to_make_private(path)))
    for file in (files.MODELS, files.MCP):
        path = f"{agent_dir}/{file}"
        keys = [text for place, text in texts[file] if is_secret_name(place[-1])]
        if any(map(detect.is_literal_secret, keys)) and _lets_others_in(path):
            message = f"{file} holds a key, and is open to other users"
            findings.append(Finding("key files", WARNING, message, _how_to_make_private(path)))
    present = sum(map(os.path.exists, set(paths)))
    return findings or [Finding("key files", OK, f"{present} found, all private" if present else "there are none")]


def _how_to_make_private(path: str) -> str:
    if folders.ON_WINDOWS:
        return f'icacls "{folders.to_native(path)}" /inheritance:r /grant:r *{native.user_id()}:F'
    return f"chmod 600 {_typed(path)}"


def _lets_others_in(path: str) -> bool:
    mode = os.stat(path).st_mode & 0o777 if os.path.isfile(path) else 0
    if mode and folders.ON_WINDOWS:  # Only an open file tells of its access list.
        mode = (REAL.read_with_mode(path) or (b"", 0))[1]
    return bool(mode & 0o077)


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
            findings.append(
                Finding("locks", FAULT, f"{short} is a file, so pi can never take it", f"rm {_typed(path)}")
            )
        elif age > longest_age:
            message = f"{short} is stale: the program that took it has gone"
            findings.append(Finding("locks", FAULT, message, f"rmdir {_typed(path)}"))
    return findings or [Finding("locks", OK, "none is stale")]


def packages(setup: Setup) -> list[Finding]:
    listed = setup.packages()
    fix = "run `reconcile` or `pi install`, or drop it with `pi remove`"
    missing = [each for each in listed if each.state == precedence.NOT_INSTALLED]
    faults = [Finding("packages", FAULT, f"{each.name}: {each.detail}", fix) for each in missing]
    installed = sum(each.state == precedence.ACTIVE for each in listed)
    return faults if faults or not installed else [Finding("packages", OK, f"{installed} installed")]


_APIS_WITH_A_LIST = (None, "openai-completions", "openai-responses", "anthropic-messages")


def _servers(agent_dir: str) -> Iterator[Finding]:
    """Each provider's key and model ids, checked against its server."""
    live, asked = Live(Target.agent(agent_dir)), []
    for name, provider in as_map(readable(agent_dir, files.MODELS).get("providers")).items():
        server = Server(name, as_map(provider))
        api = server.provider.get("api", "anthropic-messages" if name == "anthropic" else None)
        server = server._replace(provider=server.provider | {"api": api})
        if api not in _APIS_WITH_A_LIST or why_not_askable(server.provider.get("baseUrl")):
            yield _about_server(server, OK, "not asked: it has no baseUrl, or none at which we can list models")
        elif (keys := model_servers.keys_for(server, live, Trust.FULL)).lacking:
            yield _about_server(server, FAULT, model_servers.not_asked(server, keys).message, "give it its key")
        else:
            asked.append((server, keys))
    # A server that gives its list to anybody has proved nothing about the key.
    without_keys = [(server, Keys({}, ())) for server, _ in asked]
    answers = model_servers.ask(asked + without_keys, afresh=True)
    for (server, _), answer, to_anybody in zip(asked, answers, answers[len(asked) :], strict=False):
        if isinstance(answer, Notice):
            yield _about_server(server, FAULT, answer.message, answer.hint)
        else:
            key = "takes the key" if isinstance(to_anybody, Notice) else "wants no key for that, so none was checked"
            lists = f"{server.url} is {answer.kind}, lists {counted(len(answer.models), 'model')}, and {key}"
            yield _about_server(server, OK, lists)
            yield from _model_ids(server, answer)


def _model_ids(server: Server, answer: Listing) -> Iterator[Finding]:
    contexts = {}
    for row in map(as_map, as_list(server.provider.get("models"))):
        model = str(row.get("id"))
        if "baseUrl" in row or row.get("type", files.CHAT) != files.CHAT:
            continue
        if answer.find(model) is None:
            fix = did_you_mean(model, answer.models) or "remove it, or put it on the server"
            yield _about_server(server, FAULT, f"the server has no chat model `{model}`", fix)
            continue
        override = as_map(as_map(server.provider.get("modelOverrides")).get(model))
        contexts[model] = override.get("contextWindow", row.get("contextWindow"))
        if contexts[model] is None and "contextWindow" in (said := answer.find(model) or {}) and ASSUMED not in said:
            contexts[model] = facts.USUAL_CONTEXT
    for notice in discovered.concerns(server, answer, contexts):
        yield _about_server(server, WARNING, notice.message, notice.hint)


def _about_server(server: Server, status: str, message: str, fix: str = "") -> Finding:
    return Finding("servers", status, f"{server.name}: {message}", fix)
