"""A capture as YAML that people will want to edit, saved whole and never over anything, and what it holds in words."""

import os
import textwrap

from reconciler.capture.tree import Capture, CopiedFile, Copy, Withheld, is_declared
from reconciler.capture.trees import LOGINS, others_in
from reconciler.disk import REAL
from reconciler.documents.values import MISSING, Json, as_map, lookup
from reconciler.documents.yaml_spelling import WIDTH, Commented, Style, entry_lines
from reconciler.editing.editor import spelt
from reconciler.editing.files import ProfileFiles
from reconciler.engine.model.ownership import exact_spelling
from reconciler.profile.imports import IMPORTABLE
from reconciler.profile.loading import DEFAULT_FILE, display_name
from reconciler.report.notices import notice_text
from reconciler.secrets.redactor import scrub
from reconciler.sections.registry import SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure
from reconciler.system.wording import counted, listed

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


def require_room(folder: str) -> None:
    profile = os.path.join(folder, DEFAULT_FILE)
    if os.path.lexists(profile):
        hint = "name another folder, or print one part with `reconcile init --print ADDRESS`"
        raise failure("profile-exists", f"{display_name(profile)} exists, and is never overwritten", hint=hint)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise failure("file-exists", f"{display_name(folder)} is not a folder")


def save(capture: Capture, folder: str) -> list[str]:
    """Returns what was written, by its path from `folder`. A file that is already there as it would be is kept."""
    require_room(folder)
    folder = os.path.realpath(folder)
    in_the_way = [display_name(f"{folder}/{copy.path}") for copy in capture.copies if _is_in_the_way(copy, folder)]
    if in_the_way:
        hint = "move it away, or name another folder"
        raise ReconcileError(
            *(Notice("file-exists", f"{path} exists, and is never overwritten", hint=hint) for path in in_the_way)
        )
    contents = {path: each for path, each in capture.contents.items() if not os.path.lexists(_at(folder, path))}
    text = profile_text(capture, folder)
    contents[DEFAULT_FILE] = CopiedFile(text.encode(), is_program=False)  # last, so that a killed run can be repeated
    files = ProfileFiles(REAL)
    for path, content in contents.items():
        files.create(_at(folder, path), content.data, executable=content.is_program, link=content.link)
    files.save()
    return list(contents)


def _at(folder: str, path: str) -> str:
    """A path such as `../skills` cannot be looked at through a folder that is not there yet."""
    return os.path.normpath(f"{folder}/{path}")


def _is_in_the_way(copy: Copy, folder: str) -> bool:
    target = _at(folder, copy.path)
    if not os.path.lexists(target) or os.path.realpath(target) == os.path.realpath(copy.origin):
        return False
    holds_more = not copy.is_in_place and bool(others_in(folder, copy.path, [copy]))
    if holds_more or os.path.isdir(target) != os.path.isdir(copy.origin):
        return True
    return any(_differs(_at(folder, path), content) for path, content in copy.contents.items())


def _differs(path: str, content: CopiedFile) -> bool:
    if not os.path.lexists(path) or (os.path.islink(path) and os.readlink(path) == content.link):
        return False
    found = REAL.read_with_mode(path) if os.path.isfile(path) else None
    return found is None or (content.data, content.is_program) != (found[0], bool(found[1] & 0o100))


_NAMED_AT_MOST = 6
# These warnings are about something that the profile names, and that only this machine has.
_GAP_CODES = (
    *("local-package", "package-missing", "outside-path", "dead-path", "machine-path"),
    *("outside-link", "git-ignored", "local-changes", "outside-import"),
)


def what_was_captured(capture: Capture) -> list[str]:
    """A few words for each section, such as `3 skills`."""
    parts = []
    for name in declared_sections(capture):
        things = {key: value for key, value in as_map(capture.tree[name]).items() if is_declared(value)}
        summary, noun = SECTIONS[name].spelling.summary, SECTIONS[name].inspecting.noun
        parts.append(summary(things) if summary else counted(len(things), noun) if noun else name)
    return list(filter(None, parts))


def what_was_passed_over(capture: Capture) -> list[str]:
    """Each kind, with its names."""
    names: dict[str, list[str]] = {}
    for name, kind in capture.passed_over.items():
        names.setdefault(kind, []).append(name)
    return [kind if each == [kind] else f"{kind} ({listed(each, _NAMED_AT_MOST)})" for kind, each in names.items()]


def gaps_of(capture: Capture) -> list[Notice]:
    """Each thing that the next machine will lack, with what to do about it."""
    gaps = [*capture.skipped, *filter(is_gap, capture.warnings)]
    if logins := [name for name, kind in capture.passed_over.items() if kind == LOGINS]:
        message = f"your logins ({', '.join(logins)}), which are secret"
        gaps.append(Notice("secret", message, hint="log in again there, with /login in pi"))
    return [gap._replace(hint=gap.hint or "put it right here and capture it again, or set it up there") for gap in gaps]


def is_gap(warning: Notice) -> bool:
    return warning.code in _GAP_CODES
