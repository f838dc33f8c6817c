"""Capturing a whole machine, or the part of it that some addresses name, and where its files go beside the profile."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence

from reconciler.capture.copies import FileReader
from reconciler.capture.json_values import ValueReader, screen_for
from reconciler.capture.tree import Capture, CopiedFile, Copy, Dotfiles, Withheld, walk
from reconciler.disk import REAL
from reconciler.documents.parsing import SIZE_LIMIT, decode
from reconciler.documents.values import MISSING, Json, lookup
from reconciler.editing.init.writing import length_of, save
from reconciler.engine.machine.live import EmptyMachine, Live
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Target
from reconciler.engine.model.ownership import Pattern
from reconciler.engine.store.state import State
from reconciler.pi import files, locate
from reconciler.pi.locate import Pi
from reconciler.planning.plan import prepare
from reconciler.planning.planned import Request
from reconciler.planning.selection import Selection
from reconciler.profile.imports import IMPORTABLE, read_import
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.sections.addresses import ambiguous
from reconciler.sections.context import Network
from reconciler.sections.packages import PUSH_THE_WORK
from reconciler.sections.project import SKIPPED, for_every_clone
from reconciler.sections.registry import SECTION_OF_FILE, SECTIONS
from reconciler.sections.section import MachineReader
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError, failure, lies_in
from reconciler.system.wording import did_you_mean, listed

_LONG = 30  # lines of YAML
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
    _prove(capture, reader.live.target)
    if folder:
        _use_dotfiles(reader)
        _choose_imports(reader, folder)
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


def _use_dotfiles(reader: MachineReader) -> None:
    capture, dotfiles = reader.capture, reader.dotfiles
    for address, copy in list(walk(capture.tree)):
        place = dotfiles.place_of(copy) if isinstance(copy, Copy) else None
        if place is None:
            continue
        if not _is_in_a_clone(reader, address, copy):
            capture.remove(address)
            continue
        copy.contents = {place + path[len(copy.path) :]: content for path, content in copy.contents.items()}
        copy.path, copy.is_in_place = place, True
        if copy.below and not f"/{place}".endswith(f"/{copy.below}"):
            # It has another name there, and only `files` can give a copy a name of its own.
            capture.remove(address)
            copy.below = ""
            capture.put("files", reader.files.name_of(copy.origin), copy)
    for address, copy in walk(capture.tree):
        if isinstance(copy, Copy):
            _warn_of_links_out(reader, address, copy)


def _is_in_a_clone(reader: MachineReader, address: Address, copy: Copy) -> bool:
    """A source that git ignores whole would stop every apply from a clone. One that it ignores in part is named."""
    ignored = [file for file in map(copy.live_path, copy.contents) if reader.dotfiles.ignore(file)]
    if not ignored:
        return True
    is_whole = len(ignored) == len(copy.contents)
    what = listed(list(map(folders.contract_home, [copy.origin] if is_whole else ignored)), 1)
    hint = "to take it along, add it with `git add --force`" + (", and declare it" if is_whole else "")
    note = reader.capture.skip if is_whole else reader.capture.warn
    note("git-ignored", address, f"git ignores {what}, so a clone will lack it", hint)
    return not is_whole


def _warn_of_links_out(reader: MachineReader, address: Address, copy: Copy) -> None:
    """A link that is among the dotfiles already stays, and no copy takes its place."""
    dotfiles = reader.dotfiles
    if not dotfiles.top:
        return
    for path in copy.contents:
        there = f"{dotfiles.folder}/{path}"
        if os.path.exists(there) and not dotfiles.hold(there):
            message = f"{path} leads out of this folder, to {folders.contract_home(os.path.realpath(there))}"
            hint = "put that at the same path there, or move it in here"
            reader.capture.warn("outside-link", address, message, hint)
            return


def _choose_imports(reader: MachineReader, folder: str) -> None:
    """Import each of pi's files that lies among the dotfiles, and a copy of a long models.json."""
    capture, dotfiles = reader.capture, reader.dotfiles
    for file in IMPORTABLE:
        origin = reader.live.path(file)
        is_in_place = dotfiles.hold(origin) and not dotfiles.ignore(origin)
        is_long = file == files.MODELS and length_of(capture, SECTION_OF_FILE[file]) > _LONG
        path = dotfiles.relative(os.path.realpath(origin)) if is_in_place else file
        is_free = is_in_place or (is_long and not os.path.lexists(f"{folder}/{path}"))
        if is_free and path.lower().endswith(file) and (data := _data_if_it_travels(reader, file)):
            capture.imports[file] = Copy(origin, path, {path: CopiedFile(data, False)}, path, is_in_place=is_in_place)


def _data_if_it_travels(reader: MachineReader, file: str) -> bytes | None:
    """Its content, if the file as it is says just what was captured from it, and holds no secret."""
    capture, origin, parts = reader.capture, reader.live.path(file), IMPORTABLE[file]
    try:
        read_import(REAL, origin, file)
    except ReconcileError:
        return None
    data = REAL.read(origin, SIZE_LIMIT) or b""
    is_whole = not any(lies_in(notice.address, part) for notice in capture.skipped for part in parts)
    # A path into the home folder is written with `~` in a profile, and one of our key files as its `fromEnv`.
    names_this_machine = folders.home() in decode(data) or any(
        address[-1] == "fromEnv" and lies_in(address, part) for address, _ in walk(capture.tree) for part in parts
    )
    is_safe = is_whole and not names_this_machine and not reader.values.screen.in_file(origin, data)
    return data if is_safe and any(map(capture.has, parts)) else None


def capture_part(target: Target, addresses: Sequence[str], included: Sequence[str]) -> Capture:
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
    raise not_captured(capture, pattern, found, "that can be captured here")


def not_captured(capture: Capture, pattern: Pattern, known: Collection[Address], where: str) -> ReconcileError:
    """For an address that names none of the `known` ones: why the capture left it out, or what may have been meant."""
    dropped = [notice for notice in capture.warnings if notice.code == "dropped-by-pi"]
    reasons = [notice for notice in capture.skipped if is_about(pattern, notice)]
    if reasons := reasons + [notice for notice in dropped if pattern.covers(notice.address)]:
        return ReconcileError(*reasons)
    hint = did_you_mean(pattern.text, map("/".join, known))
    if namesakes := sorted({"/".join(address[:2]) for address in known if address[1:2] == (pattern.text,)}):
        hint = f"name it with its section: {', '.join(namesakes)}"
    return failure("unknown-address", f"`{pattern.text}` matches nothing {where}", hint=hint)


def is_about(pattern: Pattern, notice: Notice) -> bool:
    return pattern.covers(notice.address) or (len(notice.address) > 1 and pattern.lies_below(notice.address))


def _only(value: Json, chosen: set[Address], address: Address) -> Json:
    if address in chosen:
        return value
    wanted = {each[len(address)] for each in chosen if lies_in(each, address)}
    return type(value)({key: _only(inner, chosen, (*address, key)) for key, inner in value.items() if key in wanted})


_PROVIDERS: Address = (SECTION_OF_FILE[files.MODELS],)


def _prove(capture: Capture, target: Target) -> None:
    """Hold a capture to the planner's own rules, so that none of them is written a second time.

    It is planned against this machine and against an empty one. Whatever is refused, or would change anything, goes.
    """
    while True:
        with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
            scratch = os.path.realpath(scratch)
            save(capture, scratch)
            selection = Selection((f"{scratch}/{DEFAULT_FILE}",))
            with_scratch = target._replace(twin=scratch) if target.project else Target.agent(target.root)
            request = Request(with_scratch, selection=selection, network=Network.UNNEEDED, personal=False)
            faults, warnings = _review(capture, request, on_empty=False)
            faults = faults or _review(capture, request, on_empty=True)[0]
        if not faults:
            break
        for address, notice in faults.items():
            if capture.has(address):
                capture.remove(address)
                capture.skipped.append(notice)
        capture.mend_links()
    for notice in dict.fromkeys(warnings):
        if notice.code == "unknown-setting" and notice.address[:-1] == (SECTION_OF_FILE[files.SETTINGS],):
            capture.allowed.append("/".join(notice.address))
        elif notice.address:
            capture.warnings.append(notice._replace(origin=None))


def _review(capture: Capture, request: Request, *, on_empty: bool) -> tuple[dict[Address, Notice], list[Notice]]:
    """What must go, with the reason for each; and the warnings about the rest."""
    machine = Live(request.target)
    if on_empty:
        pi, machine = machine.pi, EmptyMachine(request.target)
        machine.pi = pi  # It may be newer than any that we know, and take more.
    try:
        planned = prepare(request, Ledger(), machine)
    except ReconcileError as error:
        return _refused(capture, list(error.notices), on_empty), []
    plan = planned.plan
    if plan.errors or on_empty:
        return _refused(capture, list(plan.errors), on_empty), []
    faults: dict[Address, Notice] = {}
    warnings = [notice for notice in plan.warnings if notice.code != "pi-missing"] + list(plan.skipped)
    for change in plan.changes:
        if change.location.kind is Kind.PACKAGE and change.location.file.startswith(("npm:", "git:")):
            message = "is listed, but not installed as listed; the first apply installs it"
            warnings.append(Notice("not-installed", message, change.address))
        elif change.location.kind is Kind.DEPENDENCIES:
            message = "these are not installed as the package.json lists them; the first apply installs them"
            warnings.append(Notice("not-installed", message, change.address))
    work = {each.address: each for each in plan.conflicts if each.code == "local-changes"}
    changes = [each for each in plan.changes if each.location.kind not in (Kind.PACKAGE, Kind.DEPENDENCIES)]
    # The first apply in a project makes the absolute paths into it relative. That is no fault of the capture.
    paths = [each.before for each in changes if each.location.kind is Kind.VALUE and isinstance(each.before, str)]
    respelt = [text for old in paths if (new := for_every_clone(machine, old)) != old for text in (old, new)]
    differing = [each for each in changes if each.before not in respelt and each.after not in respelt]
    for origin in (each.origin for each in differing if each.traits.implied):
        address = next(claim.address for claim in planned.desired.claims if claim.origin == origin)
        message = "pi may pass over this default, since no entry of enabledModels surely matches it"
        faults[address] = Notice("dropped-by-pi", message, address)
    addresses = [each.address for each in differing if not each.traits.implied]
    for address in addresses + [conflict.address for conflict in plan.conflicts]:
        notice = Notice("not-captured", "a profile cannot say this as it stands here", address)
        if address in work:
            notice = work[address]._replace(origin=None, hint=PUSH_THE_WORK)
        is_divisible = not SECTIONS[address[0]].spelling.indivisible
        place = address if is_divisible and capture.has(address) else _unit(capture, notice)
        faults[place] = notice._replace(address=place)
    return faults, warnings


def _refused(capture: Capture, errors: list[Notice], on_empty: bool) -> dict[Address, Notice]:
    faults: dict[Address, Notice] = {}
    for error in errors:
        is_whole_file = error.code == "invalid-models" and not on_empty and capture.has(_PROVIDERS)
        place = _PROVIDERS if is_whole_file else _unit(capture, error)
        detail = "/".join(error.address[len(place) :])
        message = f"{detail}: {error.message}" if detail else error.message
        faults.setdefault(place, Notice("dropped-by-pi", message, place))
    return faults


def _unit(capture: Capture, notice: Notice) -> Address:
    """The provider, server, setting or resource that a notice is about."""
    file = os.path.basename(notice.origin.file) if notice.origin else ""
    address = notice.address[:2] or (SECTION_OF_FILE.get(file, ""),)
    section = lookup(capture.tree, address[:1])
    is_list = section is not MISSING and SECTIONS[address[0]].spelling.is_list(address[:1])
    if is_list and address[-1].isdigit() and address[-1] not in section:
        address = (address[0], list(section)[int(address[1])])  # the profile's model counts a list's items
    if address[0] in SECTIONS:
        address = address[: SECTIONS[address[0]].spelling.indivisible or None]
    if not capture.has(address):
        raise ReconcileError(notice)
    return address
