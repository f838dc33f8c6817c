"""Seeded edits of generated files. The generator shares no code with the editor, and knows where each entry lies."""

import copy
import json
import random
import re
from functools import reduce
from operator import getitem

import pytest

from reconciler.documents import yaml_text
from reconciler.documents.yaml_editor import edit
from reconciler.documents.yaml_edits import Append, Delete, Set
from tests.support.effort import cases

SEEDS = range(cases(120))
SCALARS = [1, -2.5, True, None, "word", "two words", "é😀", "npm:x@1", "1.10", "", "a: b #c", "it's", "no", "[x]"]
TEXTS = ["one\ntwo\n", "one\n\n  two", "end\n\n", " led\nby space", "cr\r\nlf"]


def any_value(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.35:
        return rng.choice(TEXTS if rng.random() < 0.2 else SCALARS)
    items = [any_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind < 0.65 else dict(zip(rng.sample(["id", "k", "é", "a b"], len(items)), items, strict=True))


class Sample:
    """A file in mixed styles. `lines` has the range of lines of each entry of a block."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.value = {f"s{number}": any_value(rng, 3) for number in range(rng.randint(2, 4))}
        self.out, self.lines = rng.choice([[], ["---"], ["# head", ""]]), {}
        self.block(self.value, (), 0, "")
        newline = rng.choice(["\n", "\r\n"])
        text = rng.choice(["", "\ufeff"]) + newline.join(self.out)
        may_stay_open = yaml_text.load(text).value == self.value
        self.data = (text if may_stay_open and rng.random() < 0.3 else text + newline).encode()
        assert yaml_text.load(self.data).value == self.value

    def remark(self):
        return self.rng.choice(["", "", "  # note, [x]"])

    def flow(self, value, column):
        rng = self.rng
        if not isinstance(value, dict | list):
            if isinstance(value, str) and re.fullmatch(r"word|two words|é😀|id|k", value):
                return rng.choice([value, f"'{value}'"])
            return json.dumps(value, ensure_ascii=False)
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        items = [self.flow(item, column) for item in value]
        if isinstance(value, dict):
            items = [f"{key}: {self.flow(item, column)}" for key, item in zip(items, value.values(), strict=True)]
        margin = "\n" + " " * (column + 2)
        if items and rng.random() < 0.25:
            commas = [","] * (len(items) - 1) + [rng.choice(["", ","])]
            lines = [margin + item + comma + self.remark() for item, comma in zip(items, commas, strict=True)]
            return opening + "".join(lines) + margin + closing
        padding = rng.choice(["", " "]) if items else ""
        return opening + padding + rng.choice([", ", ", ", "," + margin]).join(items) + padding + closing

    def block(self, value, path, column, lead):
        rng = self.rng
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if not lead and rng.random() < 0.3:
                self.out.append(rng.choice(["", "", "\t", "# above"]))
            first = len(self.out)
            head = (lead or " " * column) + ("-" if isinstance(key, int) else f"{key}:")
            lead = ""
            if inner and isinstance(inner, dict | list) and rng.random() < 0.7:
                if isinstance(key, int) and rng.random() < 0.8:
                    self.block(inner, (*path, key), column + 2, head + " ")
                else:
                    self.out.append(head + rng.choice(["", "", " &unused"]) + self.remark())
                    steps = [0, 2] if isinstance(inner, list) and isinstance(key, str) else [2, 4]
                    self.block(inner, (*path, key), column + rng.choice(steps), "")
            elif inner in TEXTS[:2]:
                self.out.append(head + (" |" if inner.endswith("\n") else " |-") + self.remark())
                self.out += [" " * (column + 3) + line if line else "" for line in inner.splitlines()]
            else:
                spelt = "" if inner is None else " " + self.flow(inner, column)
                self.out += (head + spelt + self.remark()).split("\n")
            self.lines[*path, key] = (first, len(self.out))

    def places(self, value, path=()):
        yield path, value
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.places(inner, (*path, key))


def assert_value(data, expected):
    assert json.dumps(yaml_text.load(data).value, sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("deletes", [False, True])
def test_an_edit_gives_the_right_value_and_leaves_the_lines_of_other_entries(deletes):
    for seed in SEEDS:
        sample = Sample(seed)
        paths = [path for path, _ in sample.places(sample.value) if path]
        for path in sample.rng.sample(paths, min(4, len(paths))):
            expected = copy.deepcopy(sample.value)
            holder = reduce(getitem, path[:-1], expected)
            if deletes:
                del holder[path[-1]]
            else:
                holder[path[-1]] = any_value(sample.rng, 2)
            result = edit(sample.data, [Delete(path) if deletes else Set(path, holder[path[-1]])])
            assert_value(result, expected)

            # A map or list that is left empty gets brackets, and the entry after a dash moves up to it.
            touched = path[:-1] if deletes and len(path) > 1 and (not holder or isinstance(path[-2], int)) else path
            while touched not in sample.lines:
                touched = touched[:-1]
            first, end = sample.lines[touched]
            lines = sample.data.decode("utf-8-sig").splitlines(keepends=True)
            above, below = "".join(lines[:first]), "".join(lines[end:])
            if deletes:
                above, below = above.rstrip(), below.lstrip()
            text = result.decode("utf-8-sig")
            assert text.startswith(above) and text.endswith(below), (seed, path)


def test_adding_and_then_deleting_gives_back_the_bytes():
    for seed in SEEDS:
        sample = Sample(seed)
        rng = sample.rng
        holders = [(path, value) for path, value in sample.places(sample.value) if isinstance(value, dict | list)]
        for path, holder in rng.sample(holders, min(4, len(holders))):
            value = any_value(rng, 2)
            if isinstance(holder, list):
                index = rng.choice([len(holder), rng.randint(0, len(holder))])
                place = (*path, index)
                change = (
                    Append(path, value)
                    if index == len(holder)
                    else Set(path, [*holder[:index], value, *holder[index:]])
                )
            else:
                place = (*path, *rng.choice([("new",), ("new", "inner"), ("new", 0)]))
                change = Set(place, value)
            added = edit(sample.data, [change])
            assert reduce(getitem, place, yaml_text.load(added).value) == value
            # Inside brackets, nothing tells a `[]` that was there from one that was created.
            prune = bool(holder) or path in sample.lines
            if not prune:
                place = place[: len(path) + 1]
            assert edit(added, [Delete(place, prune=prune)]) == sample.data, (seed, place)


def test_any_file_can_be_set_to_the_value_of_another():
    for seed in SEEDS:
        other = Sample(seed + 1).value
        assert_value(edit(Sample(seed).data, [Set((), other)]), other)
