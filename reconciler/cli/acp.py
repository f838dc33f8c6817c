"""`reconcile acp`: pi as an agent for editors."""

import asyncio
import gc
import importlib
import os
import stat
import subprocess
from dataclasses import replace
from typing import Any

import click

from reconciler.bridge import Options, Session, SyncSession
from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.modes import MODES
from reconciler.cli import output
from reconciler.cli.options import agent_dir_option
from reconciler.pi import facts, locate
from reconciler.system import native
from reconciler.system.errors import failure


@click.command()
@click.option(
    "--mode",
    type=click.Choice(list(MODES)),
    default="auto",
    help="The mode in which sessions begin. [default: auto, which runs every tool without asking]",
)
@click.option("-m", "--model", metavar="MODEL", help="For new sessions, as provider/id. [default: pi's]")
@click.option("--thinking", type=click.Choice(facts.THINKING_LEVELS), help="For new sessions. [default: pi's]")
@click.option("--login", is_flag=True, help="Open pi in this terminal to log in, and exit.")
@click.option("--trust/--no-trust", default=None, help="Load or ignore projects' .pi resources.")
@agent_dir_option
# An editor may add the login method's arguments, `acp --login`, to a command line that has `acp` already.
@click.argument("repeated", type=click.Choice(["acp"]), required=False, expose_value=False, metavar="")
def command(mode: str, login: bool, **launch: Any) -> None:
    """Serve pi to an editor over the Agent Client Protocol.

    The editor starts this command, and speaks to it on stdin and stdout.
    """
    if login:
        _log_in(launch["agent_dir"])
        return
    if any(stat.S_IFMT(os.fstat(stream).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        hint = "set `reconcile acp` as an agent in your editor; in a terminal, use `reconcile chat`"
        raise failure("usage", "stdin and stdout must be pipes to an ACP client", hint=hint)
    asyncio.run(_serve(Options(**launch), mode))


async def _serve(options: Options, mode: str) -> None:
    """Importing the SDK and starting pi each take about a second, so they overlap."""
    # Editors start an agent in the project's folder, so the first session will most likely want this pi.
    spare = Backend(replace(options, cwd=os.getcwd()))
    await asyncio.sleep(0)  # lets it launch pi
    await asyncio.to_thread(_import_agent)
    from reconciler.bridge.acp.agent import PiAgent

    agent = PiAgent(options, mode, spare)
    serving = asyncio.create_task(agent.serve())
    native.on_stop_in_loop(asyncio.get_running_loop(), serving.cancel)
    try:
        await asyncio.wait([serving])
    finally:
        await agent.close()
    if not serving.cancelled():
        serving.result()


def _import_agent() -> None:
    import pydantic

    # The SDK declares hundreds of models, and a session uses few. Each is now built when it is first used.
    pydantic.BaseModel.model_config["defer_build"] = True
    gc.disable()  # The import creates many objects and no garbage, so collections would only slow it down.
    importlib.import_module("reconciler.bridge.acp.agent")
    gc.freeze()
    gc.enable()


def _log_in(agent_dir: str) -> None:
    """The editor takes exit status 0 to mean that the login worked, so pi is asked afterwards whether it did."""
    if not (os.isatty(0) and os.isatty(1)):
        raise failure("usage", "--login needs a terminal")
    pi = locate.require_pi(agent_dir)
    output.say("Starting pi. Type /login and choose a provider, then type /quit.", err=True)
    with native.ctrl_c_left_to_child():
        command, env = native.runnable([*pi.command, "--no-session"], pi.environment(agent_dir))
        subprocess.run(command, env=env)
    with SyncSession(Options(agent_dir=agent_dir, save=False)) as session:
        if not session.call(Session.models):
            raise failure("login-required", "pi is still not logged in to any provider")
    output.say("pi is logged in.", err=True)
