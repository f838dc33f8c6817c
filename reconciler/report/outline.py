"""A plan as lines under headings, for the renderers that people read."""

import json
from collections import Counter
from collections.abc import Iterator
from os.path import basename
from typing import Any, NamedTuple

from reconciler.pi.files import row_identity
from reconciler.report.things import Entry, bookkeeping_noun, by_thing
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import MASK
from reconciler.system.errors import Address
from reconciler.system.wording import clipped, first_lines

SIGNS = {"create": "+", "update": "~", "delete": "-", "restore": "<", "release": "="}
_PAST = {"create": "created", "update": "updated", "delete": "deleted", "restore": "restored", "release": "released"}
_EDITED = {"here": "edited here", "both": "edited here and in the profile"}
_RELEASED = "no longer managed, left as it is"
_SHORT_VALUE = 60
_LONG_VALUE = 240
_DETAIL_LINES = 40


class Line(NamedTuple):
    action: str
    address: str
    what: str
    notes: str  # the cause and the origin
    details: list[str]
    is_whole: bool = False  # It stands for a whole thing, and stays one line however long it is.
    depth: int = 0  # 1 for a part of the thing above it, whose address is then relative to that thing.

    @property
    def text(self) -> str:
        """All but the sign and the details. A name with a line feed in it must not pass for another line."""
        text = f"{self.address}: {self.what}" if self.what else self.address
        return one_line(f"{text}  ({self.notes})" if self.notes else text)


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def outline(view: PlanView, *, verbose: bool = False) -> dict[str, list[Line]]:
    """By section: a line for each thing, or with `verbose` for each change."""
    sections: dict[str, list[Line]] = {}
    files = {change["origin"]["file"] for change in view.changes if "origin" in change}
    names = Counter(map(basename, files))
    short = {file: basename(file) if names[basename(file)] == 1 else file for file in files}
    for thing, changes in by_thing(view.changes).items():
        lines = sections.setdefault(thing[0], [])
        if verbose:
            lines += [_line(change, _notes([change], short)) for change in changes]
        elif thing in view.descriptions:
            action = changes[0]["action"]
            what = _RELEASED if action == "release" else clipped(view.descriptions[thing], _LONG_VALUE)
            lines.append(Line(action, "/".join(thing), what, _notes(changes, short), [], is_whole=True))
        else:
            lines += _changed_thing(thing, _without_bookkeeping(changes), short)
    return sections


def _changed_thing(thing: Address, parts: list[Entry], short_names: dict[str, str]) -> list[Line]:
    if _is_one_line(thing, parts):
        return [_part_line(parts[0], _notes(parts, short_names))]
    name = "/".join(thing)
    lines = [Line("update", name, "", _origin(parts, short_names), [])]
    for part in parts:
        line = _part_line(part, ", ".join(_marks([part])))
        lines.append(line._replace(address=line.address.removeprefix(name).removeprefix("/") or thing[-1], depth=1))
    return lines


def _without_bookkeeping(changes: list[Entry]) -> list[Entry]:
    """Bookkeeping goes without saying where the change that it serves is shown."""
    served = {change["address"]: change["action"] for change in changes}

    def goes_without_saying(change: Entry) -> bool:
        action = served.get("/".join(change["path"][:-1]))
        return action is not None and (action != "release" or change["action"] == "release")

    return [change for change in changes if not (bookkeeping_noun(change) and goes_without_saying(change))]


def _is_one_line(thing: Address, parts: list[Entry]) -> bool:
    """A `+` or `-` at the margin is always a whole thing, so a part that comes or goes stands below its thing."""
    if len(parts) > 1:
        return False
    [part] = parts
    return len(part["path"]) == len(thing) or bool(bookkeeping_noun(part)) or part["action"] not in ("create", "delete")


def _part_line(change: Entry, notes: str) -> Line:
    line, noun = _line(change, notes), bookkeeping_noun(change)
    if not noun:
        return line
    if change["kind"] == "value" and change["action"] in ("update", "restore"):
        what = line.what
    else:
        what = f"{noun} is " + {"delete": "removed", "release": _RELEASED}.get(change["action"], "written")
    return Line(_action_of_bookkeeping(change), "/".join(change["path"][:-1]), what, notes, [])


def _action_of_bookkeeping(change: Entry) -> str:
    return "release" if change["action"] == "release" else "update"


def _action_of(thing: Address, changes: list[Entry], view: PlanView) -> str:
    """That of the thing's line in the outline."""
    if thing in view.descriptions:
        return str(changes[0]["action"])
    parts = _without_bookkeeping(changes)
    if not _is_one_line(thing, parts):
        return "update"
    return _action_of_bookkeeping(parts[0]) if bookkeeping_noun(parts[0]) else str(parts[0]["action"])


def things_not_done(view: PlanView) -> list[str]:
    return ["/".join(thing) for thing in by_thing(change for change in view.changes if not change.get("done", True))]


def your_defaults(view: PlanView) -> Iterator[str]:
    """A line for each `default` that the user has made their own."""
    for change in view.yours:
        if change["kind"] in ("file", "block") and "before" in change:
            yield f"{change['address']}: differs from the profile"
        else:
            here, there = (
                _shown(change["kind"], change[at]) if at in change else "nothing" for at in ("before", "after")
            )
            yield f"{change['address']}: {here} here, {there} in the profile"


def summary(view: PlanView) -> str:
    """One sentence, which counts things."""
    others = [
        f"{len(notices)} {label}"
        for label, notices in (("in conflict", view.conflicts), ("against the policy", view.violations))
        if notices
    ]
    skipped = f"{len(view.skipped)} skipped"
    if view.status == "in-sync":
        if view.violations:
            return f"Nothing to change, but {others[-1]}."
        return f"In sync: nothing to change, {skipped}." if view.skipped else "In sync: nothing to change."
    counts = Counter(
        _action_of(thing, changes, view)
        for thing, changes in by_thing(view.changes).items()
        if all(change.get("done", True) for change in changes)
    )
    if view.status == "partial":
        return _partial_summary(view, counts, [skipped, *others] if view.skipped else others)
    label = "Applied" if view.status == "applied" else "Plan"
    if not (counts or view.conflicts or view.profile):
        return f"{label}: {', '.join(['only the records of pi-reconciler change', skipped, *others])}."
    shown = [action for action in SIGNS if counts[action] or action in ("create", "update", "delete")]
    verbs = {action: _PAST[action] if view.status == "applied" else f"to {action}" for action in shown}
    return f"{label}: {', '.join([*(f'{counts[action]} {verbs[action]}' for action in shown), skipped, *others])}."


def _partial_summary(view: PlanView, counts: Counter[str], others: list[str]) -> str:
    parts = [f"{counts[action]} {_PAST[action]}" for action in SIGNS if counts[action]]
    if left := things_not_done(view):
        parts.append(f"{len(left)} not done")
    label = "Partly applied" if view.run else "Nothing was changed"
    return f"{label}: {', '.join(parts + others)}." if parts or others else f"{label}."


def _notes(changes: list[Entry], short_names: dict[str, str]) -> str:
    return ", ".join(filter(None, [*_marks(changes), _origin(changes, short_names)]))


def _marks(changes: list[Entry]) -> list[str]:
    drift = ["drift"] if any(change["cause"] == "drift" for change in changes) else []
    return drift + [_EDITED[change["edited"]] for change in changes if "edited" in change][:1]


def _origin(changes: list[Entry], short_names: dict[str, str]) -> str:
    origin = next((change["origin"] for change in changes if "origin" in change), None)
    return f"{short_names[origin['file']]}:{origin['line']}" if origin else ""


def _line(change: Entry, notes: str) -> Line:
    action, kind = change["action"], change["kind"]
    sides = [change[key] for key in ("before", "after") if key in change]
    details = change["diff"].split("\n") if "diff" in change else []
    shown = [_shown(kind, side) for side in sides]
    if action == "release":
        what = _RELEASED
    elif kind == "value" and sides in ([row_identity(change["path"][-1])], [change["path"][-1]]):
        what = ""  # The address of a model's row, or of an item in a list, says it all.
    elif kind == "block":
        what = f"a block in {change['file']}"
    elif len(sides) == 2 and shown[0] == shown[1]:
        what = f"changed {MASK}" if change.get("sensitive") else ""
    elif (
        kind == "value"
        and list(map(type, sides)) in ([dict, dict], [list, list])
        and len("".join(shown)) > _SHORT_VALUE
    ):
        what, details = "", list(_explained(*sides))
    else:
        what = " -> ".join(shown)
    return Line(action, change["address"], what, notes, first_lines(details, _DETAIL_LINES))


def _shown(kind: str, value: Any) -> str:
    if value == MASK:
        return MASK
    if kind == "dependencies":
        return ", ".join(value["packages"]) + ("" if value["complete"] else " (not installed as listed)")
    if kind == "file":
        if "link" in value:
            return f"link to {value['link']}"
        if "folder" in value:
            return "folder"
        return "executable file" if value["executable"] else "file"
    return clipped(json.dumps(value, ensure_ascii=False), _LONG_VALUE)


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
