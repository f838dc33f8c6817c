"""What the Claude Code plugin calls."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.failures import notices_of
from reconciler.cli.options import agent_dir_option
from reconciler.delegate import gate, pre_tool_use
from reconciler.delegate import typed as typed_text
from reconciler.delegate.workspace import find_workspace
from reconciler.errors import failure
from reconciler.secrets.redactor import mask_value


@click.group()
def hook() -> None:
    """Answer a Claude Code hook, given on stdin."""


@hook.command("pre-tool-use")
@agent_dir_option
def guard_bash(agent_dir: str) -> int:
    """Deny a Bash call that the guard refuses."""
    return pre_tool_use.answer(agent_dir)


@hook.command("user-prompt-expansion")
@agent_dir_option
def keep_typed(agent_dir: str) -> None:
    """Keep what was typed after a /pi: command."""
    event = _read_event("session_id", "command_name")
    typed_text.leave(event["session_id"], event["command_name"].removeprefix("pi:"), event.get("command_args") or "")


@hook.command()
@agent_dir_option
def stop(agent_dir: str) -> None:
    """Run the review gate, where it is on."""
    try:
        event = _read_event()
        answer = (
            None if event.get("stop_hook_active") else gate.answer_stop(find_workspace(event.get("cwd")), agent_dir)
        )
    except Exception as error:  # our exit code for errors, 2, would keep Claude from stopping
        answer = {"systemMessage": f"pi did not review the changes: {notices_of(error)[0].message}"}
    if answer:
        output.say_json(mask_value(answer), one_line=True)


@click.command(hidden=True)
@click.argument("name")
@click.argument("session")
@click.pass_context
def typed(context: click.Context, name: str, session: str) -> Any:
    """Run the /pi: command NAME with what was typed after it in the Claude Code session SESSION."""
    text = typed_text.collect(session, name)
    group = context.parent
    assert group and isinstance(group.command, click.Group)
    _, command, _ = group.command.resolve_command(group, [name])
    assert command
    valued = [flag for p in command.params if isinstance(p, click.Option) and not p.is_flag for flag in p.opts]
    arguments = typed_text.as_arguments(text, valued, ends_in_prose=any(p.nargs == -1 for p in command.params))
    os.environ["CLAUDE_CODE_SESSION_ID"] = session  # `transfer` finds the transcript by it
    with command.make_context(name, arguments, group) as inner:
        return command.invoke(inner)


def _read_event(*required: str) -> dict[str, Any]:
    try:
        event = json.load(sys.stdin.buffer)
    except ValueError:
        event = None
    if not isinstance(event, dict) or not all(isinstance(event.get(name), str) for name in required):
        raise failure("hook-input", "standard input is not the JSON that Claude Code gives this hook")
    return event
