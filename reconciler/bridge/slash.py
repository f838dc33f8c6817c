"""Commands that pi has only in its own terminal. Sent as a prompt, they would reach the model as text."""

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from reconciler.bridge.errors import BridgeError, CommandError
from reconciler.bridge.messages import Model
from reconciler.bridge.session import Session
from reconciler.system import folders


class Command(NamedTuple):
    description: str
    hint: str
    run: Callable[[Session, str], Awaitable[str]]


def split_command(text: str) -> tuple[str, str]:
    """The name and argument of `/name argument`. The name is empty for any other text, such as `/etc/hosts is odd`."""
    found = re.fullmatch(r"/([\w:.-]+)(?:\s+(.*))?", text, re.DOTALL)
    return (found[1], (found[2] or "").strip()) if found else ("", "")


async def is_users_command(session: Session, name: str) -> bool:
    """Whether an extension, template or skill has this name. Those win over our own commands."""
    return any(command["name"] == name for command in await session.commands())


async def run_builtin(session: Session, text: str) -> str | None:
    """What the command has to say, or None if the text is not one of our commands."""
    name, argument = split_command(text)
    if name not in BUILTINS or await is_users_command(session, name):
        return None
    return await BUILTINS[name].run(session, argument)


async def all_commands(session: Session) -> dict[str, tuple[str, str]]:
    """The description and the hint for the argument of each command, by name."""
    ours = {name: (command.description, command.hint) for name, command in BUILTINS.items()}
    return ours | {own["name"]: (own.get("description") or "", "") for own in await session.commands()}


async def set_thinking_exactly(session: Session, level: str) -> None:
    if level not in (levels := await session.thinking_levels()):
        raise BridgeError(f"this model has no thinking level {level!r}; it has {', '.join(levels)}")
    await session.set_thinking(level)


async def _compact(session: Session, instructions: str) -> str:
    result = await session.compact(instructions or None)
    return f"Compacted {result['tokensBefore']} tokens into a summary."


async def _autocompact(session: Session, value: str) -> str:
    if value not in ("", "on", "off"):
        raise BridgeError(f"give on or off, not {value!r}")
    if value:
        await session.request("set_auto_compaction", enabled=value == "on")
    return f"Automatic compaction: {'on' if (await session.state()).raw['autoCompactionEnabled'] else 'off'}"


async def _delivery(command: str, state_key: str, session: Session, value: str) -> str:
    """How many queued messages pi gives the model at once. pi would save any value without checking it."""
    if value not in ("", "all", "one-at-a-time"):
        raise BridgeError(f"give all or one-at-a-time, not {value!r}")
    if value:
        await session.request(command, mode=value)
    return f"Delivery: {(await session.state()).raw[state_key]}"


async def _export(session: Session, file: str) -> str:
    name = file or f"pi-session-{(await session.state()).session_id}.html"
    path = os.path.join(session.cwd, folders.expand_home(name))
    if os.path.lexists(path):
        raise BridgeError(f"{name} already exists", hint="name a new file, as in /export notes.html")
    await session.request("export_html", outputPath=path)
    return f"Exported to {path}"


async def _model(session: Session, name: str) -> str:
    models = await session.models()
    if name:
        return f"Model: {await session.set_model(_model_named(name, models))}"
    current = (await session.state()).model
    lines = [f"- {model} (current)" if model == current else f"- {model}" for model in models]
    return "\n".join(lines) or "No models."


def _model_named(name: str, models: list[Model]) -> Model:
    """The name is `provider/id`, or an id that only one provider has."""
    matches = [model for model in models if str(model) == name] or [model for model in models if model.id == name]
    if not matches:
        raise CommandError(f"there is no model {name}", hint="/model lists them")
    if len(matches) > 1:
        raise CommandError(f"several providers have {name}: {', '.join(map(str, matches))}", hint="name one in full")
    return matches[0]


async def _name(session: Session, name: str) -> str:
    if name:
        await session.set_name(name)
    return f"Name: {(await session.state()).name or '(none)'}"


async def _stats(session: Session, _argument: str) -> str:
    stats = await session.stats()
    totals = f"{stats['totalMessages']} messages, {stats['tokens']['total']} tokens, ${stats['cost']:.4f}"
    return f"Session {stats['sessionId']}: {totals}"


async def _thinking(session: Session, level: str) -> str:
    if level:
        await set_thinking_exactly(session, level)
    return f"Thinking: {(await session.state()).thinking}"


BUILTINS = {
    "autocompact": Command("Show or save whether pi compacts by itself", "on|off", _autocompact),
    "compact": Command("Summarise the conversation to free context", "instructions", _compact),
    "export": Command("Write the session to a new HTML file", "file", _export),
    "follow-up": Command(
        "Show or save how follow-ups arrive",
        "all|one-at-a-time",
        partial(_delivery, "set_follow_up_mode", "followUpMode"),
    ),
    "model": Command("List the models, or choose one", "provider/id", _model),
    "name": Command("Show or set the session's name", "name", _name),
    "session": Command("Show the session's id, tokens and cost", "", _stats),
    "steering": Command(
        "Show or save how steering messages arrive",
        "all|one-at-a-time",
        partial(_delivery, "set_steering_mode", "steeringMode"),
    ),
    "thinking": Command("Show or set the thinking level", "level", _thinking),
}
