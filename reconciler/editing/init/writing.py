"""A capture as YAML that people will want to edit: short where it fits, with comments."""

import textwrap

from reconciler.capture.tree import Capture, Withheld, is_declared
from reconciler.documents.values import MISSING, Json, lookup
from reconciler.documents.yaml_spelling import WIDTH, Commented, Style, entry_lines
from reconciler.editing.editor import spelt
from reconciler.engine.model.ownership import exact_spelling
from reconciler.profile.imports import IMPORTABLE
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import scrub
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice

_STYLE = Style(block_text=False)
_COMMENTS = {
    "import": "pi's own files, as they are. What stands below overrides them.",
    **{name: section.spelling.comment for name, section in SECTIONS.items()},
    "ownership": "A `default` follows the profile until you, pi or an extension change it.",
    "allow": "Settings that pi does not know, and extensions may. They do not fail --strict.",
}
_SWITCHED_DAILY = [(name, key) for name, section in SECTIONS.items() for key in section.spelling.switched_daily]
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
# Examples. Uncomment what you need.

# skills: [pi-sources/skills/*]

# packages: ["npm:pi-web-access"]"""
_PROJECT_COMMENTS = {name: text for name, section in SECTIONS.items() if (text := section.spelling.comment_in_project)}
_STARTER = """\
# Examples. Uncomment what you need.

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
    rest = _without_imported(capture)
    sections = {
        name: SECTIONS[name].spelling.shortened(rest, spelt(value, (name,)), folder)
        for name, value in rest.tree.items()
    }
    if capture.imports:
        sections["import"] = [copy.path for copy in capture.imports.values()]
    # pi saves what people switch daily in their own settings, never in a project's.
    defaults = capture.defaults if capture.is_project else [*_SWITCHED_DAILY, *capture.defaults]
    omissions = {"/".join(address): "omit" for address in capture.omitted if capture.has(address)}
    if modes := _modes(capture, defaults) | omissions:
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
        value = spelt(capture.tree[name], (name,))
        if SECTIONS[name].spelling.has_globs:  # The parts of one tree have the same item.
            value = [item for index, item in enumerate(value) if item not in value[:index]]
        lines += _lines(name, value)
    if modes := _modes(capture, capture.defaults):
        lines += _lines("ownership", modes)
    for copy in capture.copies:
        lines += _comment(f"Copy {folders.contract_home(copy.origin)} to {copy.path} beside the profile.")
    return "".join(f"{line}\n" for line in lines)


def length_of(capture: Capture, section: str) -> int:
    """How many lines of YAML a section takes."""
    return len(_lines(section, spelt(capture.tree.get(section, {}), (section,))))


def _without_imported(capture: Capture) -> Capture:
    rest = Capture({name: dict(value) if type(value) is dict else value for name, value in capture.tree.items()})
    for file in capture.imports:
        for part in IMPORTABLE[file]:
            if lookup(rest.tree, part) is not MISSING:
                rest.remove(part)
    return rest


def _modes(capture: Capture, defaults: list[Address]) -> dict[str, str]:
    """A file inside a folder is left to the user with that folder, though it has an entry of its own."""
    inner = [
        exact_spelling((section, name))
        for section, folder in defaults
        if SECTIONS[section].spelling.copies_files
        for name in capture.tree.get(section, {})
        if name.startswith(f"{folder}/")
    ]
    return dict.fromkeys(["/".join(address) for address in defaults if capture.has(address)] + inner, "default")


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
