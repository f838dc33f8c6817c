"""The commands for Claude Code: the plugin's hooks, and `transfer`."""

import json
import os
import shlex
import sys
from typing import Any

import click

from reconciler.cli import output
from reconciler.cli.delegate.jobs import model_option, show, thinking_option
from reconciler.cli.options import agent_dir_option, json_and_agent_dir
from reconciler.delegate import gate, pre_tool_use
from reconciler.delegate import typed as typed_text
from reconciler.delegate.transcript import find_transcript, read_conversation, write_session
from reconciler.delegate.workspace import find_workspace
from reconciler.secrets.redactor import mask_value
from reconciler.system import folders
from reconciler.system.errors import failure, notices_of
from reconciler.system.wording import counted


@click.group()
def hook() -> None:
    """Answer a Claude Code hook, given on stdin."""


@hook.command("pre-tool-use")
@agent_dir_option
def guard_bash(agent_dir: str) -> int:
    """Deny a Bash call that the guard refuses, or ask the user."""
    return pre_tool_use.answer(agent_dir)


@hook.command("user-prompt-expansion")
@agent_dir_option
def keep_typed(agent_dir: str) -> None:
    """Keep what was typed after a /pi: command."""
    event = _read_event("session_id", "command_name")
    name = event["command_name"].removeprefix("pi:")
    ticket = typed_text.leave(event["session_id"], name, event.get("command_args") or "")
    if name in typed_text.RUN_BY_AN_AGENT:
        note = f"The command for this /pi:{name}, with its ticket, is:\nreconcile delegate typed {name} {ticket}\n"
        answer = {"hookEventName": "UserPromptExpansion", "additionalContext": note}
        output.say_json({"hookSpecificOutput": answer}, one_line=True)


@hook.command("user-prompt-submit")
@agent_dir_option
def begin_turn(agent_dir: str) -> None:
    """Note the state of the files for the review gate, where it is on."""
    try:
        event = _read_event("session_id", "prompt")
        workspace = find_workspace(event.get("cwd"))
        gate.begin_turn(workspace, agent_dir, event["session_id"], event.get("prompt_id"), event["prompt"])
    except Exception as error:  # our exit code for errors, 2, would discard the user's prompt
        message = f"pi's review gate cannot tell what this turn changes: {notices_of(error)[0].message}"
        output.say_json(mask_value({"systemMessage": message}), one_line=True)


@hook.command()
@agent_dir_option
def stop(agent_dir: str) -> None:
    """Run the review gate, where it is on."""
    try:
        event = _read_event()
        workspace, session = find_workspace(event.get("cwd")), str(event.get("session_id"))
        answer = gate.answer_stop(workspace, agent_dir, session, sent_back=bool(event.get("stop_hook_active")))
    except Exception as error:  # our exit code for errors, 2, would keep Claude from stopping
        answer = {"systemMessage": f"pi did not review the changes: {notices_of(error)[0].message}"}
    if answer:
        output.say_json(mask_value(answer), one_line=True)


@click.command(hidden=True)
@click.argument("name")
@click.argument("ticket")
@click.pass_context
def typed(context: click.Context, name: str, ticket: str) -> Any:
    """Run the /pi: command NAME with what was typed after it. TICKET starts with Claude Code's session id."""
    text = typed_text.collect(ticket, name)
    group = context.parent
    assert group and isinstance(group.command, click.Group)
    _, command, _ = group.command.resolve_command(group, [name])
    assert command
    valued = [flag for p in command.params if isinstance(p, click.Option) and not p.is_flag for flag in p.opts]
    arguments = typed_text.as_arguments(text, valued, ends_in_prose=any(p.nargs == -1 for p in command.params))
    os.environ["CLAUDE_CODE_SESSION_ID"] = ticket.partition(":")[0]  # `transfer` finds the transcript by it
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


@click.command()
@click.option("--source", metavar="FILE", help="The transcript. [default: this session's, else this folder's newest]")
@model_option
@thinking_option
@json_and_agent_dir
def transfer(source: str | None, model: str | None, thinking: str | None, agent_dir: str, as_json: bool) -> None:
    """Turn a Claude Code transcript into a pi session."""
    workspace = find_workspace()
    source = folders.expand_home(source) if source else find_transcript(workspace)
    conversation = read_conversation(source)
    session_id, path = write_session(conversation.turns, os.path.realpath(conversation.folder or workspace), agent_dir)
    count = len(conversation.turns)
    words = ["pi", "--session", path]
    if model:
        words += ["--model", model]
    if thinking:
        words += ["--thinking", thinking]
    command = shlex.join(words)
    if agent_dir != folders.agent_dir():
        command = f"PI_CODING_AGENT_DIR={shlex.quote(agent_dir)} {command}"
    data = {"source": source, "session_id": session_id, "session_file": path, "messages": count}
    text = f"Transferred {counted(count, 'message')} to pi session {session_id}.\nContinue with:\n  {command}"
    show({"status": "completed", **data, "command": command}, text, as_json, conversation.warnings)
