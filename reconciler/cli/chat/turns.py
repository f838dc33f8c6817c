"""One message and its answer, as text or JSON lines, for both the piped and the interactive chat."""

import difflib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from reconciler import bridge
from reconciler.bridge import slash
from reconciler.bridge.errors import needs_login
from reconciler.cli import output
from reconciler.pi.sessions_format import tool_title
from reconciler.report.notices import notice_json
from reconciler.secrets.redactor import mask_text, mask_value, visible
from reconciler.system.errors import Notice, failure


class Printer:
    """The answer goes to stdout, and everything else to stderr."""

    def __init__(self) -> None:
        self._mid_line = False
        # A file or a pipe gets only whole messages, since it could not tell a broken one from the retry that follows.
        self._streams = sys.stdout.isatty()

    def events(self, events: list[bridge.Event]) -> None:
        for event in events:
            match event:
                case bridge.TextDelta() if self._streams:
                    self._write(event.text)
                case bridge.MessageEnd():
                    is_whole = event.role == "assistant" and event.raw["message"].get("stopReason") != "error"
                    if event.role == "custom" or (is_whole and not self._streams):
                        self._write(event.text)
                    self.end_line()
                case bridge.ToolStart():
                    self.aside(f"[{_first_line(tool_title(event.name, event.input))}]", "cyan")
                case bridge.ToolEnd(is_error=True):
                    self.aside(f"[{event.name} failed: {_first_line(_cause(event))}]", "yellow")
                case bridge.Retry():
                    self.aside(f"[retrying after: {_first_line(event.error)}]", "yellow")
                case bridge.Notification():
                    self.aside(event.text, None if event.level == "info" else "yellow")
                case bridge.Event(type="compaction_start"):
                    self.aside("[compacting]", "cyan")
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
        if self._mid_line:
            self._write("\n")
        sys.stdout.flush()

    def _write(self, text: str) -> None:
        if text:
            self._print_answer(text)
            self._mid_line = not text.endswith("\n")

    def _print_answer(self, text: str) -> None:
        sys.stdout.write(visible(text) if sys.stdout.isatty() else text)

    def aside(self, text: str, colour: str | None) -> None:
        self.end_line()
        output.say(text, err=True, colour=colour)


class JsonPrinter(Printer):
    def events(self, events: list[bridge.Event]) -> None:
        for event in events:
            line = {**event.raw, "format": 1}
            if isinstance(event, bridge.TextDelta | bridge.ThinkingDelta):
                line["assistantMessageEvent"] = {**line["assistantMessageEvent"], "delta": event.text}
            text = json.dumps(line)
            # A provider's error can quote the key that it refused.
            quotes_provider = '"errorMessage"' in text or '"finalError"' in text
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


def _cause(failed: bridge.ToolEnd) -> str:
    """pi puts why a command failed after its output. Other tools begin with the cause."""
    if failed.name == "bash":
        return failed.output.rstrip().rpartition("\n\n")[2]
    return failed.output


def _first_line(text: str) -> str:
    first, _, rest = mask_text(text.strip()[:10_000]).partition("\n")
    return first[:200] + "…" if rest or len(first) > 200 else first


_LOGIN_HINT = "to log in, run pi and type /login there"


async def refuse_unknown_command(session: bridge.Session, text: str, more_commands: Iterable[str] = ()) -> None:
    """pi would send a mistyped `/command` to the model. A path such as `/tmp` is no command."""
    name, _argument = slash.split_command(text)
    if not name or os.path.exists(f"/{name}"):
        return
    known = [*await slash.all_commands(session), *more_commands]
    if name in known:
        return
    hint = "to send it as text, begin with a space"
    if name == "login":
        hint = _LOGIN_HINT
    elif similar := difflib.get_close_matches(name, known, n=1):
        hint = f"did you mean /{similar[0]}? Or, {hint}"
    raise failure("unknown-command", f"there is no command /{name}", hint=hint)


async def answer(session: bridge.Session, text: str, images: Sequence[bridge.Image], printer: Printer) -> bridge.Result:
    try:
        if (said := await slash.run_builtin(session, text)) is not None:
            result = bridge.Result(said, "handled", bridge.Usage())
        else:
            turn = session.prompt(text, images)
            async for batch in turn.batches():
                printer.events(batch)
            result = await turn
    except bridge.BridgeError as error:
        if needs_login(error):  # pi's own advice is to type /login, which works only in its own terminal
            raise failure(error.code, str(error).partition("\n")[0], hint=_LOGIN_HINT) from error
        raise
    finally:
        printer.end_line()
    printer.result(result, await session.state())
    return result
