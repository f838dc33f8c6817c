"""Where Claude Code keeps things: for a user, in a project and in a plugin."""

import glob
import os
import re
from collections.abc import Iterator

from reconciler.capture.claude import settings, texts
from reconciler.capture.claude.found import ClaudeOrigin, ClaudeSetup, NotCarried
from reconciler.disk import REAL
from reconciler.documents.values import Json, as_map
from reconciler.pi.frontmatter import SKILL_FILE
from reconciler.secrets.structure import as_json
from reconciler.system import folders
from reconciler.system.errors import failure

MANIFEST = ".claude-plugin/plugin.json"
_NO_PLACE = {
    "output-styles": "put a style's text in `instructions.appendSystem`",
    "keybindings.json": "pi's own go in `keybindings`",
    "workflows": "pi-subagents has workflows of its own",
    "themes": "pi's own go in `themes`",
    ".lsp.json": "an extension can talk to a language server",
    "monitors": "an extension can watch in the background",
}
_PARTS = ("skills", "commands", "agents", "rules", "plugins", "CLAUDE.md", "settings.json")


def user_folder() -> str:
    return folders.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def _state_file() -> str:
    return folders.absolute(os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or "~", ".claude.json"))


def has_setup(project: str = "") -> bool:
    if project:
        return any(os.path.lexists(f"{project}/{name}") for name in (".claude", "CLAUDE.md", ".mcp.json"))
    return os.path.lexists(_state_file()) or any(os.path.lexists(f"{user_folder()}/{name}") for name in _PARTS)


def require_setup(project: str) -> None:
    if not has_setup(project):
        hint = "" if project else "if it lies elsewhere, set CLAUDE_CONFIG_DIR"
        folder = folders.contract_home(project or user_folder())
        raise failure("no-match", f"{folder} has no Claude Code setup", hint=hint)


def is_plugin(folder: str) -> bool:
    """Whether it is one that needs translating: with more than skills, and with no manifest for pi."""
    try:
        manifest = as_map(as_json(REAL.read(f"{folder}/{MANIFEST}") or b""))
    except OSError:
        return False
    parts = [name for name in ("commands", "agents", "hooks", ".mcp.json") if os.path.lexists(f"{folder}/{name}")]
    has_more = bool(parts or manifest.keys() & {"commands", "agents", "hooks", "mcpServers"})
    return has_more and os.path.lexists(f"{folder}/{MANIFEST}") and "pi" not in REAL.package_json(folder)


def read_setup(found: ClaudeSetup, project: str = "") -> None:
    """The user's setup, or with a `project` that project's."""
    origin = ClaudeOrigin(f"{project}/.claude", project) if project else ClaudeOrigin(user_folder())
    require_setup(project)
    options = found.json(f"{origin.folder}/settings.json", origin, ("claude", "settings"))
    state = found.json(f"{project}/.mcp.json" if project else _state_file(), origin, ("mcp",))
    found.screen.learn({"env": options.get("env"), "mcpServers": state.get("mcpServers")})
    found.screen.learn_secret(str(state.get("primaryApiKey") or ""))
    settings.name_the_rest(found, options)
    _servers(found, [state.get("mcpServers")], origin, options.get("disabledMcpjsonServers"))
    plugins = list(_enabled_plugins(found, as_map(options.get("enabledPlugins"))))
    for plugin, manifest in plugins:  # Agents and hooks name the tools of any server.
        _servers(found, _tables(found, plugin, manifest, "mcpServers"), plugin)
    _resources(found, origin, {})
    files = [f"{folder}/CLAUDE.md" for folder in (project, origin.folder) if folder]
    rules = [file for file, _ in _markdown_in(f"{origin.folder}/rules")]
    texts.instructions(found, filter(os.path.lexists, files), rules, origin, project and f"{project}/AGENTS.md")
    if options.get("disableAllHooks") and options.get("hooks"):
        found.leave(("hooks",), "`disableAllHooks` has them off in Claude Code")
    else:
        settings.hooks(found, [options.get("hooks")], origin)
    for plugin, manifest in plugins:
        _resources(found, plugin, manifest)
        if not options.get("disableAllHooks"):
            settings.hooks(found, _tables(found, plugin, manifest, "hooks"), plugin)
    _name_what_is_private(found, project, state)


def _name_what_is_private(found: ClaudeSetup, project: str, state: dict[str, Json]) -> None:
    for name in ("CLAUDE.local.md", ".claude/settings.local.json") if project else ():
        if os.path.lexists(f"{project}/{name}"):
            found.leave(("claude", os.path.basename(name)), "it is yours alone, and a project's profile is shared")
    for folder, own in as_map(state.get("projects")).items():
        for name in as_map(as_map(own).get("mcpServers")):
            hint = "move it to that project's .mcp.json, and run this there with --project"
            found.leave(("mcp", name), f"it is for {folders.contract_home(folder)} alone", hint)


def read_plugin(found: ClaudeSetup, folder: str, *, with_skills: bool = True) -> str:
    """Returns its name."""
    plugin, manifest = _plugin(found, folder, os.path.basename(folder))
    _servers(found, _tables(found, plugin, manifest, "mcpServers"), plugin)
    _resources(found, plugin, manifest, with_skills=with_skills)
    settings.hooks(found, _tables(found, plugin, manifest, "hooks"), plugin)
    return plugin.plugin


def _plugin(found: ClaudeSetup, folder: str, name: str) -> tuple[ClaudeOrigin, dict[str, Json]]:
    manifest = found.json(f"{folder}/{MANIFEST}", ClaudeOrigin(folder, folder), ("plugins", name))
    return ClaudeOrigin(folder, folder, texts.safe_name(manifest.get("name") or name)), manifest


def _enabled_plugins(found: ClaudeSetup, switches: dict[str, Json]) -> Iterator[tuple[ClaudeOrigin, dict[str, Json]]]:
    if not any(switches.values()):
        return
    folder = f"{user_folder()}/plugins"
    installed = found.json(f"{folder}/installed_plugins.json", ClaudeOrigin(folder), ("plugins",)).get("plugins")
    for key in filter(switches.get, switches):
        records = _listed(as_map(installed), key)
        paths = [path for record in records if isinstance(path := as_map(record).get("installPath"), str)]
        # The list may have come from another home.
        paths += [re.sub(r"^.*?/plugins(?=/)", lambda _: folder, path) for path in paths]
        if path := next(filter(os.path.isdir, paths), None):
            plugin, manifest = _plugin(found, path, key.partition("@")[0])
            if not manifest and all(entry.name.startswith((".", "README", "LICENSE")) for entry in REAL.listing(path)):
                found.leave(("plugins", key), "it holds no skill, command, agent, server or hook")
            yield plugin, manifest
        else:
            found.has_all_plugins = False
            found.leave(("plugins", key), "it is not installed here", "`reconcile add` takes its folder or repository")


def _listed(manifest: dict[str, Json], key: str) -> list[Json]:
    value = manifest.get(key) or []
    return value if isinstance(value, list) else [value]


def _tables(found: ClaudeSetup, plugin: ClaudeOrigin, manifest: dict[str, Json], key: str) -> list[Json]:
    """A manifest holds its hooks and servers, or names files with them, besides the default file."""
    default, listed = {"mcpServers": ".mcp.json", "hooks": "hooks/hooks.json"}[key], _listed(manifest, key)
    files = [os.path.normpath(f"{plugin.folder}/{each}") for each in (default, *listed) if isinstance(each, str)]
    tables = [found.json(file, plugin, ("plugins", plugin.plugin)) for file in dict.fromkeys(files)]
    return [table.get(key, table) for table in (*tables, *listed) if isinstance(table, dict)]


def _servers(found: ClaudeSetup, tables: list[Json], origin: ClaudeOrigin, off: Json = None) -> None:
    for name, fields in (each for table in tables for each in as_map(table).items()):
        with found.alone(("mcp", name)):
            settings.server(found, name, fields, origin, is_off=isinstance(off, list) and name in off)


def _resources(
    found: ClaudeSetup, origin: ClaudeOrigin, manifest: dict[str, Json], *, with_skills: bool = True
) -> None:
    def places(key: str) -> list[str]:
        """A manifest's own places for skills add to the default, and the others replace it."""
        listed = [each for each in _listed(manifest, key) if isinstance(each, str)]
        names = [key, *listed] if key == "skills" else listed or [key]
        return list(dict.fromkeys(os.path.normpath(f"{origin.folder}/{name}") for name in names))

    for folder in dict.fromkeys(_skill_folders(places("skills"), origin)) if with_skills else ():
        with found.alone(("skills", os.path.basename(folder))):
            if not os.path.lexists(f"{folder}/{SKILL_FILE}"):
                fault = f"has no {SKILL_FILE}" if os.path.exists(folder) else "is a link to nothing"
                raise NotCarried(f"it {fault}, so Claude Code does not load it either")
            texts.skill(found, folder, origin)
    for file, name in (each for place in places("commands") for each in _markdown_in(place)):
        with found.alone(("templates", name)):
            texts.command(found, file, name, origin)
    for file, name in (each for place in places("agents") for each in _markdown_in(place)):
        with found.alone(("subagents", name)):
            texts.agent(found, file, origin)
    for name, hint in _NO_PLACE.items():
        if os.path.lexists(f"{origin.folder}/{name}"):
            address = ("plugins", origin.plugin, name) if origin.plugin else ("claude", name)
            found.leave(address, "pi does not read it", hint)
    if manifest.get("lspServers"):
        found.leave(("plugins", origin.plugin, "lspServers"), "pi does not read it", _NO_PLACE[".lsp.json"])


def _skill_folders(places: list[str], origin: ClaudeOrigin) -> Iterator[str]:
    if origin.plugin and not any(map(os.path.lexists, places)):
        places = [origin.folder] if os.path.isfile(f"{origin.folder}/{SKILL_FILE}") else []
    for place in places:
        if os.path.isfile(f"{place}/{SKILL_FILE}"):
            yield place
        else:
            yield from sorted(glob.glob(f"{glob.escape(place)}/*"))


def _markdown_in(place: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each Markdown file at or below a place, with its name from there."""
    real = os.path.realpath(place)
    if os.path.isdir(place) and real not in above:
        for path in sorted(glob.glob(f"{glob.escape(place)}/*")):
            yield from _markdown_in(path, f"{prefix}{os.path.basename(place)}-" if above else "", (*above, real))
    elif place.endswith(".md") and os.path.lexists(place):
        yield place, prefix + os.path.basename(place).removesuffix(".md")
