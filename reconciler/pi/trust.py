"""Whether a folder has project resources, and whether pi loads them where it cannot ask."""

import json
import os
from pathlib import Path
from typing import Any

from reconciler.pi import project
from reconciler.system import folders
from reconciler.system.errors import Notice

_GATED = (folders.SETTINGS, folders.MCP, "extensions", "skills", "prompts", "themes", "SYSTEM.md", "APPEND_SYSTEM.md")


def project_resources(cwd: str) -> list[str]:
    """The paths that pi loads for this folder only when it is trusted."""
    folder = Path(cwd).resolve()
    home = Path(folders.home()).resolve()
    places = [folder / project.FOLDER / name for name in _GATED]
    places += [parent / project.SHARED_FOLDER / "skills" for parent in (folder, *folder.parents) if parent != home]
    return [str(place) for place in places if os.path.exists(place)]


def is_trusted(cwd: str, agent_dir: str) -> bool:
    """The nearest decision in trust.json, else the `defaultProjectTrust` setting."""
    decisions = read_leniently(os.path.join(agent_dir, folders.TRUST))
    folder = Path(cwd).resolve()
    for place in (folder, *folder.parents):
        if isinstance(decision := decisions.get(str(place)), bool):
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
    return read_leniently(os.path.join(folder, folders.SETTINGS))


def read_leniently(path: str) -> dict[str, Any]:
    """A JSON object, or an empty one where the file is missing or broken, which is how pi reads its settings."""
    try:
        value = json.loads(Path(path).read_text("utf-8-sig")) if os.path.isfile(path) else {}  # A pipe would never end.
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
