"""One message and its answer, for both the piped and the interactive chat."""

import difflib
import os
from collections.abc import Callable, Iterable, Sequence

from reconciler import bridge
from reconciler.bridge import slash
from reconciler.bridge.errors import needs_login
from reconciler.cli.chat.printers import Printer
from reconciler.system.errors import failure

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


async def answer(
    session: bridge.Session,
    text: str,
    images: Sequence[bridge.Image],
    printer: Printer,
    on_turn: Callable[[bridge.Turn], None] | None = None,
) -> bridge.Result:
    if (said := await slash.run_builtin(session, text)) is not None:
        result = bridge.Result(said, "handled", bridge.Usage())
    else:
        turn = session.prompt(text, images)
        if on_turn:
            on_turn(turn)
        result = await _print_turn(turn, printer)
    printer.result(result, await session.state())
    return result


async def _print_turn(turn: bridge.Turn, printer: Printer) -> bridge.Result:
    try:
        async for batch in turn.batches():
            printer.events(batch)
    except bridge.BridgeError as error:
        if needs_login(error):  # pi's own advice is to type /login, which works only in its own terminal
            raise failure(error.code, str(error).partition("\n")[0], hint=_LOGIN_HINT) from error
        raise
    finally:
        printer.end_line()
    return await turn
