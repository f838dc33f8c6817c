"""Why an edit of a YAML file is refused, with the line as it is before any edit, and a remedy."""

from reconciler.documents.values import KeyPath
from reconciler.documents.yaml_layout import Layout, YamlValue
from reconciler.documents.yaml_text import YamlError

_UNSAFE = "would not read back as it should after this edit"


class EditRefused(YamlError):
    """The file is valid, but the edit cannot be made in it. The message holds keys, and never a value."""


def by_hand(layout: Layout, path: KeyPath, problem: str) -> EditRefused:
    trail = layout.trail(path)
    position = layout.position(trail[-1].start if trail else 0)
    return EditRefused(f"{_named(path)} {problem}", position, "make this change by hand")


def unreadable(layout: Layout, path: KeyPath) -> EditRefused:
    """The edit at `path` leaves invalid YAML, usually because it removes an anchor that is used further down."""
    trail = layout.trail(path)
    if path and len(trail) == len(path):
        gone = trail[-1].value
        anchors = {value.anchor for value in gone.walk()}
        for alias in layout.root.walk():
            if alias.kind == "alias" and alias.text in anchors and alias.start >= gone.end:
                position = layout.position(alias.start)
                message = f"{_named(path)} holds the anchor &{alias.text}, which line {position[0]} needs"
                return EditRefused(message, position, f"write the value out in place of *{alias.text}, and try again")
    return by_hand(layout, path, _UNSAFE)


def wrong_value(layout: Layout, path: KeyPath) -> EditRefused:
    """The value at `path` would not be the expected one, usually because it comes from an anchor."""
    source = _nearest_link(layout, path)
    if source is None:
        return by_hand(layout, path, _UNSAFE)
    link = f"*{source.text}" if source.kind == "alias" else "`<<`"
    position = layout.position(source.start)
    message = f"{_named(path)} is shared through {link} on line {position[0]}, so one side cannot change alone"
    return EditRefused(message, position, f"write the values out in place of {link}, or make this change by hand")


def _nearest_link(layout: Layout, path: KeyPath) -> YamlValue | None:
    """The alias or `<<` through which `path` can get its value."""
    values = [layout.root, *(entry.value for entry in layout.trail(path))]
    if values[-1].kind == "alias":
        return values[-1]
    merge = values[: len(path)][-1].entry("<<") if path else None
    return merge.value if merge else None


def _named(path: KeyPath) -> str:
    return f"`{'/'.join(map(str, path))}`" if path else "the file"
