"""Whether a folder has project resources, and whether pi loads them where it cannot ask."""

import os
from typing import Any

from reconciler.disk import REAL
from reconciler.pi import project
from reconciler.system import folders
from reconciler.system.errors import Notice

_GATED = (folders.SETTINGS, folders.MCP, "extensions", "skills", "prompts", "themes", "SYSTEM.md", "APPEND_SYSTEM.md")


def project_resources(cwd: str) -> list[str]:
    """The paths that pi loads for this folder only when it is trusted."""
    around, home = folders.upwards(os.path.realpath(cwd)), os.path.realpath(folders.home())
    places = [os.path.join(around[0], project.FOLDER, name) for name in _GATED]
    places += [os.path.join(folder, project.SHARED_FOLDER, "skills") for folder in around if folder != home]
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
