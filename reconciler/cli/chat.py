"""`reconcile chat`: one answer for a pipe, or a small conversation in the terminal."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict

import click

from reconciler import bridge
from reconciler.bridge import recovery, slash
from reconciler.cli import output
from reconciler.cli.options import agent_dir_option, json_option
from reconciler.errors import Notice, failure
from reconciler.pi.sessions import find_session, list_sessions
from reconciler.pi.sessions_text import tool_title
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text, mask_value, visible

_CHAT_COMMANDS = {"new": ("Start a new session", ""), "quit": ("Leave, as Ctrl-D does", "")}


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
    metavar="SECONDS",
    help=f"Give up on a silent model; 0 never does. [default: {bridge.Options.idle_timeout}]",
)
@agent_dir_option
@json_option
def command(
    message: tuple[str, ...],
    model: str | None,
    thinking: str | None,
    reference: str | None,
    go_on: bool,
    images: tuple[str, ...],
    trust: bool | None,
    idle_timeout: float,
    agent_dir: str,
    as_json: bool,
) -> None:
    """Talk to pi.

    With MESSAGE, piped input or both, print the answer and exit. Otherwise chat:
    Ctrl-C stops a turn and Ctrl-D leaves. Tools run without asking, as in pi.
    """
    session_file = _session_file(reference, go_on, agent_dir)
    attached = [bridge.Image.from_file(path) for path in images]
    at_keyboard = sys.stdin.isatty()
    piped = "" if at_keyboard else sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    text = "\n\n".join(part for part in (" ".join(message), piped) if part.strip())
    if not text and (message or images or as_json or not at_keyboard):
        raise click.UsageError("there is no message: give one, or pipe it in")
    printer = _JsonPrinter() if as_json else _Printer()
    options = bridge.Options(
        agent_dir=agent_dir,
        model=model,
        thinking=thinking,
        session=session_file,
        trust=trust,
        idle_timeout=idle_timeout or None,
        on_dialog=None if text else _ask,
        on_event=lambda event: printer.events([event]),
    )
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(2))  # so that the session is closed
    with bridge.SyncSession(options) as pi:
        printer.warnings(pi.session.warnings)
        if not text:
            _chat(pi, printer)
        elif pi.call(_answer, text, attached, printer).stop_reason == "aborted":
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


class _Printer:
    """The answer goes to stdout, and everything else to stderr."""

    def __init__(self) -> None:
        self._mid_line = False

    def events(self, events: list[bridge.Event]) -> None:
        for event in events:
            match event:
                case bridge.TextDelta():
                    self._write(event.text)
                case bridge.MessageEnd():
                    self._write(event.text if event.role == "custom" else "")
                    self.end_line()
                case bridge.ToolStart():
                    self._aside(f"[{_first_line(tool_title(event.name, event.input))}]", "cyan")
                case bridge.ToolEnd(is_error=True):
                    self._aside(f"[{event.name} failed: {_first_line(event.output)}]", "yellow")
                case bridge.Retry():
                    self._aside(f"[retrying after: {_first_line(event.error)}]", "yellow")
                case bridge.Notification():
                    self._aside(event.text, None if event.level == "info" else "yellow")
                case _ if event.type == "compaction_start":
                    self._aside("[compacting]", "cyan")
        sys.stdout.flush()

    def warnings(self, notices: list[Notice]) -> None:
        output.say_notices("warning", notices)

    def result(self, result: bridge.Result, state: bridge.State) -> None:
        if result.stop_reason == "handled":
            self._write(result.text)
        self.end_line()
        if result.stop_reason == "length":
            self.warnings([Notice("cut-short", "the answer was cut at the model's output limit")])

    def end_line(self) -> None:
        self._write("\n" if self._mid_line else "")
        sys.stdout.flush()

    def _write(self, text: str) -> None:
        if text:
            sys.stdout.write(visible(text) if sys.stdout.isatty() else text)
            self._mid_line = not text.endswith("\n")

    def _aside(self, text: str, colour: str | None) -> None:
        self.end_line()
        output.say(text, err=True, colour=colour)


class _JsonPrinter(_Printer):
    def events(self, events: list[bridge.Event]) -> None:
        for event in events:
            line = {**event.raw, "format": 1}
            if isinstance(event, bridge.TextDelta | bridge.ThinkingDelta):
                line["assistantMessageEvent"] = {**line["assistantMessageEvent"], "delta": event.text}
            text = json.dumps(line)
            quotes_provider = '"errorMessage"' in text or '"finalError"' in text  # which may quote the key
            output.say_json(mask_value(line) if quotes_provider else line, one_line=True)

    def warnings(self, notices: list[Notice]) -> None:
        for notice in notices:
            output.say_json({"format": 1, "type": "warning", **notice_json(notice)}, one_line=True)

    def result(self, result: bridge.Result, state: bridge.State) -> None:
        usage = asdict(result.usage)
        usage["cacheRead"], usage["cacheWrite"] = usage.pop("cache_read"), usage.pop("cache_write")
        outcome = {"text": result.text, "stopReason": result.stop_reason, "usage": usage}
        session = {"sessionId": state.session_id, "sessionFile": state.session_file}
        output.say_json({"format": 1, "type": "result", **outcome, **session}, one_line=True)


def _first_line(text: str) -> str:
    first, _, rest = mask_text(text.strip()[:10_000]).partition("\n")
    return first[:200] + "…" if rest or len(first) > 200 else first


async def _answer(
    session: bridge.Session, text: str, images: Sequence[bridge.Image], printer: _Printer
) -> bridge.Result:
    if (said := await slash.run_builtin(session, text)) is not None:
        result = bridge.Result(said, "handled", bridge.Usage())
    else:
        turn = session.prompt(text, images)
        try:
            async for batch in turn.batches():
                printer.events(batch)
        finally:
            printer.end_line()
        result = await turn
    printer.result(result, await session.state())
    return result


def _chat(pi: bridge.SyncSession, printer: _Printer) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives input() editing and history

    state = pi.call(bridge.Session.state)
    output.say(f"{state.model or 'No model'}. /help lists commands; Ctrl-C stops a turn; Ctrl-D leaves.", err=True)
    while (text := _read_message()) not in ("/quit", "/exit"):
        try:
            state = pi.call(_respond, text, state, printer)
        except KeyboardInterrupt:
            output.say("[stopped]", err=True, colour="yellow")
        except bridge.BridgeError as error:
            output.say_notices("error", error.notices)
    if state.session_file and os.path.exists(state.session_file):
        output.say(f"To go on: reconcile chat --session {state.session_id}", err=True)


def _read_message() -> str:
    while True:
        try:
            if text := input("> ").strip():
                return text
        except KeyboardInterrupt:
            output.say()
        except EOFError:
            output.say()
            return "/quit"


async def _respond(session: bridge.Session, text: str, state: bridge.State, printer: _Printer) -> bridge.State:
    if await recovery.restart_if_dead(session, state):
        printer.warnings(session.warnings)
    if text == "/help":
        for name, (description, hint) in (await slash.all_commands(session) | _CHAT_COMMANDS).items():
            usage = f"/{name} [{hint}]" if hint else f"/{name}"
            output.say(f"{usage:25} {description}")
    elif text == "/new":
        output.say(f"Session {(await session.new()).session_id}")
    else:
        await _answer(session, text, (), printer)
    return await session.state()


async def _ask(dialog: bridge.Dialog) -> bool | str | None:
    """An extension's question, on the terminal. The loop keeps running, so Ctrl-C and time-outs still work."""
    choices = {str(number): option for number, option in enumerate(dialog.options, 1)}
    lines = [dialog.title, dialog.message, *(f"  {number}. {option}" for number, option in choices.items())]
    output.say("\n".join(filter(None, lines)), err=True)
    click.echo("[y/N] " if dialog.method == "confirm" else "? ", err=True, nl=False)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    answer = sys.stdin.readline().strip()
    return answer.lower() in ("y", "yes") if dialog.method == "confirm" else choices.get(answer, answer) or None
