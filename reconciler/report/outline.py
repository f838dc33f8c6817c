"""A plan as lines under headings, for the renderers that people read."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from os.path import basename
from typing import Any, NamedTuple

from reconciler.report.view import Entry, PlanView
from reconciler.secrets.redactor import MASK

SIGNS = {"create": "+", "update": "~", "delete": "-", "restore": "<", "release": "="}
_PAST = {"create": "created", "update": "updated", "delete": "deleted", "restore": "restored", "release": "released"}
_EDITED = {"here": "edited here", "both": "edited here and in the profile"}
_SHORT_VALUE = 60
_DETAIL_LINES = 40


class Line(NamedTuple):
    action: str
    address: str
    what: str
    notes: str  # the cause and the origin
    details: list[str]


def outline(view: PlanView) -> dict[str, list[Line]]:
    """By section. A folder that is created, deleted or released whole is one line."""
    sections: dict[str, list[Line]] = {}
    files = {change["origin"]["file"] for change in view.changes if "origin" in change}
    names = Counter(map(basename, files))
    short = {file: basename(file) if names[basename(file)] == 1 else file for file in files}
    for (_, action, kind), group in groupby(
        view.changes, lambda each: (each.get("unit"), each["action"], each["kind"])
    ):
        changes = list(group)
        first = changes[0]
        if kind == "file" and action != "update" and len(changes) > 1 and "unit" in first and len(first["path"]) > 2:
            lines = [Line(action, first["unit"], f"{len(changes)} files", _notes(first, short), [])]
        else:
            lines = [_line(change, _notes(change, short)) for change in changes]
        for line, change in zip(lines, changes, strict=False):
            sections.setdefault(change["path"][0], []).append(line)
    return sections


def your_defaults(view: PlanView) -> Iterator[str]:
    """A line for each `default` that the user has made their own."""
    for change in view.yours:
        here, there = (
            _shown(change["kind"], change[key]) if key in change else "nothing" for key in ("before", "after")
        )
        if change["kind"] in ("file", "block") and "before" in change:
            yield f"{change['address']}: differs from the profile"
        else:
            yield f"{change['address']}: {here} here, {there} in the profile"


def summary(view: PlanView) -> str:
    counts = Counter(change["action"] for change in view.changes if change.get("done", True))
    shown = [action for action in SIGNS if counts[action] or action in ("create", "update", "delete")]
    is_done = view.status in ("applied", "partial")
    parts = [f"{counts[action]} {_PAST[action]}" if is_done else f"{counts[action]} to {action}" for action in shown]
    parts.append(f"{len(view.skipped)} skipped")
    if view.conflicts:
        parts.append(f"{len(view.conflicts)} in conflict")
    if view.violations:
        parts.append(f"{len(view.violations)} against the policy")
        if view.status == "in-sync":
            return f"Nothing to change, but {parts[-1]}."
    if view.status == "in-sync":
        return "In sync: nothing to change" + f", {len(view.skipped)} skipped" * bool(view.skipped) + "."
    return f"{ {'applied': 'Applied', 'partial': 'Partly applied'}.get(view.status, 'Plan') }: {', '.join(parts)}."


def _notes(change: Entry, short_names: dict[str, str]) -> str:
    origin = change.get("origin")
    notes = ["drift" * (change["cause"] == "drift"), _EDITED.get(change.get("edited", ""))]
    notes.append(origin and f"{short_names[origin['file']]}:{origin['line']}")
    return ", ".join(filter(None, notes))


def _line(change: Entry, notes: str) -> Line:
    action, kind = change["action"], change["kind"]
    sides = [change[key] for key in ("before", "after") if key in change]
    details = change["diff"].split("\n") if "diff" in change else []
    shown = [_shown(kind, side) for side in sides]
    if action == "release":
        what = "no longer managed, left as it is"
    elif kind == "value" and sides == [{"id": change["path"][-1]}]:
        what = ""  # a model's row, whose address says it all
    elif kind == "block":
        what = f"a block in {change['file']}"
    elif len(sides) == 2 and shown[0] == shown[1]:
        what = f"changed {MASK}" if change.get("sensitive") else ""
    elif (
        len(sides) == 2
        and type(sides[0]) is type(sides[1])
        and isinstance(sides[0], dict | list)
        and len("".join(shown)) > _SHORT_VALUE
        and kind == "value"
    ):
        what, details = "", list(_explained(*sides))
    else:
        what = " -> ".join(shown)
    if len(details) > _DETAIL_LINES:
        details = [*details[:_DETAIL_LINES], f"({len(details) - _DETAIL_LINES} more lines)"]
    return Line(action, change["address"], what, notes, details)


def _shown(kind: str, value: Any) -> str:
    if value == MASK:
        return MASK
    if kind == "dependencies":
        return ", ".join(value["packages"]) + ("" if value["complete"] else " (not installed as listed)")
    if kind == "file":
        if "link" in value:
            return f"link to {value['link']}"
        return "folder" if "folder" in value else "executable file" if value["executable"] else "file"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 4 * _SHORT_VALUE else text[: 4 * _SHORT_VALUE] + "..."


def _explained(old: Any, new: Any) -> Iterator[str]:
    """What differs inside one long value."""
    from deepdiff import DeepDiff

    difference = DeepDiff(old, new, view="tree", ignore_private_variables=False, threshold_to_diff_deeper=0)
    for report, levels in difference.items():
        for level in levels:
            place = "/".join(map(str, level.path(output_format="list")))
            if not report.endswith("added"):
                yield f"-{place}: {_shown('value', level.t1)}"
            if not report.endswith("removed"):
                yield f"+{place}: {_shown('value', level.t2)}"
