"""A format turns a file's bytes into their keyed form, and a changed keyed form back into bytes.

In the keyed form, each list that merges by identity is a map, so that a model or a package has a path as a key does.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.documents import parsing
from reconciler.documents.delta import Within, delta_between, operations
from reconciler.documents.editor import edit
from reconciler.documents.parsing import Dialect, DocumentError
from reconciler.documents.values import MISSING, Json, Members, Path, same

Keyed = dict[str, Json]
_SHADOWED = "\0"


class ListRule(NamedTuple):
    """How the items of one list are told apart."""

    identity: Callable[[Json], str | None]
    # The fields that a name stands for, which are therefore no values of their own.
    fields_of: Callable[[str], Keyed] | None = None
    short_for: str | None = None  # the key that a bare string item stands for
    first_wins: bool = False

    def names(self, items: list[Json]) -> list[str]:
        """One unique name an item. Those that pi passes over get a name that no profile can spell."""
        seen: Counter[str | None] = Counter()
        names = []
        strongest_first = items if self.first_wins else items[::-1]
        for item in strongest_first:
            name = self.identity(item)
            names.append(name if name is not None and not seen[name] else f"{name or ''}{_SHADOWED}{seen[name]}")
            seen[name] += 1
        return names if self.first_wins else names[::-1]


@dataclass(frozen=True)
class Format:
    """A JSON object, in a given dialect."""

    dialect: Dialect = Dialect.STRICT
    lists: Mapping[Path, ListRule] = field(default_factory=dict)  # `*` in a path is any key
    required: tuple[str, ...] = ()  # maps that the root holds for as long as the file exists
    may_be_empty: bool = False
    locked: bool = False  # pi takes `<file>.lock` to use it

    def read(self, data: bytes | None) -> Keyed:
        keyed: Keyed = {} if data is None else self.to_keyed((), self._parse(data).value)
        return keyed

    def write(self, data: bytes | None, keyed: Keyed) -> bytes:
        """`data` with the fewest changes that make it read as `keyed`."""
        parsed, new, delta = self._compare(data, keyed)
        if delta is None:
            return parsing.encode(parsed.text) if data is None else data
        import jsonpatch

        written = parsing.encode(edit(parsed, delta))
        patched = jsonpatch.apply_patch(parsed.value, list(operations(delta)), in_place=True)
        if not (same(patched, new) and same(parsing.parse(written, self.dialect).value, new)):
            raise AssertionError("an edit does not give the value of its JSON patch; nothing was written")
        return written

    def patch(self, data: bytes | None, keyed: Keyed) -> list[dict[str, Json]]:
        return list(operations(self._compare(data, keyed)[2]))

    def is_blank(self, data: bytes) -> bool:
        """Whether deleting the file would lose neither a value nor a comment."""
        parsed = self._parse(data)
        uncommented = parsed.text.lstrip("\ufeff").strip() == parsed.uncommented.strip()
        return uncommented and all(key in self.required and value == {} for key, value in parsed.value.items())

    def rule_at(self, path: Path) -> ListRule | None:
        for pattern, rule in self.lists.items():
            if len(pattern) == len(path) and self._leads_to(pattern, path):
                return rule
        return None

    def new_container(self, path: Path) -> Keyed:
        return Members() if self.rule_at(path) else {}

    def to_keyed(self, path: Path, value: Json) -> Json:
        if path and (rule := self.rule_at(path[:-1])):
            return self._keyed_item(rule, path[-1], value)
        if isinstance(value, list) and (rule := self.rule_at(path)):
            named = zip(rule.names(value), value, strict=True)
            return Members({name: self._keyed_item(rule, name, item) for name, item in named})
        if isinstance(value, dict) and self._has_lists_below(path):
            return {key: self.to_keyed((*path, key), item) for key, item in value.items()}
        return value

    def to_value(self, path: Path, keyed: Json, old: Json = MISSING) -> Json:
        """The plain JSON value of a keyed form. `old` is the value that it came from, whose spelling is kept."""
        if not isinstance(keyed, dict):
            return keyed
        if path and (rule := self.rule_at(path[:-1])):
            return self._item_value(rule, path[-1], keyed, old)
        if isinstance(keyed, Members) and (rule := self.rule_at(path)):
            olds = dict(zip(rule.names(old), old, strict=True)) if isinstance(old, list) else {}
            # A duplicate goes with the item that shadowed it, since pi would otherwise start to use the duplicate.
            return [
                self._item_value(rule, name, item, olds.get(name))
                for name, item in keyed.items()
                if not name.partition(_SHADOWED)[0] or name.partition(_SHADOWED)[0] in keyed
            ]
        if not self._has_lists_below(path):
            return keyed
        olds = old if isinstance(old, dict) else {}
        return {key: self.to_value((*path, key), item, olds.get(key, MISSING)) for key, item in keyed.items()}

    def _parse(self, data: bytes | None) -> parsing.Parsed:
        parsed = parsing.parse(b"{}\n" if data is None or (self.may_be_empty and not data) else data, self.dialect)
        if not isinstance(parsed.value, dict):
            raise DocumentError("the file must hold one JSON object")
        return parsed

    def _compare(self, data: bytes | None, keyed: Keyed) -> tuple[parsing.Parsed, Json, Within | None]:
        parsed = self._parse(data)
        new = self.to_value((), keyed, parsed.value)
        new = new | {key: {} for key in self.required if key not in new}
        delta = delta_between(parsed.value, new, self._identify)
        return parsed, new, delta if isinstance(delta, Within) else None

    def _identify(self, path: Path, items: list[Json]) -> list[str] | None:
        rule = self.rule_at(path)
        return rule.names(items) if rule else None

    def _has_lists_below(self, path: Path) -> bool:
        return any(len(pattern) > len(path) and self._leads_to(pattern, path) for pattern in self.lists)

    @staticmethod
    def _leads_to(pattern: Path, path: Path) -> bool:
        return all(wanted in ("*", key) for wanted, key in zip(pattern, path, strict=False))

    @staticmethod
    def _keyed_item(rule: ListRule, name: str, item: Json) -> Json:
        if _SHADOWED in name:
            return item
        if rule.short_for and isinstance(item, str):
            return {rule.short_for: item}
        if rule.fields_of is None:
            return item
        named = rule.fields_of(name)
        return {key: value for key, value in item.items() if key not in named}

    @staticmethod
    def _item_value(rule: ListRule, name: str, item: Json, old: Json) -> Json:
        if _SHADOWED in name or not isinstance(item, dict):
            return item
        if list(item) == [rule.short_for] and not (isinstance(old, dict) and len(old) == 1):
            return item[rule.short_for]
        return rule.fields_of(name) | item if rule.fields_of else item


def is_shadowed(key: str) -> bool:
    """Whether a key stands for a list item that pi passes over, such as a duplicate."""
    return _SHADOWED in key
