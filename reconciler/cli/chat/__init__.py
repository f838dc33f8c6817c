"""`reconcile chat`: one answer for a pipe, or a small conversation in the terminal."""

import os
import sys
from dataclasses import replace
from typing import Any

import click

from reconciler import bridge
from reconciler.cli.chat import turns
from reconciler.cli.chat.turns import JsonPrinter, Printer
from reconciler.cli.options import json_and_agent_dir
from reconciler.pi.sessions import find_session, list_sessions
from reconciler.system import native
from reconciler.system.errors import failure

# pi is ended straight after a single answer, so a run that an extension's command begins late would be lost.
_LATE_RUN_WAIT = 3


@click.command()
@click.argument("message", nargs=-1)
@click.option("-m", "--model", metavar="MODEL", help="As provider/id. [default: pi's]")
@click.option("--thinking", metavar="LEVEL", help="off, minimal, low, medium, high, xhigh or max.")
@click.option("--session", "reference", metavar="SESSION", help="Go on with this session: its id or file.")
@click.option("-c", "--continue", "go_on", is_flag=True, help="Go on with this folder's latest session.")
@click.option("--image", "images", multiple=True, metavar="FILE", help="Attach an image to MESSAGE.")
@click.option("--trust/--no-trust", default=None, help="Load or ignore the project's .pi resources.")
@click.option(
    "--idle-timeout",
    type=click.FloatRange(0),
    default=bridge.Options.idle_timeout,
    callback=lambda _context, _parameter, seconds: seconds or None,
    metavar="SECONDS",
    help=f"Give up on a silent model; 0 never does. [default: {bridge.Options.idle_timeout}]",
)
@json_and_agent_dir
def command(
    message: tuple[str, ...], reference: str | None, go_on: bool, images: tuple[str, ...], as_json: bool, **launch: Any
) -> None:
    """Talk to pi.

    With MESSAGE, piped input or both, print the answer and exit. Otherwise chat:
    type during a turn to steer it; Ctrl-C stops it and Ctrl-D leaves. Tools run without asking, as in pi.
    """
    session_file = _session_file(reference, go_on, launch["agent_dir"])
    attached = [bridge.Image.from_file(path) for path in images]
    at_keyboard = sys.stdin.isatty()
    piped = "" if at_keyboard else sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    text = "\n\n".join(part for part in (" ".join(message), piped) if part.strip())
    if not text and (message or images or as_json or not at_keyboard):
        raise click.UsageError("there is no message: give one, or pipe it in")
    options = bridge.Options(session=session_file, **launch)
    # Leaving by an exception closes the session.
    click.get_current_context().with_resource(native.on_stop(lambda: sys.exit(2), also_ctrl_c=False))
    if not text:
        from reconciler.cli.chat.interactive import chat  # prompt_toolkit is slow to import

        chat(options)
        return
    printer = JsonPrinter() if as_json else Printer()
    options = replace(options, late_run_wait=_LATE_RUN_WAIT, on_event=lambda event: printer.events([event]))
    with bridge.SyncSession(options) as pi:
        printer.warnings(pi.session.warnings)
        pi.call(turns.refuse_unknown_command, " ".join(message))
        if pi.call(turns.answer, text, attached, printer).stop_reason == "aborted":
            raise failure("aborted", "the turn was aborted")


def _session_file(reference: str | None, go_on: bool, agent_dir: str) -> str | None:
    if reference is not None and go_on:
        raise click.UsageError("give --session or --continue, not both")
    if reference is not None:
        return find_session(reference, agent_dir).path
    if not go_on:
        return None
    if known := list_sessions(agent_dir, os.getcwd()):
        return known[0].path
    raise failure("no-session", "this folder has no session to continue", hint="leave out --continue")
