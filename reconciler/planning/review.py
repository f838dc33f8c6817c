"""What a plan brings that deserves a look: what can run, and text that a person cannot see."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.engine.machine.library import Library
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Action, Change
from reconciler.engine.model.claim_values import PackageState, Value
from reconciler.engine.model.location import Kind
from reconciler.engine.model.step import MovedError
from reconciler.pi.install import trees
from reconciler.pi.resource_kinds import SKILLS, SUBAGENTS, TEMPLATES
from reconciler.pi.sources import parse_identity, parse_source
from reconciler.planning.package_contents import NOTHING, Contents, contents_at, contents_of, files_in, skill_files
from reconciler.report.new_code import PackageNews, Runnable
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Context, Network
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.wording import clipped, first_lines

HIDDEN_TEXT = "hidden-text"
_READ_BY_A_MODEL = (SKILLS.section, TEMPLATES.section, SUBAGENTS.section, "instructions")
_LINES_OF_A_NOTICE = 5


class Review(NamedTuple):
    """Of the packages that a plan installs or moves."""

    news: list[PackageNews]
    hidden: list[Notice]


class Reviewer:
    """Fetches each version of a package once, however often a command plans."""

    def __init__(self, *, may_fetch: bool = True, leaves_no_trace: bool = False) -> None:
        """What is fetched stays in npm's cache for the install that follows, unless it `leaves_no_trace`."""
        self._may_fetch, self._leaves_no_trace = may_fetch, leaves_no_trace
        self._seen: dict[tuple[str, str], Contents] = {}

    def look_at(self, context: Context, state: PackageState, also_for: PackageState | None = None) -> Contents:
        """`also_for` is a floating source that means the same now."""
        source = parse_source(state.source, context.root)
        key = (source.name if source.kind == "local" else state.source, state.tree)
        if key not in self._seen:
            if source.kind != "local" and (context.network is Network.OFFLINE or not self._may_fetch):
                raise ReconcileError(Notice("offline", "it is not downloaded for this plan"))
            tree = trees.from_text(state.tree)
            self._seen[key] = contents_of(context, source, tree, leaves_no_trace=self._leaves_no_trace)
        if also_for:
            self._seen[also_for.source, also_for.tree] = self._seen[key]
        return self._seen[key]

    def review(self, context: Context, changes: Iterable[Change]) -> Review:
        review = Review([], [])
        for change in filter(lambda each: _brings_a_package(context, each), changes):
            address = change.address[:2]
            try:
                new = self.look_at(context, _state(change.after))
            except ReconcileError as error:
                unknown = Runnable("package", _state(change.after).source, f"not looked into: {_cause(error)}")
                review.news.append(PackageNews(address, {unknown: True}, {}))
                continue
            old = self._replaced(context, change)
            # A script that is only named, as for another system, is the same as one of that release that was read.
            known = {*old.runs, *(each._replace(command="") for each in old.runs)}
            runs = {each: each not in known for each in new.runs if _differs(each, old, new, known)}
            names = sorted(old.files.keys() | new.files.keys() if old.files else new.started())
            sides = {name: (old.files.get(name, b""), new.files.get(name, b"")) for name in names}
            review.news.append(
                PackageNews(address, runs, {name: two for name, two in sides.items() if two[0] != two[1]})
            )
            unchanged = {name for name, data in old.files.items() if new.files.get(name) == data}
            review.hidden.extend(_hidden_in_package(change, new.files, but=unchanged))
        return review

    def _replaced(self, context: Context, change: Change) -> Contents:
        """The version that goes. If that can no longer be had, all of the new one counts as new."""
        from reconciler.pi.install import packages

        if not isinstance(change.before, PackageState | str):
            return NOTHING
        source = parse_source(_state(change.before).source, context.root)
        if source.kind != "local" and context.live.is_real and packages.is_satisfied(source, context.root):
            return contents_at(context, source, source.folder(context.root))
        with suppress(ReconcileError):
            return self.look_at(context, _state(change.before))
        return NOTHING


def _differs(runnable: Runnable, old: Contents, new: Contents, known: Container[Runnable]) -> bool:
    return runnable not in known or old.runs.get(runnable, "") != new.runs[runnable]


def _cause(error: ReconcileError) -> str:
    return clipped(mask_text(" ".join(str(error).split())), 200)


def _state(value: Value) -> PackageState:
    return value if isinstance(value, PackageState) else PackageState(str(value))


def _brings_a_package(context: Context, change: Change) -> bool:
    """Where we install nothing, as in a project, the entry in the settings is what brings a package."""
    if change.address[0] != "packages" or change.action is Action.RELEASE:
        return False
    is_entry = change.address[2:] == ("source",) and isinstance(change.after, str)
    if not (is_entry or isinstance(change.after, PackageState)):
        return False
    if parse_identity(change.address[1], context.root).kind == "local":
        return is_entry and context.live.is_real  # `--against` has a change for each of its files.
    return is_entry == bool(context.project)


def hidden_in_files(changes: Iterable[Change], library: Library) -> Iterator[Notice]:
    """Only what a plan writes is read, so a machine that is in sync pays nothing."""
    for change in changes:
        file, is_read = change.location.file, change.address[0] in _READ_BY_A_MODEL
        if change.action is Action.RELEASE or change.traits.secret:
            continue
        if change.location.kind is Kind.BLOCK and isinstance(change.after, str):
            yield from _notices(change, change.address, change.after.encode(errors="replace"))
        elif contents.is_regular(change.after) and (is_read or file.endswith(".md")):
            with suppress(MovedError):
                data = library.read_if_small(change.after.detail) or b""
                if is_for_a_model(file, data, is_in_a_skill=is_read):
                    yield from _notices(change, change.address, data)


def hidden_in_installed(context: Context, changes: Iterable[Change]) -> Iterator[Notice]:
    """For an apply, which has a package's files only once it has installed them."""
    for change in changes:
        if _brings_a_package(context, change):
            folder = parse_identity(change.address[1], context.root).folder(context.root)
            with suppress(OSError):
                yield from _hidden_in_package(change, dict(files_in(REAL, folder)))


def _hidden_in_package(change: Change, files: dict[str, bytes], but: Container[str] = ()) -> Iterator[Notice]:
    in_skills = skill_files(files)
    for name, data in files.items():
        if name not in but and is_for_a_model(name, data, is_in_a_skill=name in in_skills):
            yield from _notices(change, change.address[:2], data, f" in {name}")


def _notices(change: Change, address: Address, data: bytes, where: str = "") -> Iterator[Notice]:
    if found := [f"line {number}: {what}" for number, what in spelt_out(data)]:
        lines = [clipped(mask_text(line), 400) for line in first_lines(found, _LINES_OF_A_NOTICE)]
        message = "\n".join([f"a model would read text{where} that you cannot see:", *lines])
        hint = f"if it is harmless, list {'/'.join(address[:2])} in `allow`"
        yield Notice(HIDDEN_TEXT, message, address, change.origin, hint)


_TAG_OFFSET = 0xE0000  # Each tag is an ASCII character, moved up by this much.
# The one use that tags have: a black flag, the code of a region such as `gbsct`, and an end mark.
_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,3}\U000e007f"
# Emoji and Persian put up to two of these together. Variation selectors count, since each can carry a byte.
_NO_WIDTH = (
    "[\u00ad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200d\u2060-\u2064\u206a-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0100-\U000e01ef]"
)
_MARK = "[\u061c\u200e\u200f]"  # Editors strew these over right-to-left writing.
_SUSPECT = (
    f"{_FLAG}|(?P<tags>[\U000e0000-\U000e007f]+)|(?P<override>[\u202d\u202e])|(?P<turn>[\u202b\u2067])"
    f"|(?P<run>(?:{_NO_WIDTH}{_MARK}{{0,3}}){{3,}}|{_MARK}{{8,}})"
)
_LONGEST = 200


def is_for_a_model(name: str, data: bytes, *, is_in_a_skill: bool) -> bool:
    """A skill may tell the model to read any of its files."""
    return name.lower().endswith(".md") or (is_in_a_skill and b"\0" not in data)


def spelt_out(data: bytes) -> Iterator[tuple[int, str]]:
    """The number of each line with text that a model reads and a person cannot see, and what that text is."""
    if data.isascii() or not re.search(_SUSPECT, text := data.decode(errors="replace")):
        return
    for number, line in enumerate(text.split("\n"), 1):
        found = [each for each in re.finditer(_SUSPECT, line) if each.lastgroup]
        by_kind = {kind: "".join(each[kind] or "" for each in found) for kind in ("tags", "override", "turn", "run")}
        if tags := by_kind["tags"]:
            said = "".join(chr(ord(each) - _TAG_OFFSET) for each in tags)
            yield number, f'Unicode tags say "{"".join(filter(str.isprintable, said))}"'
        # Turning right to left is what Hebrew needs. On a line without such writing, it only reorders what is shown.
        if controls := by_kind["override"] or ("" if _has_right_to_left(line) else by_kind["turn"]):
            yield number, f"{_code_points(controls)} reorders what is shown of {line.strip()!a}"
        if run := by_kind["run"]:
            yield number, f"{len(run)} characters have no width: {_code_points(run)}"


def _has_right_to_left(line: str) -> bool:
    return any(each.isalpha() and unicodedata.bidirectional(each) in ("R", "AL") for each in line)


def _code_points(text: str) -> str:
    return clipped(" ".join(f"U+{ord(each):04X}" for each in text[:_LONGEST]), _LONGEST // 3)
