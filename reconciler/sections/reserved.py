"""The places that no profile may write to, and sources that no profile may copy."""

from reconciler.engine.model.location import Kind, Location
from reconciler.engine.store import project_ledger
from reconciler.pi import files
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.system.errors import failure


def why_reserved(context: Context, path: str, kind: Kind) -> str | None:
    live = context.live
    real = live.place(live.real_path(Location(kind, path)))

    def place_of(folder: str) -> str:
        return live.place(live.real_folder(folder))

    for name in (*files.CREDENTIAL_FILES, *context.section_of_file):
        if folders.is_within(live.file_key(path), name) or real == place_of(live.path(name)):
            if section := context.section_of_file.get(name):
                return f"{name} has a section of its own: `{section}`"
            return f"{name} holds pi's logins, and is never written"
    if context.project and real == place_of(live.path(project_ledger.NAME)):
        return "this is reconcile's record of what it manages"
    state = place_of(folders.state_dir())
    vital = (live.root, place_of(live.root), folders.home(), place_of(folders.home()), state)
    if any(folders.is_within(each, place) for each in vital for place in (path, real)):
        return "this folder holds the agent directory, the home folder or the state folder"
    return "this is inside reconcile's state folder" if folders.is_within(real, state) else None


def require_unreserved(context: Context, path: str, kind: Kind) -> None:
    if reason := why_reserved(context, path, kind):
        raise failure("reserved-file", reason)


def require_apart(context: Context, source: str, target: str) -> None:
    """A copy of a folder into itself would grow with every run, and so would a copy of our own state."""
    live = context.live
    source, around_copy = live.real_folder(source), target.rpartition("/")[0] or "/"
    for inner, what in ((around_copy, "the copy itself"), (live.state_dir, "reconcile's state folder")):
        if folders.is_within(live.real_folder(inner), source):
            message = f"{folders.contract_home(source)} holds {what}, so a copy of it could never be in sync"
            raise failure("copy-into-itself", message, hint="name the files or folders in it that you want")
