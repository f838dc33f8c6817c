"""Claude Code's PreToolUse hook. It runs before every Bash call, so it imports as little as it can."""

import contextlib
import json
import os
import sys

from reconciler.delegate import settings
from reconciler.delegate.guard import LOOSENS_GUARD, GuardRefusal
from reconciler.system import folders
from reconciler.system.errors import ReconcileError

_MOST_NAMED = 5  # how many of a script's reasons and allow patterns one answer spells out


def answer(agent_dir: str | None = None) -> int:
    """Print a denial, a question or nothing. It never approves, so Claude Code's own permissions still apply."""
    chosen = settings.Settings()
    try:
        event = json.load(sys.stdin.buffer)
        cwd = str(event.get("cwd") or os.getcwd())
        with contextlib.suppress(ReconcileError, OSError):  # A damaged file leaves the strict defaults.
            chosen = settings.in_force(cwd)
        refusal = _judge(event, cwd, folders.agent_dir(agent_dir), chosen)
        if refusal and refusal.rule == LOOSENS_GUARD:
            _say("ask", f"The pi guard asks: {refusal}.")
        elif refusal:
            _object(chosen.guard, [refusal, *refusal.others])
    except Exception as error:  # Claude Code would run the command if the hook merely failed
        reason = f"the call could not be judged ({type(error).__name__}: {error})"
        _object(chosen.guard, [GuardRefusal("cannot-judge", reason)])
    return 0


def _judge(event: dict[str, object], cwd: str, agent_dir: str, chosen: settings.Settings) -> GuardRefusal | None:
    if event.get("tool_name", "Bash") not in ("Bash", "Monitor"):
        return None
    from reconciler.delegate.guard.places import AllowedPlaces
    from reconciler.delegate.guard.shell import check_script

    arguments = event.get("tool_input")
    command = arguments.get("command") if isinstance(arguments, dict) else None
    if not isinstance(command, str):
        raise ValueError("the hook's input has no tool_input.command")
    try:
        check_script(
            command, cwd, AllowedPlaces(agent_dir), allowed=chosen.guard_allow, only_loosening=chosen.guard == "off"
        )
    except GuardRefusal as refusal:
        return refusal
    return None


def _object(mode: str, refusals: list[GuardRefusal]) -> None:
    if mode == "off":
        return
    reasons = list(dict.fromkeys(map(str, refusals)))
    reason = "; ".join(reasons[:_MOST_NAMED])
    if len(reasons) > _MOST_NAMED:
        reason += "; and more"
    if mode == "deny":
        lines = [f"Refused by the pi guard: {reason}. If it is needed, ask the user."]
    else:
        lines = [f"The pi guard asks: {reason}."]
    if patterns := list(dict.fromkeys(refusal.pattern for refusal in refusals if refusal.pattern)):
        options = " ".join(f"--guard-allow {_shown(pattern)}" for pattern in patterns[:_MOST_NAMED])
        lines.append(f"To allow this command from now on: reconcile delegate setup {options}")
    elif mode == "deny":
        lines.append("To be asked instead: reconcile delegate setup --guard ask")
    _say(mode, "\n".join(lines))


def _shown(pattern: str) -> str:
    """The pattern as one shell word, with a wildcard in place of any secret in it."""
    import shlex

    from reconciler.secrets.redactor import MASK, scrub

    return shlex.quote(scrub(pattern).replace(MASK, "*"))


def _say(decision: str, reason: str) -> None:
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    print(json.dumps({"hookSpecificOutput": output}))
