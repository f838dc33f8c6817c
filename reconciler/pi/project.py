"""What pi reads from a project's `.pi` and what from the agent directory alone, and whether it trusts a project."""

import os
from typing import Any

from reconciler.disk import REAL
from reconciler.system import folders
from reconciler.system.errors import Notice

FOLDER = ".pi"
# pi reads these from the agent directory's settings before it merges a project's over them, or in place of that.
AGENT_ONLY_SETTINGS = ("cacheWarming", "defaultProjectTrust", "httpProxy", "selfUpdateCommand")
# pi finds these beside `.pi`, not in it.
SHARED_FOLDER = ".agents"
TRUST_FLAG = "--approve"  # This trusts the project for one run, and saves nothing.


_GATED = (folders.SETTINGS, folders.MCP, "extensions", "skills", "prompts", "themes", "SYSTEM.md", "APPEND_SYSTEM.md")


def project_resources(cwd: str) -> list[str]:
    """The paths that pi loads for this folder only when it is trusted."""
    around, home = folders.upwards(os.path.realpath(cwd)), os.path.realpath(folders.home())
    places = [os.path.join(around[0], FOLDER, name) for name in _GATED]
    places += [os.path.join(folder, SHARED_FOLDER, "skills") for folder in around if folder != home]
    return list(filter(os.path.exists, places))


def is_trusted(cwd: str, agent_dir: str) -> bool:
    """The nearest decision in trust.json, else the `defaultProjectTrust` setting."""
    decisions = REAL.read_object(os.path.join(agent_dir, folders.TRUST))
    for folder in folders.upwards(os.path.realpath(cwd)):
        if isinstance(decision := decisions.get(folders.to_native(folder)), bool):
            return decision
    return settings_in(agent_dir).get("defaultProjectTrust") == "always"


def untrusted_notice(cwd: str, agent_dir: str, trust: bool | None = None) -> Notice | None:
    """What pi silently leaves out in this folder. `trust` overrides the saved decision, as `--approve` does."""
    resources = project_resources(cwd)
    if not resources or (is_trusted(cwd, agent_dir) if trust is None else trust):
        return None
    names = ", ".join(os.path.relpath(path, os.path.realpath(cwd)) for path in resources)
    message = f"{folders.contract_home(cwd)} is not trusted, so pi ignores {names}"
    return Notice("untrusted-project", message, hint="run pi there once and trust the folder")


def settings_in(folder: str) -> dict[str, Any]:
    """The settings of an agent directory, or of a project's `.pi`."""
    return REAL.read_object(os.path.join(folder, folders.SETTINGS))


def trusted_settings(cwd: str, agent_dir: str) -> dict[str, Any]:
    """A project's own settings, which are empty unless pi trusts it."""
    return settings_in(os.path.join(cwd, FOLDER)) if is_trusted(cwd, agent_dir) else {}
