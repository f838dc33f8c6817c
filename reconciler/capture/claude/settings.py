"""Claude Code's JSON: MCP servers, hooks, and the settings that have no place in pi."""

import itertools
import json
import os
import re
import shlex
from collections.abc import Iterator

from reconciler.capture.claude.found import FOLDER, ClaudeOrigin, ClaudeSetup, Files, NotCarried
from reconciler.capture.claude.texts import CLAUDE_HOME, PLUGIN_ROOT, plugin_files, relocated
from reconciler.documents.values import Json, as_map
from reconciler.engine.model.contents import digest_of
from reconciler.pi import hooks as pi_hooks
from reconciler.system import folders
from reconciler.system.errors import Address

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SHELL_WORD = re.compile(r"""(>\s*)?((?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>"'\\])+)""")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jq")
_NO_PERMISSIONS = "pi has no permission rules, and asks before nothing"
_INSTEAD = {
    "statusLine": "an extension can draw pi's footer",
    "outputStyle": "put the style's text in `instructions.appendSystem`",
    "model": "set `models.default`",
    "effortLevel": "set `models.thinking`",
    "alwaysThinkingEnabled": "set `models.thinking`",
    "env": "export these variables in your shell",
    "apiKeyHelper": "a provider's `apiKey` can be a `!command`",
    "sandbox": "run pi in a container",
    "theme": "set `settings.theme`",
}
_TRANSLATED = ("$schema", "hooks", "permissions", "enabledPlugins", "disableAllHooks", "disabledMcpjsonServers")


def name_the_rest(found: ClaudeSetup, settings: dict[str, Json]) -> None:
    permissions = as_map(settings.get("permissions"))
    for kind, outcome in (("deny", "NOT REFUSED"), ("ask", "not asked about")):
        if isinstance(rules := permissions.get(kind), list) and rules:
            shown = ", ".join("(a secret)" if found.screen.in_text(str(rule)) else str(rule) for rule in rules)
            hint = "a PreToolUse hook can refuse a call, or ask"
            found.leave(("permissions", kind), f"{_NO_PERMISSIONS}, so these are {outcome}: {shown}", hint)
    for kind in permissions:
        if kind not in ("deny", "ask") and permissions[kind]:
            found.leave(("permissions", kind), _NO_PERMISSIONS)
    for key in filter(settings.__contains__, _INSTEAD):
        found.leave(("claude", key), "pi does not read this setting", _INSTEAD[key])
    if others := [key for key in settings if key not in (*_TRANSLATED, *_INSTEAD)]:
        found.leave(("claude", "settings"), f"only Claude Code reads {', '.join(others)}", "pi's own go in `settings`")


def server(found: ClaudeSetup, name: str, fields: Json, origin: ClaudeOrigin, *, is_off: bool = False) -> None:
    own_name = found.free_name("mcp", re.sub(r"[^A-Za-z0-9_-]", "_", name), origin)
    address, fields = ("mcp", own_name), as_map(fields)
    if fields.get("type") in ("sse", "ws", "sdk"):
        raise NotCarried(f"pi does not speak {fields['type']}", "many servers also answer at /mcp, with the type http")
    entry: dict[str, Json] = {}
    for key in ("url",) if "url" in fields else ("command", "args", "cwd"):
        if key == "args" and isinstance(fields.get(key), list):
            entry[key] = [_expanded(found, str(each), origin) for each in fields[key]]
        elif isinstance(fields.get(key), str):
            entry[key] = _expanded(found, fields[key], origin)
        if key in entry and found.screen.in_value(entry[key], (*address, key)):
            raise NotCarried(f"its `{key}` seems to hold a secret", "move that into `env` or `headers`")
    if not (entry.get("url") or entry.get("command")):
        raise NotCarried("it has neither a command nor a url")
    for key in ("env", "headers"):
        for variable, value in as_map(fields.get(key)).items():
            text = relocated(found, str(value), origin, home="${HOME}")
            entry.setdefault(key, {})[variable] = _referring(found, (*address, key, variable), text)
    if unread := fields.keys() - {"type", "command", "args", "cwd", "url", "env", "headers", "description"}:
        found.warn(address, f"it comes without its {', '.join(sorted(unread))}", "see pi's docs/mcp.md")
    if origin.plugin:
        found.renamed[f"mcp__plugin_{origin.plugin}_{name}__"] = f"mcp__{own_name}__"
    found.put(address, entry | ({"enabled": False} if is_off else {}), {})


def _expanded(found: ClaudeSetup, text: str, origin: ClaudeOrigin) -> str:
    """pi expands only a leading `~/` in a command, an argument or a url."""

    def value_of(variable: re.Match[str]) -> str:
        if variable[1] in ("HOME", "CLAUDE_PROJECT_DIR") and variable.start() == 0:
            return "~" if variable[1] == "HOME" else "."
        if variable[2] is None:
            hint = "declare the server with the value, or pass the variable in `env` or `headers`"
            raise NotCarried(f"pi expands {variable[0]} only in `env` and `headers`", hint)
        return variable[2]

    if PLUGIN_ROOT.search(text, 1) and not found.is_project:
        raise NotCarried("pi can name the plugin's folder only at the start of an argument")
    return folders.contract_home(_VARIABLE.sub(value_of, relocated(found, text, origin)))


def _referring(found: ClaudeSetup, address: Address, value: str) -> str:
    """A value of `env` or `headers` as pi spells it, with a variable in place of a secret."""
    defaults = [each[2] for each in _VARIABLE.finditer(value) if each[2]]
    is_reference = bool(_VARIABLE.search(value))
    scheme = re.match(r"(?i)(?:(?:bearer|basic|token) )?", value)
    literal = _VARIABLE.sub("", value[scheme.end() :] if scheme else value)
    if found.screen.in_value(literal if is_reference else value, address):
        stem = address[3] if address[2] == "env" and "_" in address[3] else f"{address[1]}_{address[3]}"
        variable = re.sub(r"[^A-Z0-9]+", "_", stem.upper()).lstrip("_0123456789")
        while found.variables.setdefault(variable, value) != value:
            variable += "_2"
        found.warn(address, f"its secret stays out of the profile, and pi reads ${variable}", f"export {variable}")
        return f"{scheme[0] if scheme else ''}${{{variable}}}"
    if defaults:
        found.warn(address, "pi has no default for a variable", "export the variable")
    # To pi, a bare `$` starts a variable too, and a leading `!` a command.
    spelt = re.sub(rf"{_VARIABLE.pattern}|\$", lambda each: f"${{{each[1]}}}" if each[1] else "$$", value)
    return f"${spelt}" if spelt.startswith("!") else spelt


def hooks(found: ClaudeSetup, tables: list[Json], origin: ClaudeOrigin) -> None:
    # Hooks have no names in Claude Code. Those that came before pick first, so that a new one cannot take their place.
    listed = (hook for table in tables for hook in _hooks_in(found, table))
    for hook in sorted(listed, key=lambda hook: _mark(hook, origin) not in found.known_names):
        address = ("hooks", _hook_name(found, hook, origin))
        with found.alone(address):
            _hook(found, address, hook, origin)


def _hooks_in(found: ClaudeSetup, table: Json) -> Iterator[dict[str, Json]]:
    for event, groups in as_map(table).items():
        for group in groups if isinstance(groups, list) else [groups]:
            handlers = as_map(group).get("hooks")
            if not isinstance(handlers, list):
                found.leave(("hooks", event), "it has no list of `hooks`, so Claude Code does not run it either")
                continue
            matcher = {"matcher": group["matcher"]} if group.get("matcher") not in (None, "", "*") else {}
            yield from ({"event": event, **matcher, **as_map(handler)} for handler in handlers)


def _mark(hook: dict[str, Json], origin: ClaudeOrigin) -> str:
    fields = [origin.plugin, *map(hook.get, ("event", "matcher", "if", "command", "args"))]
    return digest_of(json.dumps(fields).encode())


def _hook_name(found: ClaudeSetup, hook: dict[str, Json], origin: ClaudeOrigin) -> str:
    """The name that it had, or else one after its event and its script."""
    if (name := found.known_names.get(_mark(hook, origin))) and found.take(("hooks", name), origin):
        return name
    script = re.search(r"[/\\]([\w-]+)\.(?:sh|py|[cm]?js|ts|rb)\b", f"{hook.get('command')} {hook.get('args')}")
    words = [origin.plugin, re.sub(r"(?<=[a-z])(?=[A-Z])", "-", str(hook["event"])), script[1] if script else ""]
    stem = "-".join(re.findall(r"[a-z0-9]+", " ".join(words).lower())) or "hook"
    skipped = {notice.address for notice in found.skipped}
    names = (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
    return next(name for name in names if ("hooks", name) not in skipped and found.take(("hooks", name), origin))


def _hook(found: ClaudeSetup, address: Address, hook: dict[str, Json], origin: ClaudeOrigin) -> None:
    if reason := pi_hooks.why_not_run(hook):
        raise NotCarried(reason, "an extension can do more")
    if hook.get("asyncRewake") or hook.get("shell") == "powershell":
        raise NotCarried("pi's hooks run in bash, and cannot wake the model later")
    entry = {key: hook[key] for key in pi_hooks.FIELDS if hook.get(key) not in (None, False) and key != "pluginRoot"}
    for message, _ in pi_hooks.faults(entry):
        raise NotCarried(message)
    command = entry["command"]
    if isinstance(hook.get("args"), list):
        command = " ".join(_quoted(str(word)) for word in (command, *hook["args"]))
    if found.screen.in_text(command):
        raise NotCarried("its command seems to hold a secret", "have it read the secret from a variable")
    if "${user_config." in command:
        raise NotCarried("it needs the plugin's options, which only Claude Code keeps")
    files: Files = {}
    # In a profile, `./` is beside the profile. Claude Code means the folder that it works in.
    command = _SHELL_WORD.sub(lambda word: re.sub(r"""^(["']?)\./""", r'"$CLAUDE_PROJECT_DIR"/\1', word[0]), command)
    if origin.plugin:
        plugin = plugin_files(found, origin)
        entry["pluginRoot"], files = plugin.entry, plugin.files
    elif not found.is_project:  # A project's scripts travel in its repository.
        command = _SHELL_WORD.sub(lambda word: _travelling(found, address, word, origin, files), command)
        texts = [command, *(each.data.decode(errors="replace") for name, each in files.items() if name in command)]
        if any(re.search(CLAUDE_HOME, text) for text in texts):
            found.warn(address, "it names ~/.claude, which another machine may lack")
    for key in entry.keys() & {"matcher", "if"}:
        entry[key] = relocated(found, entry[key], origin)
    found.put(address, entry | {"command": command}, files, _mark(hook, origin))


def _quoted(word: str) -> str:
    """An argument for the shell, in which only Claude Code's own placeholders are expanded."""
    parts = re.split(r"(\$\{CLAUDE_(?:PROJECT_DIR|PLUGIN_ROOT|PLUGIN_DATA)\})", word)
    return "".join(f'"{part}"' if index % 2 else part and shlex.quote(part) for index, part in enumerate(parts)) or "''"


def _travelling(found: ClaudeSetup, address: Address, word: re.Match[str], origin: ClaudeOrigin, files: Files) -> str:
    """A word of a command. If it is a script of the user's, it becomes a copy, with the rest of its folder."""
    plain = re.sub(r"""["']|\\(?= )""", "", word[2])
    plain = re.sub(rf"^(?:{CLAUDE_HOME}|\$\{{?CLAUDE_CONFIG_DIR(?::-[^}}]*)?\}}?)(?=/)", lambda _: origin.folder, plain)
    script = os.path.normpath(folders.expand_home(re.sub(r"^\$\{?HOME\}?(?=/)", "~", plain)))
    is_read = os.path.isfile(script) and (script.endswith((".md", ".txt")) or os.access(script, os.X_OK))
    if word[1] or not (os.path.isabs(script) and (is_read or script.endswith(_SCRIPT_SUFFIXES))):
        return word[0]
    if not folders.is_within(script, origin.folder):
        if folders.is_within(script, folders.home()):
            found.warn(address, f"it runs {folders.contract_home(script)}, which another machine may lack")
        return word[0]
    if not os.path.isfile(script):  # Claude Code shrugs at that, and pi would block each call.
        raise NotCarried(f"{folders.contract_home(script)} does not exist")

    def place_of(path: str) -> str:
        inside = re.sub(r"^(?:hooks(?=/|$))?/?", "hooks/", os.path.relpath(path, origin.folder))
        return f"{FOLDER}/{inside.rstrip('/')}"

    source = script if os.path.dirname(script) == origin.folder else os.path.dirname(script)
    if place_of(source) not in found.copied:
        found.copied[place_of(source)] = found.copy(address, source, place_of(source), origin)
    files |= found.copied[place_of(source)]
    if place_of(script) not in files:
        raise NotCarried(f"it needs {folders.contract_home(script)}")
    return shlex.quote(f"./{place_of(script)}")
