"""Reading a structured file as JSON, so that one judgement of names and values serves every format."""

import re
from collections.abc import Iterable, Iterator

from reconciler.documents import parsing
from reconciler.documents.values import Json, Path

_LABELS = ("name", "key")  # {name: API_TOKEN, value: ...} says what {API_TOKEN: ...} does
_DEEPEST = 6  # Names further up than this say nothing about a value.


def as_json(data: bytes) -> Json:
    try:
        return parsing.parse(data, parsing.Dialect.ALL_COMMENTS).value
    except parsing.DocumentError:
        return None


def named_values(file: str, data: bytes, text: str) -> list[tuple[Path, str]]:
    """Each string in a file, with the names that lead to it. Empty if it is damaged or of another format."""
    try:
        return list(_strings(_read(file.lower(), data, text), (), set()))
    except Exception:  # A damaged file can make its library raise nearly anything. Its text is still searched.
        return []


def _read(file: str, data: bytes, text: str) -> object:
    if file.endswith((".json", ".jsonc")):
        return as_json(data)
    if data.startswith(b"bplist"):
        import plistlib

        return plistlib.loads(data)
    if file.endswith((".yaml", ".yml")):
        import yaml

        # The base loader takes any tag, and builds nothing but strings, lists and maps.
        return list(yaml.load_all(text, yaml.CBaseLoader))
    if file.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    if file.endswith((".csv", ".tsv")):
        import csv

        lines = text.splitlines()
        return _records(csv.reader(lines, delimiter=max(",;\t", key=lines[0].count)))
    if file.endswith(".md"):
        tables = re.findall(r"(?m)(?:^ *\|.*\n?){3,}", text)
        return [_records(row.split("|") for row in table.splitlines()) for table in tables]
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        return _markup(text)
    return None


def _records(rows: Iterable[list[str]]) -> list[dict[str, str]]:
    header, *body = ([cell.strip(" `*\ufeff") for cell in row] for row in rows)
    return [dict(zip(header, row, strict=False)) for row in body]


def _markup(text: str) -> list[object]:
    """XML, with property lists. The HTML parser reads fragments too, and expands no entity that a file defines."""
    from html.parser import HTMLParser

    found: list[object] = []

    class Reader(HTMLParser):
        tag = label = ""

        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if attributes := dict(attrs):
                found.append(attributes)
            self.tag, self.label = tag, attributes.get("name") or attributes.get("key") or self.label

        def handle_endtag(self, tag: str) -> None:
            if tag not in _LABELS:
                self.label = ""

        def handle_data(self, data: str) -> None:
            if not (value := data.strip()):
                return
            if self.tag in _LABELS:
                self.label = value
            elif self.tag == "string" and not self.label:  # an item of a list, such as a program's arguments
                found.append(value)
            else:
                found.append({self.label or self.tag: value})

    Reader().feed(text)
    return found


def _strings(value: object, path: Path, seen: set[int]) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    if not isinstance(value, dict | list) or id(value) in seen:  # YAML's aliases can repeat a value without end
        return
    seen.add(id(value))
    if isinstance(value, list):
        for item, place in zip(value, places_of_items(value, path), strict=True):
            yield from _strings(item, place, seen)
        return
    if value.get("kind") == "Secret":  # of Kubernetes
        value = {"secrets": value.get("data"), "passwords": value.get("stringData")}
    label = next((value[key] for key in _LABELS if isinstance(value.get(key), str) and "value" in value), None)
    for key, inner in value.items():
        if not (label and inner is label):
            yield from _strings(inner, (*path[-_DEEPEST:], label if label and key == "value" else str(key)), seen)


def places_of_items(items: list[Json], path: Path) -> list[Path]:
    """In a list of arguments, an option names the item after it."""
    options = [each if isinstance(each, str) and re.fullmatch(r"-[\w-]*", each) else "" for each in [None, *items]]
    return [(*path, option) if option else path for option in options[:-1]]
