"""Capturing a whole machine, or the part of it that some addresses name."""

import os
import re
from collections.abc import Sequence

from reconciler.capture.copies import FileReader, MachineReader
from reconciler.capture.dotfiles import Dotfiles
from reconciler.capture.json_values import ValueReader
from reconciler.capture.tree import Capture, Copy, Withheld, walk
from reconciler.documents.values import Json
from reconciler.editing.init.arranging import choose_imports, use_dotfiles
from reconciler.editing.init.proving import prove
from reconciler.engine.machine.live import Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Target
from reconciler.engine.model.ownership import Pattern
from reconciler.engine.store.state import State
from reconciler.pi import files, locate
from reconciler.pi.locate import Pi
from reconciler.pi.secret_files import screen_for
from reconciler.sections.addresses import ambiguous
from reconciler.sections.project import SKIPPED
from reconciler.sections.registry import SECTION_OF_FILE, SECTIONS
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure, lies_in
from reconciler.system.wording import did_you_mean

PROJECT_SOURCES = "pi-sources"  # A repository may well have a `skills` or a `files` of its own.


def machine_reader(
    live: Live,
    ledger: Ledger,
    pi: Pi | None,
    targets: Sequence[str] = (),
    included: Sequence[str] = (),
    folder: str | None = None,
) -> MachineReader:
    """Its capture is still empty, and its screen knows the secrets in pi's files."""
    target = live.target
    capture = Capture(is_project=bool(target.project))
    keyed_documents = _read_documents(live, capture)
    # The user's own logins must not reach a project either.
    screen = screen_for(target.agent_dir, keyed_documents.values(), ledger.secrets().values())
    values = ValueReader(capture, screen, live)
    if target.project:
        dotfiles = Dotfiles(target.project, target.project, apart=live.real_root)
    else:
        dotfiles = Dotfiles.around(folder)
    return MachineReader(
        capture, live, keyed_documents, values, FileReader(values, included, folder), pi, targets, dotfiles
    )


def _read_documents(live: Live, capture: Capture) -> dict[str, Json]:
    """Each file in its keyed form. Broken settings are an error, since every section depends on them."""
    keyed_documents = {}
    for file, section in SECTION_OF_FILE.items():
        try:
            keyed_documents[file] = live.document(file).keyed
        except ReconcileError as error:
            if file == files.SETTINGS:
                raise
            capture.skipped += [notice._replace(address=(section,)) for notice in error.notices]
            keyed_documents[file] = {}
    return keyed_documents


def capture_machine(
    target: Target, targets: Sequence[str] = (), included: Sequence[str] = (), folder: str | None = None
) -> Capture:
    """Nothing on the machine is changed.

    `targets` are further files to capture. `included` paths are not left out for a secret.
    With the `folder` that the whole profile is to be saved in, files that lie there already are used in place,
    and pi's own may be imported.
    """
    paths = [_included_path(target.root, name) for name in included]
    ledger, pi = State(target.agent_dir).load_ledger()[0], locate.find_and_identify(target.agent_dir)
    reader = machine_reader(Live(target), ledger, pi, targets, paths, folder)
    capture = reader.capture
    for section in sorted(SECTIONS.values(), key=lambda section: not section.spelling.copies_files):
        if capture.is_project and section.why_not_in_project:
            if section.file and reader.keyed_documents[section.file]:
                capture.warn(SKIPPED, (section.name,), section.why_not_in_project)
        elif section.spelling.capture:
            section.spelling.capture(reader)
    reader.files.keep_what_is_safe()
    if capture.is_project:
        capture.move_copies_into(PROJECT_SOURCES)
    prove(capture, reader.live.target)
    if folder:
        use_dotfiles(reader)
        choose_imports(reader, folder)
    for section in SECTIONS.values():
        section.spelling.name_gaps(reader)
    _name_home_paths(capture)
    capture.skipped = list(dict.fromkeys(capture.skipped))
    return capture


def _name_home_paths(capture: Capture) -> None:
    for address, value in walk(capture.tree):
        if address[0] != "packages" and not isinstance(value, dict) and _names_home(value):
            message = "names this machine's home folder, in a place where `~` would not work"
            hint = "where the home folder differs, set it in an overlay or in pi.local.yaml"
            capture.warn("machine-path", address, message, hint)


def _names_home(value: Json) -> bool:
    if isinstance(value, list | dict):
        return any(map(_names_home, value.values() if isinstance(value, dict) else value))
    home = folders.home().rstrip("/")
    return bool(home) and isinstance(value, str) and bool(re.search(rf"(?<![\w.]){re.escape(home)}(?![\w.-])", value))


def capture_part(target: Target, addresses: Sequence[str], included: Sequence[str] = ()) -> Capture:
    patterns = list(map(Pattern, addresses))
    whole = capture_machine(target, list(filter(None, (target_of(target.root, each) for each in patterns))), included)
    chosen = {address for pattern in patterns for address in _readings(whole, pattern)}

    def concerns(notice: Notice) -> bool:
        return any(lies_in(notice.address, address) for address in chosen)

    tree = _only(whole.tree, chosen, ())
    part = Capture(tree, list(filter(concerns, whole.skipped)), list(filter(concerns, whole.warnings)))
    part.is_project = whole.is_project
    part.defaults = list(filter(part.has, whole.defaults))
    part.mend_links()
    return part


def _included_path(agent_dir: str, name: str) -> str:
    """A relative path is read from the agent directory, as the notes write it, or else from the working directory."""
    for folder in (agent_dir, os.getcwd()):
        path = folders.absolute(name, folder)
        if name and os.path.exists(path):
            return path
    hint = "name a file or folder from the agent directory, such as skills/review/run.sh"
    raise failure("no-file", f"--include: `{name}` does not exist", hint=hint)


def target_of(agent_dir: str, pattern: Pattern) -> str | None:
    """The file or folder that an address below `files` names."""
    parts = pattern.text.removeprefix("/").replace("~1", "/").rstrip("/").split("/")
    if parts[0] != "files":
        return None
    for end in range(len(parts), 1, -1):
        name = "/".join(parts[1:end])
        path = os.path.join(agent_dir, folders.expand_home(name))
        if os.path.isfile(path) or (end == len(parts) and os.path.isdir(path)):
            return name
    return None


def _readings(capture: Capture, pattern: Pattern) -> set[Address]:
    found = dict(walk(capture.tree))
    # A file in a skill, or a field of a package, comes with the rest of it.
    units = [
        at
        for at, value in found.items()
        if isinstance(value, Copy | Withheld) or len(at) == SECTIONS[at[0]].spelling.indivisible > 1
    ]
    readings = {
        reading[: SECTIONS[at[0]].spelling.indivisible or None] for at in found if (reading := pattern.reading(at))
    }
    readings = readings or set(filter(pattern.lies_below, units))
    if len(readings) > 1:
        raise ReconcileError(ambiguous(pattern, readings))
    if readings:
        return readings
    dropped = [notice for notice in capture.warnings if notice.code == "dropped-by-pi"]
    reasons = [notice for notice in capture.skipped + dropped if pattern.covers(notice.address)]
    reasons += [notice for notice in capture.skipped if notice.address[1:] and pattern.lies_below(notice.address)]
    if reasons:
        raise ReconcileError(*reasons)
    hint = did_you_mean(pattern.text, map("/".join, found))
    raise failure("unknown-address", f"`{pattern.text}` matches nothing that can be captured here", hint=hint)


def _only(value: Json, chosen: set[Address], address: Address) -> Json:
    if address in chosen:
        return value
    wanted = {each[len(address)] for each in chosen if lies_in(each, address)}
    return type(value)({key: _only(inner, chosen, (*address, key)) for key, inner in value.items() if key in wanted})
