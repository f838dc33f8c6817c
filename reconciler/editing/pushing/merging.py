"""Joining this clone's commits with its upstream's. Git merges the texts, and the profile's own files merge by key."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from reconciler import git
from reconciler.capture.claude.found import is_record
from reconciler.capture.tree import walk
from reconciler.documents import parsing, yaml_editor, yaml_text
from reconciler.documents.delta import changed
from reconciler.documents.values import MISSING, Json, Members, Path, Settle, as_map, lookup, merged, same
from reconciler.documents.yaml_edits import Set
from reconciler.editing.edits import BOTH_CHANGED
from reconciler.editing.keeping.asking import about_texts, about_values, both_sides, name_of
from reconciler.editing.pushing.reads import disk_with
from reconciler.engine.machine.library import Library
from reconciler.engine.model.changes import Cause, Change, action_between
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.claims import Mode
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Pattern
from reconciler.engine.store.bases import is_text
from reconciler.git.clone import Blob, Clone, Sides
from reconciler.pi import files as pi_files
from reconciler.pi.sources import parse_source
from reconciler.planning.lock import floating_in, unused_pins
from reconciler.planning.selection import Selection
from reconciler.profile import lockfile
from reconciler.profile.layers import Layer
from reconciler.profile.loading import display_name
from reconciler.report.text import Styled
from reconciler.secrets import redactor
from reconciler.system.errors import Notice, Origin, ReconcileError
from reconciler.workflows.questions import SKIP, Answer, Answers, Question, Topic

_NAMING_KEYS = ("when", "id", "git", "source", "path")  # Together they tell an item of a list from the others.
_WHOLE_THINGS = ("setups", "mcp", "mcpServers", "files")  # With only the other side's new key, each would be another.
_HOW_TO_SETTLE = "run `reconcile sync --push` at a terminal and choose, or merge it with `git pull`"


class Merger:
    def __init__(self, clone: Clone, layers: Sequence[Layer], library: Library, answers: Answers | None) -> None:
        self.clone, self.library, self.answers = clone, library, answers
        self.layers = {layer.file: layer for layer in layers}
        self.conflicts: list[Notice] = []

    def tree(self, head: str, mine: str, upstream: str) -> str:
        """`mine` is `head`, or a tree with more changes. The result is of no use if there are `conflicts`."""
        clone, bases = self.clone, self.clone.merge_bases(head, upstream)
        tree, open_files = clone.merge(bases, mine, upstream)
        # Lines that git joins without a conflict can still give one key twice.
        ours, theirs = clone.differences(bases[0], mine), clone.differences(bases[0], upstream)
        for name in ours.keys() & theirs.keys():
            if self._is_keyed(os.path.join(clone.top, name)) and ours[name][1] and theirs[name][1]:
                open_files[name] = Sides(*ours[name], theirs[name][1])
        settled = {name: self._settled(os.path.join(clone.top, name), open_files[name]) for name in sorted(open_files)}
        if self.answers:
            self.answers.require_all()
        return clone.tree_holding(tree, settled)

    def _is_keyed(self, path: str) -> bool:
        return path in self.layers or os.path.basename(path) == lockfile.NAME or is_record(path)

    def _settled(self, path: str, sides: Sides) -> Blob | None:
        if sides.mine == sides.theirs:
            return sides.mine
        if not all(side.is_file for side in sides if side):
            self._answer(path, (), None)
            return sides.mine
        base, mine, theirs = data = tuple(map(self.clone.read, sides))
        texts, mode = None, ""
        if sides.mine and sides.theirs:
            mode = sides.theirs.mode if sides.base and sides.base.mode == sides.mine.mode else sides.mine.mode
            texts = base or b"", mine or b"", theirs or b""
        if texts and self._is_keyed(path):
            # A file that cannot be read or edited by key is a text like any other.
            with suppress(yaml_text.YamlError, parsing.DocumentError):
                if (text := self._by_key(path, *texts)) is not None:
                    return self.clone.store(text, mode)
        values = (MISSING if each is None else self.library.keep_file(each) for each in data)
        heading, lines = _heading(path, ()), self._shown(Location(Kind.FILE, path), *values)
        question = Question(Topic.BOTH_CHANGED, heading, repr(sides), lines, "be")
        if texts and all(map(is_text, texts)):
            question = about_texts(heading, lines, texts)
        answer = self._answer(path, (), question)
        if texts and answer.letter in "be":
            return self.clone.store(answer.text if answer.letter == "e" else git.joined_texts(*texts), mode)
        return sides.theirs if answer.letter == "t" else sides.mine

    def _by_key(self, path: str, base: bytes, mine: bytes, theirs: bytes) -> bytes | None:
        def settle(keys: Path, old: Json, ours: Json, others: Json) -> Json:
            sides = [old, ours, others]
            if path not in self.layers:  # A whole commit id would be masked, as any random text is.
                sides = [each[:12] if isinstance(each, str) and git.is_commit(each) else each for each in sides]
            lines = self._shown(Location(Kind.VALUE, path, keys), *sides)
            answer = self._answer(path, keys, about_values(_heading(path, keys), lines, ours, others))
            return json.loads(answer.text) if answer.letter == "e" else others if answer.letter == "t" else ours

        read, write = self._format_of(path)
        old, ours, others = read(base) if base else MISSING, read(mine), read(theirs)
        redactor.learn([ours, others])
        value = (joined if path in self.layers else joined_records)(old, ours, others, settle)

        def attempts() -> Iterator[bytes | None]:
            yield git.merge_texts(base, mine, theirs)
            # Once all three say the same, they differ only in comments and layout, which merge as text.
            alike = write(base or theirs, value), write(mine, value), write(theirs, value)
            yield git.merge_texts(*alike)
            yield with_comments(*alike)

        for text in attempts():
            with suppress(yaml_text.YamlError, parsing.DocumentError):
                if text is not None and same(read(text), value):
                    return text
        return None

    def _format_of(self, path: str) -> tuple[Callable[[bytes], Json], Callable[[bytes, Json], bytes]]:
        """How to read a file's value, and how to make the file say another."""
        layer = self.layers.get(path)
        if layer is None:
            return (
                lambda data: parsing.parse(data, parsing.Dialect.ALL_COMMENTS).value,
                lambda _data, value: lockfile.text_of(value).encode(),
            )
        if layer.imported:
            form = pi_files.format_of(layer.imported.stands_for, layer.folder)
            return (
                lambda data: parsing.parse(data, form.dialect).value,
                lambda data, value: form.write(data, form.to_keyed((), value)),
            )
        return (
            lambda data: yaml_text.load(data).value,
            lambda data, value: yaml_editor.edit(data, [Set((), value)]),
        )

    def _shown(self, location: Location, base: Value, mine: Value, theirs: Value) -> list[Styled]:
        address = ("files", os.path.basename(location.file), *location.path)
        change = Change(address, location, action_between(mine, theirs), Cause.DRIFT, mine, theirs)
        return both_sides(change, base, self.library) if self.answers else []

    def _answer(self, path: str, keys: Path, question: Question | None) -> Answer:
        answer = self.answers.to(question) if self.answers and question else Answer(SKIP)
        if answer.letter == SKIP:
            message = f"was changed both in this clone and on {self.clone.remote}, so nothing was pulled or pushed"
            self.conflicts.append(Notice(BOTH_CHANGED, message, keys, Origin(display_name(path)), _HOW_TO_SETTLE))
        return answer


def without_unused_pins(clone: Clone, selection: Selection, tree: str, mine: str, theirs: str) -> str:
    """One side may have pinned what the other took out of the profile. A pin that was unused already stays."""
    path = lockfile.lock_path(selection.paths()[0])
    name = os.path.relpath(path, clone.top)

    def unused_in(side: str) -> set[str]:
        disk = disk_with(clone, {file: blob for file, (_, blob) in clone.differences(mine, side).items()})
        stored = lockfile.read_lock(disk, path)
        return unused_pins(disk, stored, floating_in(disk, selection), path) if stored else set()

    with suppress(ReconcileError):  # The sync says what is wrong with the profile.
        if unused := unused_in(tree):
            unused -= unused_in(mine) | unused_in(theirs)
        if unused and (blob := clone.files_in(tree).get(name)):
            stored = json.loads(clone.read(blob) or b"")  # As JSON, so that the keys of a later release stay.
            for pins in map(as_map, stored.values()):
                for pin in unused:
                    pins.pop(pin, None)
            return clone.tree_holding(tree, {name: clone.store(lockfile.text_of(stored).encode(), blob.mode)})
    return tree


def _heading(path: str, keys: Path) -> str:
    where = name_of((display_name(path),))
    return f"{f'{name_of(keys)} in {where}' if keys else where} was changed both here and on another machine"


def joined(base: Json, mine: Json, theirs: Json, settle: Settle) -> Json:
    """A profile's value with both sides' changes. `settle` gets each conflict as the profile has it."""

    def settle_keyed(path: Path, *sides: Json) -> Json:
        return _keyed(settle(path, *map(_plain, sides)), path)

    old, ours, others = map(_keyed, (base, mine, theirs))
    result = merged(old, ours, others, settle_keyed, _is_whole)
    for path, text in list(_omitted_against_a_change(old, ours, others)):
        chosen = settle_keyed(path, MISSING, lookup(ours, path), lookup(others, path))
        if chosen is MISSING:
            _drop(result, path)
        elif lookup(result, path) is not MISSING:
            lookup(result, path[:-1])[path[-1]] = chosen
            _drop(result, (*path[:2], "ownership", text))
    return _plain(result)


def _omitted_against_a_change(base: Json, mine: Json, theirs: Json) -> Iterator[tuple[Path, str]]:
    """A setup removes a shared thing by `omit`, and changes one by a line of its own. Those two are a conflict."""
    for remover, changer in ((mine, theirs), (theirs, mine)):
        for name, setup in as_map(lookup(remover, ("setups",))).items():
            for text, mode in as_map(lookup(setup, ("ownership",))).items():
                is_known = any(lookup(side, ("setups", name, "ownership", text)) == mode for side in (base, changer))
                for address, _ in walk(lookup(changer, ("setups", name))) if mode == Mode.OMIT and not is_known else ():
                    is_new = all(lookup(side, ("setups", name, *address)) is MISSING for side in (base, remover))
                    if is_new and len(address) > 1 and Pattern(text).reading(address) == address:
                        yield ("setups", name, *address), text


def _drop(value: Json, path: Path) -> None:
    """With what that leaves empty inside the setup."""
    as_map(lookup(value, path[:-1])).pop(path[-1], None)
    if len(path) > 3 and not lookup(value, path[:-1]):
        _drop(value, path[:-1])


def joined_records(base: Json, mine: Json, theirs: Json, settle: Settle) -> Json:
    """Of pi.lock, or the record of an import. A tree goes whole with the version that wins."""

    def settle_pin(keys: Path, old: Json, ours: Json, others: Json) -> Json:
        if MISSING in (ours, others):  # The profile decides whether it is still of use.
            return others if ours is MISSING else ours
        return others if keys[:1] == ("trees",) else settle(keys, old, ours, others)

    value = merged(base, mine, theirs, settle_pin, _is_whole)
    trees = {}
    for name in as_map(lookup(value, ("trees",))):
        tree, version = ("trees", name), ("packages", name)
        sides = [side for side in (theirs, mine) if same(lookup(side, version), lookup(value, version))]
        fitting = [found for side in sides if (found := lookup(side, tree)) is not MISSING]
        if fitting:
            trees[name] = next((each for each in fitting if not same(each, lookup(base, tree))), fitting[0])
    return changed(value, ("trees",), trees or MISSING) if "trees" in value else value


def _is_whole(path: Path, base: Json) -> bool:
    """A section, a list or a map of one key goes with its last item. Any other map was deleted as a whole."""
    return len(path) > 1 and type(base) is dict and (len(base) != 1 or path[-2] in _WHOLE_THINGS)


def _keyed(value: Json, path: Path = ()) -> Json:
    """With each list as a map from its items' names, but for one that is a single value, as a command's words are."""
    if isinstance(value, dict):
        return {key: _keyed(inner, (*path, key)) for key, inner in value.items()}
    if not isinstance(value, list) or path[-1:] == ("args",) or "".join(path[-1:]).lower().endswith("command"):
        return value
    items = {_name_of_item(path, item): item for item in value}
    return Members(_keyed(items, path)) if len(items) == len(value) else value


def _plain(keyed: Json) -> Json:
    if isinstance(keyed, Members):
        return list(map(_plain, keyed.values()))
    return {key: _plain(inner) for key, inner in keyed.items()} if isinstance(keyed, dict) else keyed


def _name_of_item(path: Path, item: Json) -> str:
    """The short form of an item has the same name as its long form, and a package the same at any version."""
    parts = [item]
    if isinstance(item, dict):
        parts = [item[key] for key in _NAMING_KEYS if key in item] or [item.get("name", item)]
    name = " ".join(part if isinstance(part, str) else json.dumps(part, sort_keys=True) for part in parts)
    return parse_source(name, "/").identity if path[-1:] == ("packages",) else name


def with_comments(base: bytes, mine: bytes, theirs: bytes) -> bytes:
    """Their YAML, with each comment that is new in mine at the same line, or else at the end. Read the result back."""
    newline = b"\r\n" if b"\r\n" in theirs else b"\n"
    lines, own = theirs.splitlines(), mine.splitlines()
    for number, line in enumerate(own):
        code, comment = _parted(line)
        if comment in base or comment in theirs:
            continue
        anchor = next((each for each, _ in map(_parted, own[number:]) if each), None)
        at = next((index for index, each in enumerate(lines) if _parted(each)[0] == anchor), len(lines))
        if code and lines[at : at + 1] == [code]:
            lines[at] = line
        else:
            lines.insert(at, line.removesuffix(line.lstrip()) + comment)
    return b"".join(line + newline for line in lines)


def _parted(line: bytes) -> tuple[bytes, bytes]:
    """A line's code and its comment."""
    found = re.search(rb"(^|\s)#", line)
    return (line[: found.start()].rstrip(), line[found.end() - 1 :]) if found else (line.rstrip(), b"")
