"""Claude Code's Markdown files, as pi and pi-subagents want them: skills, commands, agents and instructions."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from reconciler.capture.claude.found import FOLDER, ClaudeItem, ClaudeOrigin, ClaudeSetup, NotCarried
from reconciler.capture.tree import CopiedFile
from reconciler.documents import yaml_text
from reconciler.documents.values import Json, as_map
from reconciler.pi.frontmatter import SKILL_FILE, read_header
from reconciler.system import folders
from reconciler.system.errors import Address

INSTRUCTIONS = ("instructions", "agents")
CLAUDE_HOME = r"(?:~|\$HOME|\$\{HOME\}|/(?:Users|home)/[^/\s]+)/\.claude"
PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b")
_TOOLS = {"Read": "read", "Write": "write", "Edit": "edit", "MultiEdit": "edit", "Bash": "bash", "Grep": "grep"}
_TOOLS |= {"Glob": "find", "LS": "ls", "PowerShell": "powershell", "Agent": "subagent", "Task": "subagent"}
# The fields that change what Claude Code does, and that nothing in pi reads.
_UNREAD = ["allowed-tools", "disallowed-tools", "model", "effort", "context", "agent", "hooks", "paths"]
_UNREAD += ["permissionMode", "maxTurns", "mcpServers", "memory", "isolation"]
_DOLLAR = "${999:-$}"  # pi has no escape for `$`, but it leaves the default of a missing argument as it is.
_MOST_HOPS = 4  # of imports, as in Claude Code


def split(text: str) -> tuple[dict[str, Json], str]:
    """The header's fields and the body. Like Claude Code, it takes a field that is no valid YAML as plain text."""
    found = re.match(r"(?sm)---[ \t]*\n(.*?)^---[ \t]*$\n?", text)
    if not found:
        return {}, text
    fields: dict[str, Json] = {}
    for entry in re.finditer(r"(?m)^([\w-]+):(.*(?:\n(?![\w-]+:).*)*)", found[1]):
        key, fields[entry[1]] = entry[1], entry[2].strip()
        with suppress(yaml_text.YamlError):
            value = as_map(yaml_text.load(entry[0].encode()).value).get(key)
            if isinstance(value, str) or key not in ("argument-hint", "description", "name"):
                fields[key] = value
    return fields, text[found.end() :]


def _joined(fields: dict[str, Json], body: str) -> CopiedFile:
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}\n" for key, value in fields.items()]
    return CopiedFile(("".join(["---\n", *lines, "---\n"] if lines else []) + body).encode(errors="replace"), False)


def _words(value: Json) -> list[str]:
    """A list, or one written as text, such as `Read, Bash(git add *)`. What is in brackets is dropped."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return re.findall(r"[\w.:*-]+", re.sub(r"\([^)]*\)", "", text))


def relocated(found: ClaudeSetup, text: str, origin: ClaudeOrigin, home: str = "~") -> str:
    """With the places that its plugin's files, the user's skills and the tools of servers have in pi."""
    installed_at = re.sub(r"^~", lambda _: home, found.installed_at)
    if origin.plugin and PLUGIN_ROOT.search(text):
        target = f"claude-plugins/{origin.plugin}"
        text = PLUGIN_ROOT.sub(lambda _: f"{installed_at}/{target}", text)
        plugin = plugin_files(found, origin)
        found.owners["files", target] = origin.plugin
        found.items["files", target] = plugin._replace(entry={"source": plugin.entry})
    if not found.is_project:
        text = re.sub(rf"{CLAUDE_HOME}(?=/skills/)", lambda _: installed_at, text)
    for theirs, ours in found.renamed.items():
        text = text.replace(theirs, ours)
    return text


def plugin_files(found: ClaudeSetup, origin: ClaudeOrigin) -> ClaudeItem:
    path = f"{FOLDER}/plugins/{origin.plugin}"
    if path not in found.copied:
        found.copied[path] = found.copy(("plugins", origin.plugin), origin.folder, path, origin)
    return ClaudeItem(path, found.copied[path])


def _note_differences(found: ClaudeSetup, address: Address, fields: dict[str, Json], body: str) -> None:
    notes = []
    if unread := [key for key in _UNREAD if fields.get(key) not in (None, "inherit")]:
        notes.append(f"pi has no use for its {', '.join(unread)}")
    if re.search(r"(?m)(?:^|\s)!`[^`\n]+`|^```!", body):
        notes.append("the model gets each !`command` in it as text, and not its output")
    if re.search(CLAUDE_HOME, body):
        notes.append("it names ~/.claude, which another machine may lack")
    if notes:
        found.warn(address, "; ".join(notes))


def skill(found: ClaudeSetup, folder: str, origin: ClaudeOrigin) -> None:
    main_file = f"{folder}/{SKILL_FILE}"
    text = found.text(main_file, origin)
    fields, body = split(text)
    # Claude Code calls a user's skill by its folder, and a plugin's by its `name`.
    called = (origin.plugin and fields.get("name")) or os.path.basename(folder)
    name = found.free_name("skills", safe_name(called), origin)
    path = f"{FOLDER}/skills/{name}"
    files = found.copy(("skills", name), folder, path, origin, main_file)
    new_body = relocated(found, body, origin).replace("${CLAUDE_SKILL_DIR}", f"{found.installed_at}/skills/{name}")
    description = fields.get("description") or body.strip().partition("\n\n")[0].lstrip("# ")[:1024] or name
    header = read_header(text.encode())
    is_fit = not header.doubt and (header.fields.get("name"), header.fields.get("description")) == (name, description)
    if not is_fit:
        files[f"{path}/{SKILL_FILE}"] = _joined(fields | {"name": name, "description": description}, new_body)
    elif new_body != body:
        files[f"{path}/{SKILL_FILE}"] = CopiedFile((text.removesuffix(body) + new_body).encode(), False)
    _note_differences(found, ("skills", name), fields, new_body)
    found.items["skills", name] = ClaudeItem(path, files)


def safe_name(name: Json) -> str:
    """A name that is a file's name on every system, and no glob."""
    return re.sub(r"[^\w.-]+", "-", str(name)).strip(".-")[:100] or "unnamed"


def command(found: ClaudeSetup, file: str, name: str, origin: ClaudeOrigin) -> None:
    """`name` is its path among the commands. Claude Code's /git:push becomes /git-push."""
    fields, body = split(found.text(file, origin))
    name = found.free_name("templates", safe_name(name), origin)
    body = with_pi_arguments(relocated(found, body, origin), _words(fields.get("arguments")))
    _note_differences(found, ("templates", name), fields, body)
    kept = {key: fields[key] for key in ("description", "argument-hint") if fields.get(key)}
    path = f"{FOLDER}/prompts/{name}.md"
    found.items["templates", name] = ClaudeItem(path, {path: _joined(kept, body)})


def with_pi_arguments(body: str, names: list[str]) -> str:
    """Claude Code counts arguments from 0, and leaves a `$1` as it is where that one is missing. pi counts from 1."""
    tokens = "|".join(
        [r"ARGUMENTS\[(\d{1,9})\]", "ARGUMENTS", r"(\d{1,9})(?!\w)", *(rf"{re.escape(n)}\b" for n in names)]
    )
    takes_arguments = False

    def translated(match: re.Match[str]) -> str:
        nonlocal takes_arguments
        escape, token, index = match[1], match[2], match[3] or match[4]
        if token is None:  # Only pi would take it for an argument.
            return _DOLLAR
        if escape:
            return _DOLLAR + token
        takes_arguments = True
        if index:
            return f"${{{int(index) + 1}:-${token}}}"
        return "$ARGUMENTS" if token == "ARGUMENTS" else f"${{{names.index(token) + 1}:-}}"

    body = re.sub(rf"((?<!\\)\\)?\$({tokens})|\$(?=[@\d]|\{{(?:@|\d+|ARGUMENTS):)", translated, body)
    return body if takes_arguments else f"{body.rstrip()}\n\nARGUMENTS: ${{ARGUMENTS:-none}}\n"


def agent(found: ClaudeSetup, file: str, origin: ClaudeOrigin) -> None:
    fields, body = split(found.text(file, origin))
    if not (fields.get("description") and (fields.get("name") or origin.plugin)):
        raise NotCarried("without a `name` and a `description`, Claude Code does not load it either")
    name = found.free_name("subagents", safe_name(fields.get("name") or os.path.basename(file)[:-3]), origin)
    address, body = ("subagents", name), relocated(found, body, origin)
    # pi-subagents reads its header line by line, so nothing here is quoted.
    lines = [f"name: {name}", "description: >-", "  " + " ".join(fields["description"].split())]
    for theirs, ours in (("tools", "tools"), ("disallowedTools", "excludeTools")):
        wanted = _words(fields.get(theirs))
        if (wanted or fields.get(theirs) == []) and "*" not in wanted:
            tools = {tool: _tool(found, relocated(found, tool, origin), is_allowed=ours == "tools") for tool in wanted}
            lines.append(f"{ours}: {', '.join(dict.fromkeys(filter(None, tools.values())))}".rstrip())
            if ours == "tools" and (lacking := [tool for tool, pis in tools.items() if not pis]):
                found.warn(address, f"it runs without {', '.join(lacking)}, which pi lacks")
    if skills := _words(fields.get("skills")):
        lines.append(f"skills: {', '.join(skills)}")
    # In Claude Code, the main model is told of each agent, and each agent is given the instructions.
    lines += ["advertise: true", "inheritProjectContext: true", "inheritGlobalContext: true"]
    _note_differences(found, address, fields, body)
    path, text = f"{FOLDER}/agents/{name}.md", "\n".join(["---", *lines, "---", body])
    found.items[address] = ClaudeItem(path, {path: CopiedFile(text.encode(errors="replace"), False)})


def _tool(found: ClaudeSetup, name: str, *, is_allowed: bool) -> str:
    """pi-subagents refuses to start an agent that lists a tool which is not there."""
    prefix, server, tool = (*name.split("__", 2), "", "")[:3]
    if prefix != "mcp" or ("mcp", server) not in found.items:
        return _TOOLS.get(name, "")
    return f"mcp:{server}/{tool}".rstrip("/*") if is_allowed else name.replace("-", "_")


def instructions(
    found: ClaudeSetup, files: Iterable[str], rules: Iterable[str], origin: ClaudeOrigin, read_by_pi: str
) -> None:
    """Each file is followed by those that it imports, which is how Claude Code gives them to the model."""
    seen = {os.path.realpath(read_by_pi)} if read_by_pi else set()
    parts = [part for file in files for part in _with_imports(found, file, origin, seen, "")]
    for file in rules:
        parts += _with_imports(found, file, origin, seen, f"rules/{os.path.basename(file)}")
    if any(part.strip() != f"@{os.path.basename(read_by_pi)}" for part in parts):
        path, text = f"{FOLDER}/AGENTS.md", relocated(found, "\n\n".join(parts) + "\n", origin)
        found.owners[INSTRUCTIONS] = ""  # It joins the profile's own.
        found.items[INSTRUCTIONS] = ClaudeItem(path, {path: CopiedFile(text.encode(), False)})


def _with_imports(
    found: ClaudeSetup, file: str, origin: ClaudeOrigin, seen: set[str], title: str, hops: int = 0
) -> Iterator[str]:
    if os.path.realpath(file) in seen:
        return
    seen.add(os.path.realpath(file))
    with found.alone(INSTRUCTIONS):
        text = found.text(file, origin)
        fields, body = split(text) if title else ({}, text)
        if paths := fields.get("paths"):
            title += f", which holds only for {', '.join(map(str, paths)) if isinstance(paths, list) else paths}"
        if body.strip():
            yield (f"Contents of {title}:\n\n" if title else "") + body.strip("\n")
        prose = re.sub(r"(?sm)^ *(```+|~~~+).*?(?:^ *\1|\Z)|(`+)[^\n]*?\2|<!--.*?-->", " ", body)
        for word in re.findall(r"(?<![^\s*_])@((?:\\ |[^\s#*])+)", prose) if hops < _MOST_HOPS else ():
            name = word.replace("\\ ", " ").rstrip(".,;:)")
            # A file that is linked into place may mean either of its folders.
            places = [folders.absolute(name, os.path.dirname(each)) for each in (os.path.realpath(file), file)]
            if imported := next(filter(os.path.isfile, places), None):
                yield from _with_imports(found, imported, origin, seen, name, hops + 1)
            elif name.endswith(".md"):
                found.leave(INSTRUCTIONS, f"{folders.contract_home(file)} imports {name}, which does not exist")
