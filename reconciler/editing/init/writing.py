"""A capture as YAML that people will want to edit: short where it fits, with comments."""

import textwrap
from collections.abc import Iterator

from reconciler.capture.tree import Capture, Copy, Merge, Withheld, is_declared
from reconciler.documents.values import MISSING, Json, Members, as_map, lookup
from reconciler.documents.yaml_spelling import WIDTH, Commented, Style, entry_lines
from reconciler.editing.init.items import dependency_items, files_item, resource_items
from reconciler.engine.model.ownership import escape
from reconciler.pi import files
from reconciler.pi.resource_kinds import KINDS
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import scrub
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice

_STYLE = Style(block_text=False)
# The parts of a capture that each of pi's files holds.
IMPORTED_PARTS: dict[str, list[Address]] = {
    files.SETTINGS: [("settings",), ("models",), ("packages",)],
    files.MODELS: [("providers",)],
    files.MCP: [("mcp",), ("files", files.MCP)],
    files.KEYBINDINGS: [("keybindings",)],
}
_COMMENTS = {
    "import": "pi's own files, as they are. What stands below overrides them.",
    **{name: section.comment for name, section in SECTIONS.items()},
    "ownership": "A `default` follows the profile until you, pi or an extension change it.",
    "allow": "Settings that pi does not know, and extensions may. They do not fail --strict.",
}
_SWITCHED_DAILY = (("models", "default"), ("models", "thinking"), ("settings", "theme"))
_HEAD = """\
# What pi should be. `reconcile --dry-run` shows what would change, and `reconcile` applies it.
apiVersion: 1
prune: true  # What you take out of this profile also goes from the machine that it came from."""
_PROJECT_HEAD = """\
# What this project's .pi should be. `reconcile --project` applies it. Commit this file, its sources and .pi.
apiVersion: 1
scope: project
prune: true  # What you take out of this profile also goes from .pi."""
_PROJECT_STARTER = """\
# There was nothing to capture. Uncomment what you need.

# skills: [pi-sources/skills/*]

# packages: ["npm:pi-web-access"]"""
_PROJECT_COMMENTS = {"pi": "The release to check for.", "files": "Relative targets are inside .pi."}
_STARTER = """\
# There was nothing to capture. Uncomment what you need.

# providers:
#   local:
#     api: openai-chat
#     baseUrl: http://localhost:11434/v1
#     apiKey: ollama  # a real key is written {fromEnv: NAME}
#     models: ["qwen3:8b"]

# models:
#   default: local/qwen3:8b
#   thinking: medium

# settings:
#   theme: dark

# ownership:
#   settings/theme: default  # follows the profile until you change it in pi"""


def declared_sections(capture: Capture) -> list[str]:
    return [name for name in _COMMENTS if capture.has((name,))]


def profile_text(capture: Capture, folder: str) -> str:
    """`folder` is where it is saved. What lies there already, and was not captured, no item may take in."""
    sections: dict[str, Json] = {}
    for name, value in _without_imported(capture).items():
        if glob := SECTIONS[name].glob:
            sections[name] = resource_items(value.values(), glob.partition("/")[2], folder)
        elif name == "dependencies":
            sections[name] = dependency_items(value, _resource_folders(capture))
        elif name == "files":
            entries = {key: files_item(each, folder) for key, each in value.items() if isinstance(each, Copy)}
            sections[name] = _spelt(value, (name,)) | entries
        else:
            sections[name] = _spelt(value, (name,))
    if capture.imports:
        sections["import"] = [copy.path for copy in capture.imports.values()]
    # pi saves what people switch daily in their own settings, never in a project's.
    defaults = capture.defaults if capture.is_project else [*_SWITCHED_DAILY, *capture.defaults]
    if modes := _modes(capture, defaults):
        sections["ownership"] = modes
    if capture.allowed:
        sections["allow"] = capture.allowed
    blocks = [_PROJECT_HEAD if capture.is_project else _HEAD]
    for name, comment in (_COMMENTS | _PROJECT_COMMENTS if capture.is_project else _COMMENTS).items():
        notes = [line for notice in capture.skipped if notice.address[:1] == (name,) for line in _note(notice)]
        body = [*_comment(comment), *_lines(name, sections[name])] if name in sections else []
        blocks.append("\n".join(body + notes))
    if capture.is_starter:
        blocks.append(_PROJECT_STARTER if capture.is_project else _STARTER)
    return "\n\n".join(filter(None, blocks)) + "\n"


def fragment_text(capture: Capture) -> str:
    """Part of a profile, to be pasted into one."""
    lines: list[str] = []
    for name in filter(capture.tree.__contains__, _COMMENTS):
        value = _spelt(capture.tree[name], (name,))
        if SECTIONS[name].glob:  # The parts of one tree have the same item.
            value = [item for index, item in enumerate(value) if item not in value[:index]]
        lines += _lines(name, value)
    if modes := _modes(capture, capture.defaults):
        lines += _lines("ownership", modes)
    for copy in capture.copies:
        lines += _comment(f"Copy {folders.contract_home(copy.origin)} to {copy.path} beside the profile.")
    return "".join(f"{line}\n" for line in lines)


def length_of(capture: Capture, section: str) -> int:
    """How many lines of YAML a section takes."""
    return len(_lines(section, _spelt(capture.tree.get(section, {}), (section,))))


def _resource_folders(capture: Capture) -> Iterator[str]:
    """Each resource's path, as `dependencies` spells it."""
    for kind in KINDS:
        for copy in capture.tree.get(kind.section, {}).values():
            yield f"{as_map(copy.item).get('into', kind.folder)}/{copy.below}"


def _without_imported(capture: Capture) -> dict[str, Json]:
    rest = Capture({name: dict(value) if name == "files" else value for name, value in capture.tree.items()})
    for file in capture.imports:
        for part in IMPORTED_PARTS[file]:
            if lookup(rest.tree, part) is not MISSING:
                rest.remove(part)
    return rest.tree


def _modes(capture: Capture, defaults: list[Address]) -> dict[str, str]:
    """A file inside a folder is left to the user with that folder, though it has an entry of its own."""
    names = [address[1] for address in defaults if address[0] == "files"]
    inner = [name for name in capture.tree.get("files", {}) if any(name.startswith(f"{each}/") for each in names)]
    texts = ["/".join(address) for address in defaults if capture.has(address)]
    return dict.fromkeys(texts + [f"/files/{escape(name)}" for name in inner], "default")


def _spelt(value: Json, address: Address) -> Json:
    """A captured value as a profile writes it."""
    if isinstance(value, Withheld):
        return Withheld(_spelt(value.example, address))
    if isinstance(value, Copy):
        return value.path if value.is_in_place else value.item
    if not isinstance(value, dict):
        return value
    inner = {key: _spelt(each, (*address, key)) for key, each in value.items()}
    if isinstance(value, Merge):
        return {"merge": inner}
    section = SECTIONS[address[0]]
    if isinstance(value, Members) or (section.is_list and len(address) == 1):
        return [section.spell_item(name, item) for name, item in inner.items()]
    return inner


def _lines(name: str, value: Json) -> list[str]:
    return entry_lines(name, _with_comments(value), 0, _STYLE)


def _with_comments(value: Json) -> Json:
    """What is withheld is written as a comment."""
    if not is_declared(value):
        return Commented(_examples(value))
    if isinstance(value, dict):
        return {key: _with_comments(inner) for key, inner in value.items()}
    return list(map(_with_comments, value)) if isinstance(value, list) else value


def _examples(value: Json) -> Json:
    if isinstance(value, Withheld):
        return _examples(value.example)
    if isinstance(value, dict):
        return {key: _examples(inner) for key, inner in value.items()}
    return list(map(_examples, value)) if isinstance(value, list) else value


def _note(notice: Notice) -> list[str]:
    return _comment("Left out: " + notice_text(notice).replace("\n  hint: ", "; ").replace("\n  ", "; "))


def _comment(text: str) -> list[str]:
    printable = "".join(char if char.isprintable() else " " for char in scrub(text))
    return textwrap.wrap(
        printable, WIDTH, initial_indent="# ", subsequent_indent="#   ", break_long_words=False, break_on_hyphens=False
    )
