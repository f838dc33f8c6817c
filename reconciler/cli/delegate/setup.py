"""`reconcile delegate setup`."""

import sys

import click

from reconciler.cli import output
from reconciler.cli.delegate.jobs import model_option, refuse_both, show
from reconciler.cli.options import json_and_agent_dir
from reconciler.delegate import gate, jobs, settings
from reconciler.delegate.sandbox import NAME, why_unavailable
from reconciler.delegate.workspace import find_workspace
from reconciler.pi import facts
from reconciler.report.notices import notice_json
from reconciler.system.errors import Notice, failure


@click.command()
@click.option("--install", is_flag=True, help="If pi is missing, install it without asking.")
@click.option("--enable-review-gate", "enable", is_flag=True, help="Review here whenever Claude Code stops.")
@click.option("--disable-review-gate", "disable", is_flag=True, help="Switch the review gate off here.")
@click.option("--guard", type=click.Choice(settings.GUARD_MODES), help="What the guard answers in Claude Code.")
@click.option("--guard-allow", "allow", multiple=True, metavar="PATTERN", help="Let Claude Code run such a command.")
@click.option("--guard-remove", "remove", multiple=True, metavar="PATTERN", help="Take an allow pattern back.")
@click.option("--sandbox", type=click.Choice(settings.SANDBOX_MODES), help="With `on`, reviews run commands in it too.")
@model_option
@json_and_agent_dir
def setup(
    install: bool,
    enable: bool,
    disable: bool,
    guard: str | None,
    allow: tuple[str, ...],
    remove: tuple[str, ...],
    sandbox: str | None,
    model: str | None,
    agent_dir: str,
    as_json: bool,
) -> int:
    """Check that jobs can run, and change settings.

    It checks Node, pi, the model and the sandbox.
    The review gate is set for this workspace. The guard and the sandbox are set for all of yours.
    """
    from reconciler.delegate import readiness

    refuse_both(enable_review_gate=enable, disable_review_gate=disable)
    workspace = find_workspace()
    before = settings.load()
    chosen = _changed(before, guard, allow, remove, sandbox)
    if enable or disable:
        gate.switch(workspace, enabled=enable)
    if chosen != before:
        settings.save(chosen)
    state = readiness.check(workspace, agent_dir, model)
    question = f"pi is missing. Install pi {facts.NEWEST_KNOWN} with `npm install -g`?"
    if state.can_install and (install or (sys.stdin.isatty() and not as_json and click.confirm(question, err=True))):
        readiness.install_pi(output.progress)
        state = readiness.check(workspace, agent_dir, model)
    sandbox_problem = why_unavailable()
    if chosen.sandbox == "on" and sandbox_problem:
        state.problems.append(sandbox_problem)

    # Changing the guard or switching something off must succeed even when no job could run.
    needs_no_job = disable or guard or allow or remove or sandbox in ("off", "auto")
    failed = bool(state.problems) and (enable or sandbox == "on" or not needs_no_job)
    found = {"node": state.node, "pi": state.pi, "model": state.model}
    gate_is_on = gate.is_enabled(workspace)
    data = {
        "status": "failed" if failed else "completed",
        "ready": not state.problems,
        **found,
        "review_gate": gate_is_on,
        "guard": chosen.guard,
        "guard_allow": list(chosen.guard_allow),
        "sandbox": chosen.sandbox == "on",
        "sandbox_mode": chosen.sandbox,
        "sandbox_available": sandbox_problem is None,
        "errors" if failed else "warnings": list(map(notice_json, state.problems)),
    }
    rows = [(name, value or "-") for name, value in found.items()]
    rows += [("review gate", "on" if gate_is_on else "off"), ("guard", chosen.guard)]
    rows += [("  allows", pattern) for pattern in chosen.guard_allow]
    rows.append(("sandbox", _sandbox_text(chosen.sandbox, sandbox_problem)))
    show(data, "\n".join(f"{name:<13}{value}" for name, value in rows), as_json)
    return 2 if failed else 0


def _changed(
    before: settings.Settings, guard: str | None, allow: tuple[str, ...], remove: tuple[str, ...], sandbox: str | None
) -> settings.Settings:
    from reconciler.delegate.guard.patterns import AllowPattern, are_same

    if allow or guard in ("ask", "off") or sandbox == "off":
        jobs.refuse_loosening_inside()
    patterns = list(before.guard_allow)
    for pattern in allow:
        try:
            AllowPattern(pattern)
        except ValueError as error:
            hint = "give each command of a chain its own --guard-allow"
            raise failure("bad-pattern", f"{pattern!r} is not an allow pattern: {error}", hint=hint) from None
        if not any(are_same(pattern, known) for known in patterns):
            patterns.append(pattern)
    for pattern in remove:
        if not any(are_same(pattern, known) for known in before.guard_allow):
            hint = "`reconcile delegate setup` lists them"
            raise failure("bad-pattern", f"{pattern!r} is not one of your allow patterns", hint=hint)
        patterns = [known for known in patterns if not are_same(pattern, known)]
    return settings.Settings(guard or before.guard, tuple(patterns), sandbox or before.sandbox)


def _sandbox_text(mode: str, problem: Notice | None) -> str:
    text = {"auto": "for --allow-bash", "on": "on", "off": "off, so --allow-bash gives commands all your rights"}[mode]
    if problem is None:
        return f"{text} ({NAME} is available)"
    if mode == "on":  # The problem is among the errors.
        return "on, but not available"
    return f"{text}; not available\n{'':13}{problem.message}\n{'':13}{problem.hint}"
