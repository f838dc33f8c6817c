"""`--against`: what a profile does to a machine that is in sync with it as it was at an earlier commit."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress, cycle

from reconciler import git
from reconciler.disk import Disk
from reconciler.documents.values import MISSING
from reconciler.engine.machine.library import Library
from reconciler.engine.machine.live import EmptyMachine
from reconciler.engine.model import contents
from reconciler.engine.model.changes import Cause, Change, action_between
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.contents import Node
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.engine.model.ownership import Subset
from reconciler.pi.resource_kinds import EXTENSIONS, LOADED_BY_PI
from reconciler.pi.sources import parse_source
from reconciler.planning.plan import load, prepare
from reconciler.planning.planned import Planned, Request
from reconciler.planning.selection import Selection, checked_out, select
from reconciler.planning.setups import SetupsFoundError
from reconciler.planning.validate import unmatched_overlays
from reconciler.profile.loading import DEFAULT_FILE
from reconciler.report.view import PlanView
from reconciler.secrets.redactor import mask_text
from reconciler.sections.context import Network
from reconciler.system import folders
from reconciler.system.errors import Notice, ReconcileError, failure


def plan_against(request: Request, ref: str) -> PlanView:
    selection = checked_out(select(request.choice, None), request.network)
    warnings, old = [], None
    with tempfile.TemporaryDirectory(prefix="reconcile-") as scratch:
        scratch = os.path.realpath(scratch)
        if project := request.target.project:
            request = replace(request, target=request.target._replace(twin=folders.below(scratch, project)))
        machine = EmptyMachine(request.target)
        try:
            earlier = _as_of(selection, ref, scratch, request)
            if earlier.files:
                old_request = replace(request, selection=earlier, subset=Subset(), locked=False)
                old_request = replace(old_request, network=_cached(request), is_one_of_several=True)
                drive = os.path.splitdrive(os.path.realpath(selection.files[0]))[0]
                machine.aliases = {earlier.root: selection.root} if earlier.repo else {scratch: drive}
                old = prepare(old_request, Ledger(), machine)
                machine.pretend_applied(old.staged.ledger, old.staged.disk or machine.disk)
        except SetupsFoundError as before:  # One that is new must be shown as well as one that is gone.
            try:
                load(request, selection, EmptyMachine(request.target))
            except SetupsFoundError as now:
                before.names = sorted({*before.names, *now.names})
            raise
        except ReconcileError as error:
            if error.notices[0].code in ("git", "git-fetch"):
                raise
            message = f"the profile at {ref} is invalid, so all of this one is shown: {error.notices[0].message}"
            warnings.append(Notice("invalid-base", message.replace(scratch, "")))
        new = prepare(replace(request, selection=selection), old.staged.ledger if old else Ledger(), machine)
        changes = (*new.plan.changes, *_ownership_changes(old, new, request.subset))
        if not selection.repo:  # From a repository in the cache, everything is copied.
            changes += tuple(_changes_in_place(old, new, _work_tree(selection), scratch))
        view = new._replace(plan=new.plan._replace(changes=changes)).view()
        view.moved_sources = _moved_sources(old, new) if old else []
        # These are no faults of the new profile, so --strict does not see them.
        view.warnings += _unseen_deletions(changes)
        view.warnings += warnings + _overlays_out_of_sight(
            machine.sources, old.selection if old else None, selection, request.system
        )
        return view


def _moved_sources(old: Planned, new: Planned) -> list[str]:
    """Each repository of bases, resources or a package that is now at another commit, with git's range for the move."""
    before, after = _commits_by_repository(old), _commits_by_repository(new)
    moves = []
    for url, commits in after.items():
        earlier = before.get(url, [])
        # Two items may take one repository at different commits. Then the one that is gone is the one that moved.
        starts = [commit for commit in earlier if commit not in commits] or earlier
        ends = [commit for commit in commits if commit not in earlier]
        if earlier and not ends and starts is not earlier:
            ends = commits[:1]
        moves += [mask_text(f"{url}: {git.short(start)}..{git.short(end)}") for start, end in zip(cycle(starts), ends)]
    return moves


def _commits_by_repository(planned: Planned) -> dict[str, list[str]]:
    """A package is not fetched for a plan, so where pi.lock does not pin it, its ref stands for the commit."""
    found = [(key.rpartition("#")[0], commit) for key, commit in planned.context.commits.items()]
    for claim in planned.desired.claims:
        if claim.address[0] == "packages" and claim.address[2:] == ("source",) and isinstance(claim.value, str):
            source = parse_source(claim.value, planned.context.root)
            if source.kind == "git":
                found.append((source.identity, source.wanted or "HEAD"))
    commits: dict[str, list[str]] = {}
    for url, commit in dict.fromkeys(found):
        commits.setdefault(url, []).append(commit)
    return commits


def _unseen_deletions(changes: Iterable[Change]) -> list[Notice]:
    """A warning for each rule that now deletes, since this plan knows nothing of what machines have of their own."""
    deletes = {
        Mode.EXACT.value: "all that the profile does not declare here",
        Mode.ABSENT.value: "whatever has this address",
    }
    return [
        Notice(
            "unseen-deletions",
            f"`{change.after}` will delete, on every machine, {deletes[str(change.after)]}; this plan cannot list it",
            tuple(change.address[1].split("/")),
            change.origin,
            "`reconcile --dry-run` on a machine shows what it would lose",
        )
        for change in changes
        if change.address[0] == "ownership" and change.after in deletes
    ]


def _overlays_out_of_sight(disk: Disk, old: Selection | None, new: Selection, system: str | None) -> list[Notice]:
    """Warn of each changed overlay for other machines, so that such a change is not taken for none."""
    before = unmatched_overlays(disk, old, system) if old else []
    after = unmatched_overlays(disk, new, system)
    added = [each for each in after if all(each.value != other.value for other in before)]
    conditions = [each.value["when"] for each in after]
    removed = [each for each in before if each.value["when"] not in conditions]
    return [
        Notice(
            "other-machines",
            f"the overlay for {json.dumps(each.value['when'])} {verb}, which this plan does not show",
            origin=each.origin if verb == "changed" else None,
            hint="plan for such a machine with --host, --user or --os",
        )
        for verb, found in (("changed", added), ("is gone", removed))
        for each in found
    ]


def _cached(request: Request) -> Network:
    return Network.OFFLINE if request.network is Network.OFFLINE else Network.IF_MISSING


def _as_of(selection: Selection, ref: str, scratch: str, request: Request) -> Selection:
    """The selection at `ref`, with only the files that existed then."""
    if selection.repo:
        earlier = checked_out(selection._replace(ref=ref, commit=None), request.network)
        return earlier._replace(files=tuple(compress(earlier.files, map(os.path.exists, earlier.paths()))))
    root = _work_tree(selection)
    commit = git.commit_of(root, ref)
    if commit is None:
        raise failure("git", f"git knows no commit `{ref}`", hint="in CI, fetch the history first (fetch-depth: 0)")
    export = git.export_untrusted if request.target.project else git.export
    export(root, commit, _stand_in(root, scratch))
    paths = [os.path.realpath(file) for file in selection.files]
    paths = [folders.below(scratch, path) if folders.is_within(path, root) else path for path in paths]
    return selection._replace(files=tuple(filter(os.path.exists, paths)))


def _stand_in(root: str, scratch: str) -> str:
    """An empty stand-in for `root`.

    Links around it make a path that starts with `..` lead where it does from `root`.
    """
    os.makedirs(folders.below(scratch, root), exist_ok=True)
    for folder in folders.upwards(root)[1:]:
        if not os.access(folder, os.R_OK):
            continue
        for path in (os.path.join(folder, name) for name in os.listdir(folder)):
            if not folders.is_within(root, path):
                with suppress(PermissionError):  # Windows may link only folders.
                    os.symlink(path, folders.below(scratch, path))
    return folders.below(scratch, root)


def _work_tree(selection: Selection) -> str:
    folder = os.path.dirname(os.path.realpath(selection.files[0]))
    finished = git.run(folder, "rev-parse", "--show-toplevel") if os.path.isdir(folder) else None
    if finished is None or "not a git repository" in finished.stderr:
        raise failure("git", "--against needs a profile that is in a git repository")
    return git.require(finished, "git cannot read the profile's repository")


def _ownership_changes(old: Planned | None, new: Planned, subset: Subset) -> list[Change]:
    """A mode acts on what each machine has of its own, so only the mode itself can be shown."""
    before = {rule.pattern.text: rule for rule in old.context.ownership.rules} if old else {}
    after = {rule.pattern.text: rule for rule in new.context.ownership.rules}
    changes = []
    for text in before | after:
        was, now = (rules[text].mode.value if text in rules else MISSING for rules in (before, after))
        if was != now and subset.covers(tuple(text.split("/"))):
            action = action_between(was, now)
            origin = after[text].origin if text in after else None
            location = Location(Kind.VALUE, origin.file if origin else DEFAULT_FILE)
            changes.append(Change(("ownership", text), location, action, Cause.PROFILE, was, now, origin))
    return changes


_ARRAYS = {kind.folder for kind in (EXTENSIONS, *LOADED_BY_PI)}


def _changes_in_place(old: Planned | None, new: Planned, work_tree: str, scratch: str) -> Iterator[Change]:
    """An apply copies no local package, linked resource or path in the settings, yet a commit changes what they run.

    The earlier commit lies at `work_tree`'s place below `scratch`. All of what was not loaded then is new.
    """
    earlier = folders.below(scratch, work_tree)
    library = new.context.live.library
    loaded_before = {place for _, place in _places(old)} if old else set()
    for claim, place in _places(new):
        if not (folders.is_within(os.path.realpath(place), work_tree) and new.request.subset.covers(claim.address)):
            continue
        # The path as it is named in the work tree, where a commit may also have moved a link on the way.
        named = place if folders.is_within(place, work_tree) else os.path.realpath(place)
        before = dict(_files(folders.below(scratch, named), earlier)) if place in loaded_before else {}
        after = dict(_files(named, work_tree))
        ignored = _ignored(work_tree, [path for name, path in after.items() if name not in before])
        for name in sorted(before.keys() | {name for name, path in after.items() if path not in ignored}):
            was = _content(library, before.get(name), earlier)
            now = _content(library, after.get(name), work_tree)
            if was != now:
                address = (*_address(claim), *filter(None, name.split("/")))
                location = Location(Kind.FILE, place + name)
                yield Change(address, location, action_between(was, now), Cause.PROFILE, was, now, claim.origin)


def _places(planned: Planned) -> Iterator[tuple[Claim, str]]:
    live = planned.context.live
    for claim in planned.desired.claims:
        section, key = claim.address[0], "".join(claim.address[1:2])
        if contents.is_link(claim.value):
            yield claim, folders.absolute(claim.value.detail, os.path.dirname(live.path(claim.location.file)))
        elif section == "packages" and claim.address[2:] == ("source",) and isinstance(claim.value, str):
            if (source := parse_source(claim.value, live.root)).kind == "local":
                yield claim, source.name
        elif section == "settings" and key in _ARRAYS:
            entries = claim.value if isinstance(claim.value, list) else claim.address[2:3]
            yield from ((claim, folders.absolute(folders.as_path(str(entry)), live.root)) for entry in entries)


def _address(claim: Claim) -> tuple[str, ...]:
    """A package's files are named as those of one that is copied."""
    return (*claim.address[:2], "files") if claim.address[0] == "packages" else claim.address


def _files(path: str, tree: str, name: str = "", around: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each file's name below the first path, and where it is. Links are followed as far as they stay in the tree."""
    real = os.path.realpath(path)
    if os.path.isdir(real) and folders.is_within(real, tree) and real not in around:
        for child in set(os.listdir(real)) - {".git"}:
            yield from _files(f"{real}/{child}", tree, f"{name}/{child}", (*around, real))
    elif os.path.lexists(path):
        yield name, path


def _ignored(work_tree: str, paths: list[str]) -> set[str]:
    """Build output and installed dependencies are in no commit."""
    return set(git.run(work_tree, "check-ignore", "-z", "--stdin", stdin="\0".join(paths)).stdout.split("\0"))


def _content(library: Library, path: str | None, tree: str) -> Node:
    if path is None:
        return MISSING
    if os.path.isfile(path) and folders.is_within(os.path.realpath(path), tree):
        with open(path, "rb") as file:
            return contents.file_value(library.keep(file.read()), os.stat(path).st_mode)
    return contents.link_value(os.readlink(path)) if os.path.islink(path) else MISSING
