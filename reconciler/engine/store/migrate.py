"""All that is known of the machine state of format 1, which releases 413588a and 60ebb7a wrote.

Its files are upgraded as they are read, so a dry run writes nothing. The next run moves its saved folders, and undoes
any install that it left unfinished.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.documents.values import Json
from reconciler.engine.store.writing import temporary_path
from reconciler.pi import files
from reconciler.system import folders

FORMAT = 2


def upgrade(stored: Json, places: list[str]) -> None:
    """Bring the content of one state file to the present format. `places` are where things lie now."""
    if stored["format"] == FORMAT:
        return
    stored.setdefault("places", places)
    if "steps" in stored:  # A record does not say which of its documents were sources, so any may have been.
        stored["written_sources"] = [step[0] for step in stored["steps"] if step[-1]]
    ledger = stored["undo"]["old"] if "undo" in stored else stored
    if ledger.get("paused") == "a failed health check":  # Now only a person's rollback pauses healing.
        ledger["paused"] = ""
    if ledger.get("selection"):
        lacking: Json = {"sweeps": [], "sources": {}, "signers": None, "user": "", "due_drops": [], "reads": None}
        ledger["selection"] = lacking | ledger["selection"]
    if "entries" in ledger:
        _name_typed_models(ledger, stored.get("changes", []), stored.get("undo"))


def _name_typed_models(ledger: Json, changes: list[Json], undo: Json) -> None:
    """Every model was named by its id alone, and its `type` was held as one more field of the row."""
    values = [(row[1], row[2], row[4]) for row in ledger["entries"]]
    values += [(row[1][1], row[1][2], row[5] or row[4]) for row in changes]
    names = {}
    for file, path, value in values:
        if file == files.MODELS and path[2:3] + path[4:] == ["models", "type"] and value:
            name = files.row_name({"id": path[3], "type": value[0]})
            if name and "type" in files.row_identity(name):
                names[tuple(path[:4])] = name

    def renamed(row: Json, paths: list[Json]) -> bool:
        """Rename a row's paths in place. False for the row of the type itself, which is now part of the name."""
        name = names.get(tuple(paths[0][:4])) if row[1] == files.MODELS else None
        for path in paths if name else ():
            path[3] = name
        return not name or paths[0][4:] != ["type"]

    if not names:
        return
    ledger["entries"] = [row for row in ledger["entries"] if renamed(row, row[2:4])]
    for row in ledger["entries"]:
        if row[1] == files.MODELS and row[2][2:3] == ["models"] and len(row[2]) == 4 and row[2][3] in names.values():
            row[4] = [files.row_identity(row[2][3])]
    changes[:] = [row for row in changes if renamed(row[1], [row[1][2], row[0]])]
    for places in (ledger["containers"], *((undo["entries"], undo["containers"]) if undo else ())):
        places[:] = [row for row in places if renamed(row, [row[2]])]


def saved_folders(state_folder: str) -> Iterator[tuple[int, str, str, bool]]:
    """What lies in `clones/` and `dependencies/`, as the fields of a `SavedFolder`. It all goes to the newest run."""
    found = [(entry.name, entry.path, True) for entry in REAL.listing(f"{state_folder}/clones")]
    for place in REAL.listing(f"{state_folder}/dependencies"):
        for entry in REAL.listing(place.path):
            if not entry.name.startswith("unfinished"):
                is_ours = os.path.exists(f"{entry.path}/.reconciled.json")
                found.append((f"node_modules-{place.name}-{entry.name}", entry.path, not is_ours))
    for name, path, is_yours in found:
        numbers = re.findall(r"\d+", " ".join(entry.name for entry in REAL.listing(f"{state_folder}/history")))
        yield max(map(int, numbers), default=1), name, path, is_yours


def unfinished_folders(state_folder: str, root: str) -> Iterator[str]:
    """The folder of each package, and of each package.json, whose install was cut short."""
    for mark in _marks(state_folder, root):
        notes = mark.notes()
        yield from (f"{root}/npm/node_modules/{name}" for name in notes.get("packages", ()))
        if "folder" in notes:
            yield notes["folder"]


def undo_unfinished(state_folder: str, root: str) -> None:
    journal: Json = REAL.read_object(f"{state_folder}/journal.json")
    if journal.get("format") == 1:  # A temporary file once had no writer's name in its own.
        for step in journal.get("steps", ()):
            folders.remove(temporary_path(step[0]))
    for mark in _marks(state_folder, root):
        notes = mark.notes()
        mark.stop_leftovers()
        if "packages" in notes:
            _undo_npm(os.path.dirname(mark.path), notes)
        elif "had_one" in notes:
            _undo_dependencies(notes["folder"], had_one=notes["had_one"])
        for name, (before, after) in notes.get("files", {}).items():
            _undo_patch(Path(notes["folder"], name), before, after)
        mark.end()


def _marks(state_folder: str, root: str) -> list[Mark]:
    paths = [f"{entry.path}/unfinished" for entry in REAL.listing(f"{state_folder}/dependencies")]
    return [Mark(path) for path in (*paths, f"{state_folder}/patching", f"{root}/npm/.reconcile-unfinished")]


def _undo_npm(store: str, notes: Json) -> None:
    """The notes have the inode of each package's folder from before. Any other folder may be half made."""
    from reconciler.pi.install import npm_store, receipts

    for package in receipts.packages_in(store):
        with suppress(FileNotFoundError):  # It lay inside one that has just gone.
            if not notes["folders"].get(package, "").startswith(f"{os.stat(f'{store}/{package}').st_ino} "):
                npm_store.discard(store, f"{store}/{package}")
    if not npm_store.asked_for(os.path.dirname(store)):  # npm may have been writing the package.json.
        Path(store, "package.json").write_bytes(os.fsencode(notes["manifest"]))


def _undo_dependencies(folder: str, *, had_one: bool) -> None:
    modules, aside = f"{folder}/node_modules", f"{folder}/.node_modules.reconcile.tmp"
    if os.path.lexists(aside) or not had_one:
        folders.remove(modules)
    if os.path.lexists(aside):
        os.rename(aside, modules)


def _undo_patch(file: Path, before: str | None, after: str | None) -> None:
    """Each side is a mode in octal, a space and the content. A file that was edited since stays as it is."""
    Path(f"{file}.reconcile-new").unlink(missing_ok=True)
    found = f"{file.stat().st_mode:o} {file.read_bytes().decode('latin-1')}" if file.is_file() else None
    if found != after or found == before:
        return
    file.unlink(missing_ok=True)
    if before is not None:
        mode, _, content = before.partition(" ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode("latin-1"))
        file.chmod(int(mode, 8) & 0o7777)
