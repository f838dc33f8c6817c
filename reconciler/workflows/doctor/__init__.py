"""Finding what is wrong with this machine's pi. Nothing is changed, and no key command or MCP server is run."""

from collections.abc import Iterator

from reconciler.engine.model.ledger import Ledger
from reconciler.engine.store.state import State, unfinished_run
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import learn_secrets
from reconciler.pi.setup import Setup
from reconciler.planning.project_effect import effect_of_project
from reconciler.sections.findings import FAULT, OK, WARNING, Finding, from_notice
from reconciler.system.errors import ReconcileError
from reconciler.system.progress import Progress, silently
from reconciler.workflows.doctor import on_disk, program


def examine(agent_dir: str, cwd: str, progress: Progress = silently) -> list[Finding]:
    ledger, state = _state(agent_dir)
    learn_secrets(agent_dir, ledger.secrets().values())
    pi, findings = program.installation(agent_dir)
    can_run = pi is not None and all(finding.status != FAULT for finding in findings)
    setup = Setup(agent_dir, cwd, pi)
    findings += [
        *on_disk.documents(setup),
        *on_disk.variables(setup),
        *on_disk.key_files(setup, ledger),
        *on_disk.locks(agent_dir),
        *on_disk.packages(setup),
        *on_disk.project(agent_dir, cwd),
        *_in_project(agent_dir, cwd, pi),
        *state,
    ]
    if pi and can_run:
        with progress("Asking pi what it sees"):
            findings += program.start_up(pi, agent_dir)
    return findings


def _in_project(agent_dir: str, cwd: str, pi: Pi | None) -> Iterator[Finding]:
    effect = effect_of_project(agent_dir, cwd, pi)
    yield from (from_notice("project", WARNING, notice) for notice in effect.warnings)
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
        return Ledger(), [from_notice("state", FAULT, notice) for notice in error.notices]
    findings = [from_notice("state", WARNING, notice) for notice in notices + unfinished_run(state)]
    if ledger.paused:
        findings.append(Finding("state", WARNING, f"healing is paused after {ledger.paused}", "run `reconcile`"))
    return ledger, findings
