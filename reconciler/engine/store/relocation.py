"""Reading state that was written before the agent directory or the home folder moved."""

import os

from reconciler.disk import REAL
from reconciler.documents.values import Json
from reconciler.system import folders


def present_places(root: str) -> list[str]:
    """What each state file notes of where things were when it was written."""
    return [REAL.real_path(root), REAL.real_path(folders.home()), folders.home()]


def relocate(state: Json, places: list[str]) -> None:
    """Rewrite the paths that say where things lie. Values stay, since the disk still holds them as they were."""
    old = state["places"]
    if old == places:
        return
    moves = [(old[0], places[0])]
    root_moved_with_home = os.path.relpath(old[0], old[1]) == os.path.relpath(places[0], places[1])
    if root_moved_with_home or not os.path.exists(old[1]):
        moves += zip(old[1:], places[1:], strict=True)

    def moved(path: str) -> str:
        return next((new + path[len(was) :] for was, new in moves if folders.is_within(path, was)), path)

    def move_location(row: Json) -> None:
        row[1] = moved(row[1])
        if row[0] == "pi":  # Its path is the launcher.
            row[2] = list(map(moved, row[2]))

    undo = state.get("undo", {})
    ledger = undo.get("old", state)
    for row in (*ledger["entries"], *ledger["containers"], *undo.get("entries", ()), *undo.get("containers", ())):
        move_location(row)
    for row in ledger["entries"]:
        row[9] = moved(row[9])  # where a link led
    for holder in filter(None, (ledger, undo)):
        holder["folders"] = list(map(moved, holder["folders"]))
    if selection := ledger["selection"]:
        selection["files"] = list(map(moved, selection["files"]))
        selection["reads"] = selection["reads"] and list(map(moved, selection["reads"]))
        selection["repo"] = selection["repo"] and moved(selection["repo"])
    for change in state.get("changes", ()):
        move_location(change[1])
    state["written_sources"] = list(map(moved, state.get("written_sources", ())))
    for step in state.get("steps", ()):
        step[0] = moved(step[0])
        if document := step[-1]:
            document[1] = moved(document[1])
