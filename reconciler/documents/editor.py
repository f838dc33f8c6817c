"""Splicing a delta into JSON text. New text follows the file's own layout, and all other text stays."""

import json
import re

from reconciler.documents.delta import Key, Replace, Within
from reconciler.documents.parsing import Member, Parsed
from reconciler.documents.values import Json


def edit(parsed: Parsed, delta: Within) -> str:
    editor = _JsonEditor(parsed)
    editor.edit_container(parsed.skip_space(0), delta)
    pieces, position = [], 0
    for start, end, text in sorted(editor.splices, key=lambda splice: splice[:2]):
        pieces += [parsed.text[position:start], text]
        position = max(position, end)
    return "".join([*pieces, parsed.text[position:]])


class _JsonEditor:
    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self.text, self.uncommented, self.plain = parsed.text, parsed.uncommented, parsed.plain
        self.splices: list[tuple[int, int, str]] = []
        self.newline = "\r\n" if re.match(r"[^\n]*\r\n", self.text) else "\n"
        self.one_line = bool(parsed.value) and "\n" not in self.plain.strip()
        first, _ = self.parsed.members(self.parsed.skip_space(0), limit=1)
        self.unit, self.colon = "  ", ": "
        if first:
            if self.starts_line(first[0].start):
                self.unit = self.indent_at(first[0].start).removeprefix(self.indent_at(self.parsed.skip_space(0)))
            if colon := re.search(r'"( ?: ?)$', self.text[first[0].start : first[0].value_start]):
                self.colon = colon[1]
        self.gap = " " if self.colon.endswith(" ") else ""

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def starts_line(self, position: int) -> bool:
        return not self.text[self.line_start(position) : position].strip()

    def indent_at(self, position: int) -> str:
        line = self.text[self.line_start(position) : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def render(self, value: Json, indent: str | None) -> str:
        """A value as it stands on a line with this indent, or on one line for None."""
        if indent is None:
            text = json.dumps(value, ensure_ascii=False, separators=("," + self.gap, self.colon))
        else:
            text = json.dumps(value, ensure_ascii=False, separators=(",", self.colon), indent=self.unit)
            text = text.replace("\n", self.newline + indent)
        return re.sub("[\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)

    def render_member(self, key: Key, value: Json, indent: str | None) -> str:
        name = self.render(key, None) + self.colon if isinstance(key, str) else ""
        return name + self.render(value, indent)

    def edit_container(self, opening: int, delta: Within) -> None:
        members, closing = self.parsed.members(opening)
        counted = {member.key: member for member in members}  # Of duplicate keys, the last one counts.
        for key, inner in delta.changed.items():
            if isinstance(inner, Replace):
                self.replace(counted[key], inner.value)
            else:
                self.edit_container(counted[key].value_start, inner)
        removed = set(delta.removed)
        kept = [member for member in members if member.key not in removed]
        has_comments = self.text[opening:closing] != self.uncommented[opening:closing]
        if removed and not kept and not delta.added and not has_comments:
            self.splices.append((opening + 1, closing, ""))
            return
        appended = [(key, value) for key, value in delta.added if key not in counted]
        for key, value in delta.added:
            if key in counted:
                self.insert_before(counted[key], value)
        for member in members:
            if member.key in removed:
                self.remove(member, followed=bool(kept) and member.start < kept[-1].start)
        trailing_comma = bool(members) and members[-1].comma is not None
        if kept and appended and kept[-1].comma is None:
            self.splices.append((kept[-1].end, kept[-1].end, ","))
        elif kept and not appended and not trailing_comma and kept[-1].comma is not None:
            self.splices.append((kept[-1].comma, kept[-1].comma + 1, ""))
        if appended:
            self.append(appended, members, bool(kept), opening, closing)

    def replace(self, member: Member, value: Json) -> None:
        old = self.plain[member.value_start : member.end]
        was_flat = old[0] in "[{" and "\n" not in old and bool(old[1:-1].strip())
        indent = self.indent_at(member.start) if self.starts_line(member.start) and not was_flat else None
        self.splices.append((member.value_start, member.end, self.render(value, indent)))

    def insert_before(self, member: Member, value: Json) -> None:
        indent = self.indent_at(member.start) if self.starts_line(member.start) else None
        gap = self.gap if indent is None else self.newline + indent
        self.splices.append((member.start, member.start, self.render(value, indent) + "," + gap))

    def remove(self, member: Member, followed: bool) -> None:
        start, end = member.start, member.end
        if member.comma is not None and self.text[end : member.comma].strip(" \t"):
            self.splices.append((member.comma, member.comma + 1, ""))  # a comment or a line end lies between
        elif member.comma is not None:
            end = member.comma + 1
        after = end
        while self.text[after] in " \t":
            after += 1
        if self.starts_line(start) and self.text[after] in "\r\n":
            start = self.line_start(start) - 1
            if self.text[start - 1] == "\r":
                start -= 1
            end = after
        elif followed or self.starts_line(start):
            end = after
        else:
            while self.text[start - 1] in " \t":
                start -= 1
        self.splices.append((start, end, ""))

    def append(
        self, added: list[tuple[Key, Json]], members: list[Member], any_kept: bool, opening: int, closing: int
    ) -> None:
        position = opening + len(self.text[opening:closing].rstrip())
        ending = "," if members and members[-1].comma is not None else ""
        if not members and (stray := self.uncommented.find(",", opening, closing)) >= 0:
            self.splices.append((stray, stray + 1, ""))
        closes_own_line = "\n" in self.text[position:closing]
        own_lines = [member for member in members if self.starts_line(member.start)]
        if own_lines or closes_own_line or not (members or self.one_line):
            outer = self.indent_at(opening)
            indent = self.indent_at(own_lines[-1].start) if own_lines else outer + self.unit
            lines = [self.newline + indent + self.render_member(key, value, indent) for key, value in added]
            if members or closes_own_line:
                self.splices.append((position, position, ",".join(lines) + ending))
            else:
                self.splices.append((position, closing, ",".join(lines) + self.newline + outer))
        else:
            text = ("," + self.gap).join(self.render_member(key, value, None) for key, value in added)
            self.splices.append((position, position, (self.gap if any_kept else "") + text + ending))
