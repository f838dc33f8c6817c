"""`reconcile delegate transfer`."""

import os
import shlex

import click

from reconciler.cli.delegate.show import show
from reconciler.cli.delegate.start import model_option, thinking_option
from reconciler.cli.options import json_and_agent_dir
from reconciler.delegate.transcript import find_transcript, read_conversation
from reconciler.delegate.transfer import write_session
from reconciler.delegate.workspace import find_workspace
from reconciler.system import folders
from reconciler.system.wording import counted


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
