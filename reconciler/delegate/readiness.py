"""Whether a job could run here: Node, pi and a model with credentials."""

import asyncio
import shutil
from dataclasses import dataclass, field
from typing import Any

from reconciler import bridge
from reconciler.pi import facts, locate, project
from reconciler.pi.install import node, program
from reconciler.system.errors import Notice, ReconcileError, failure
from reconciler.system.progress import Progress


@dataclass
class Readiness:
    node: str | None = None
    pi: str | None = None
    model: str | None = None
    can_install: bool = False
    problems: list[Notice] = field(default_factory=list)


def unattended(workspace: str, agent_dir: str, model: str | None, **more: Any) -> bridge.Options:
    """Options for a pi that loads no extensions of the user or the project: they could alter a judged tool call."""
    bare: dict[str, Any] = dict.fromkeys(("user_extensions", "skills", "templates", "trust"), False)
    # A job loads no project settings, but a model that a trusted project chooses is the one that may see its code.
    in_project = project.trusted_settings(workspace, agent_dir)
    if "defaultModel" in in_project and not (model or more.get("session")):
        model = _default_model(project.settings_in(agent_dir) | in_project)
    return bridge.Options(cwd=workspace, agent_dir=agent_dir, model=model, **bare, **more)


async def usable_model(session: bridge.Session, state: bridge.State, session_model: str | None = None) -> bridge.Model:
    """The job's model. Where pi lacks the user's, it takes any other that has a key, and no code may go to that."""
    available = await session.models()
    usual = session_model or _default_model(project.settings_in(str(session.options.agent_dir)))
    wanted = None if session.options.model else usual
    if wanted and wanted not in map(str, [*available, state.model]):
        message = f"a job cannot use your model {wanted}: it has no credentials, is gone, or comes from an extension"
        raise failure("no-model", message, hint="run `pi` and use /login, or name another model with --model")
    if state.model and state.model.provider in {model.provider for model in available}:
        return state.model
    message = f"pi has no credentials for {state.model}" if state.model else "pi has no model with credentials"
    raise failure("no-model", message, hint="run `pi` and use /login, or name another model with --model")


def _default_model(settings: dict[str, Any]) -> str | None:
    provider, model = settings.get("defaultProvider"), settings.get("defaultModel")
    return f"{provider}/{model}" if provider and model else None


def check(workspace: str, agent_dir: str, model: str | None) -> Readiness:
    pi = locate.find_pi(agent_dir)
    runtime = node.node_at(pi.node) if pi and pi.node else node.system_node()
    state = Readiness(runtime.version if runtime else None, locate.version_of(pi) if pi else None)
    if not (runtime and runtime.runs_pi) and not (pi and pi.installer in ("standalone", "nix", "brew")):
        hint = "install a newer Node, or apply a profile with `pi: {install: private}`, which can bring its own"
        state.problems.append(Notice("node-too-old", node.shortfall(runtime), hint=hint))
    if pi is None:
        state.can_install = not state.problems and shutil.which("npm") is not None
        hint = f"`reconcile delegate setup --install` installs pi {facts.NEWEST_KNOWN} with Node's npm"
        state.problems.append(Notice("pi-missing", "pi is not installed", hint=hint))
    if not state.problems:
        try:
            state.model = str(asyncio.run(_start_and_ask(unattended(workspace, agent_dir, model, save=False))))
        except ReconcileError as error:
            state.problems += error.notices
    return state


def install_pi(progress: Progress) -> None:
    prefix = program.global_prefix()
    program.install_global(facts.NEWEST_KNOWN, prefix, progress)
    if locate.pi_on_path() is None:
        raise failure("pi-missing", f"pi is now in {prefix}/bin, which is not on PATH", hint="add that folder to PATH")


async def _start_and_ask(options: bridge.Options) -> bridge.Model:
    async with bridge.Session(options) as session:
        return await usable_model(session, await session.state())
