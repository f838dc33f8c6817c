"""What a later release may change in its JSON, and what it may not."""

# Text for people. The field must stay, but its wording is free.
PROSE = frozenset({"message", "hint", "detail", "fix", "reason"})
# Lists whose order means nothing, and those among them that may gain items.
GROWING = frozenset(
    {"warnings", "skipped", "checks", "items", "files", "sections", "choices", "bases", "names", "lines"}
)
UNORDERED = GROWING | {"changes", "conflicts", "errors", "jsonPatch"}


def with_types_for(fields, value):
    """`value`, with the name of the type in place of each plain value of those fields."""
    if isinstance(value, list):
        return [with_types_for(fields, item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: f"<{type(item).__name__}>"
        if key in fields and isinstance(item, str | int | float)
        else with_types_for(fields, item)
        for key, item in value.items()
    }


def breaks(released, now, path=()):
    """A line for each thing in `released` that is gone or different in `now`. New fields are no break."""
    where = "/".join(map(str, path))
    if isinstance(released, dict) and isinstance(now, dict):
        found = []
        for key, value in released.items():
            found += breaks(value, now[key], (*path, key)) if key in now else [f"{where}/{key} is gone"]
        return found
    if isinstance(released, list) and isinstance(now, list):
        return _breaks_in_list(released, now, path)
    if type(released) is type(now) and released == now:
        return []
    return [f"{where} was {released!r}, and is {now!r}"]


def _breaks_in_list(released, now, path):
    where = "/".join(map(str, path))
    name = "jsonPatch" if path[-2:-1] == ("jsonPatch",) else path[-1]
    if len(now) < len(released) or (len(now) > len(released) and name not in GROWING):
        return [f"{where} had {len(released)} items, and has {len(now)}:\n  was {released}\n  now {now}"]
    found, unmatched = [], list(now)
    for index, item in enumerate(released):
        candidates = unmatched if name in UNORDERED else unmatched[:1]
        closest = min(candidates, key=lambda candidate: len(breaks(item, candidate, (*path, index))))
        found += breaks(item, closest, (*path, index))
        unmatched.remove(closest)
    return found
