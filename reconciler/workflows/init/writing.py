"""A capture as YAML that people will want to edit: short where it fits, with comments."""

import textwrap
from collections.abc import Container

from reconciler import folders
from reconciler.documents.values import Json, Members
from reconciler.documents.yaml_spelling import WIDTH, Commented, Style, entry_lines
from reconciler.errors import Address, Notice
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import scrub
from reconciler.sections.capture.tree import Capture, Copy, Merge, Withheld, is_declared
from reconciler.sections.registry import SECTIONS

_STYLE = Style(block_text=False)
_COMMENTS = {name: section.comment for name, section in SECTIONS.items()} | {
    "ownership": "A `default` follows the profile until you change it in pi.",
    "allow": "Settings that pi does not know, and extensions may. They do not fail --strict.",
}
_SWITCHED_DAILY = (("models", "default"), ("models", "thinking"), ("settings", "theme"))
_HEAD = "# What pi should be. `reconcile --dry-run` shows what would change, and `reconcile` applies it.\napiVersion: 1"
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


def profile_text(capture: Capture, occupied: Container[str]) -> str:
    """`occupied` are the names that the profile's folder already holds, in which a glob would match too much."""
    sections = {name: _spelt(value, (name,)) for name, value in capture.tree.items()}
    for name, items in sections.items():
        glob = SECTIONS[name].glob
        if glob and glob.partition("/")[0] not in occupied:
            named = [item for item in items if isinstance(item, dict) or item.lower().endswith("/readme.md")]
            sections[name] = [glob, *named] if len(named) < len(items) else named
    if defaults := {"/".join(address): "default" for address in _SWITCHED_DAILY if capture.has(address)}:
        sections["ownership"] = defaults
    if capture.allowed:
        sections["allow"] = capture.allowed
    blocks = [_HEAD]
    for name, comment in _COMMENTS.items():
        notes = [line for notice in capture.skipped if notice.address[:1] == (name,) for line in _note(notice)]
        body = [*_comment(comment), *_lines(name, sections[name])] if name in sections else []
        blocks.append("\n".join(body + notes))
    if capture.is_starter:
        blocks.append(_STARTER)
    return "\n\n".join(filter(None, blocks)) + "\n"


def fragment_text(capture: Capture) -> str:
    """Part of a profile, to be pasted into one."""
    lines: list[str] = []
    for name in filter(capture.tree.__contains__, _COMMENTS):
        lines += _lines(name, _spelt(capture.tree[name], (name,)))
    for copy in capture.copies:
        lines += _comment(f"Copy {folders.contract_home(copy.origin)} to {copy.path} beside the profile.")
    return "".join(f"{line}\n" for line in lines)


def _spelt(value: Json, address: Address) -> Json:
    """In the profile's own forms."""
    if isinstance(value, Withheld):
        return Withheld(_spelt(value.example, address))
    if isinstance(value, Copy):
        return value.item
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
    return _comment("Left out: " + notice_text(notice).replace("\n  hint: ", "; "))


def _comment(text: str) -> list[str]:
    printable = "".join(char if char.isprintable() else " " for char in scrub(text))
    return textwrap.wrap(
        printable, WIDTH, initial_indent="# ", subsequent_indent="#   ", break_long_words=False, break_on_hyphens=False
    )
