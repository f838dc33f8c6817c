"""The one way in which npm, pnpm, bun and git may change a folder: wholly or not at all, and losing nothing.

The folder is first copied into our state, and a mark is set. If the program fails, the copy is put back; after a kill,
the next run does that. If it succeeds, each package whose files it displaced is judged by content, and saved if a
person may have edited it. The program works at the folder's own path, since install scripts may record that.
"""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from reconciler.disk import REAL
from reconciler.disk.unfinished import Mark
from reconciler.engine.installers.base import npm_cache
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Effects
from reconciler.engine.store import migrate
from reconciler.engine.store.saved import SavedFolder, SavedFolders, copy_tree
from reconciler.pi.install import clones, node_modules, npm_store, receipts
from reconciler.pi.install.node_modules import FOLDER
from reconciler.pi.install.receipts import Packages
from reconciler.pi.sources import Source
from reconciler.system import folders


class Stake(NamedTuple):
    """What an attempt is about."""

    path: str  # All that the program may change.
    subjects: list[str]  # The folders that count as not installed until the attempt has ended.
    save_as: str = ""  # With a name, all of the old folder is saved, so that it can be brought back.
    is_yours: bool = False  # The old folder is the user's, whatever it holds.
    is_reversible: bool = False  # A patch loses nothing, but it must not make an edit pass for installed.
    is_restoring: bool = False  # What comes was saved earlier, and has all the receipts that it should have.


def stake_in(live: Live, *sources: Source) -> Stake:
    """For one git package, or any number of npm packages. npm may change any package beside those that it is given."""
    subjects = [source.folder(live.root) for source in sources]
    return Stake(live.disk.real_path(f"{live.root}/npm" if sources[0].kind == "npm" else subjects[0]), subjects)


@contextmanager
def attempt(live: Live, effects: Effects, stake: Stake) -> Iterator[dict[str, str]]:
    """Yields the variables to run programs with, by which a later run can find and end them."""
    path, copy, saved = stake.path, _copy_of(live, stake.path), SavedFolders(live.state_dir)
    folders.remove(os.path.dirname(copy))
    folders.make_private_dir(os.path.dirname(copy))
    before, existed = receipts.packages_in(path), os.path.lexists(path)
    if existed:
        copy_tree(path, copy)
    new_folders = [folder for folder in folders.upwards(path)[1:] if not os.path.lexists(folder)]
    try:
        yield _mark(live).begin(path=path, subjects=stake.subjects, existed=existed, new_folders=new_folders)
        after = receipts.packages_in(path)
        _settle(live, effects.run, stake, before, after)
        returned = [] if stake.save_as else list(_return_edits(saved, effects.undoes, path, before, after))
    except BaseException:
        _put_back(copy, path)  # If this fails too, the mark stays, and the next run tries again.
        _remove_if_empty(new_folders)
        _end(live)
        raise
    _end(live)
    for each in returned:
        saved.delete(each)


def unfinished(live: Live) -> set[str]:
    """The subjects of an attempt that is under way, or was killed."""
    return {*_mark(live).notes().get("subjects", ()), *migrate.unfinished_folders(live.state_dir, live.root)}


def recover(live: Live, run: int) -> None:
    """Undo a killed attempt. The user may have worked in the folder since, so it is saved first."""
    _mark(live).stop_leftovers()
    notes = _mark(live).notes()
    path = notes.get("path", "")
    # Where the folder has moved or the copy is lost, there is nothing to go back to.
    if os.path.isdir(os.path.dirname(path)) and notes["existed"] == os.path.lexists(_copy_of(live, path)):
        if os.path.lexists(path):
            name = f"unfinished-{os.path.basename(path)}"
            SavedFolders(live.state_dir).keep(path, run, name, is_yours=_shows_work(path, _copy_of(live, path)))
        _put_back(_copy_of(live, path), path)
    _remove_if_empty(notes.get("new_folders", []))
    _end(live)


def edits_lost_with(live: Live, going: list[str]) -> Iterator[str]:
    """The packages that would be saved if these npm packages, and the node_modules of these other folders, went.

    With any npm package, npm removes all that the remaining ones do not need.
    """
    store, cache_folder = f"{live.root}/npm", cache(lambda: npm_cache(live))
    staying = {f"{store}/{FOLDER}/{name}" for name in npm_store.asked_for(live.root)}.difference(going)
    needed = {path for each in staying for path in (live.disk.real_path(each), *node_modules.needed_by(each))}
    for project in dict.fromkeys(store if folders.is_within(each, store) else each for each in going):
        top = f"{live.disk.real_path(project)}/{FOLDER}"
        for package, files in receipts.packages_in(top).items():
            if (path := f"{top}/{package}") not in needed and receipts.is_edited(path, files, cache_folder):
                yield path


def _settle(live: Live, run: int, stake: Stake, before: Packages, after: Packages) -> None:
    """Save what the program displaced, and write receipts for what it installed."""
    saved, copy = SavedFolders(live.state_dir), _copy_of(live, stake.path)
    cache_folder: Callable[[], str] = cache(lambda: npm_cache(live))

    def differing(package: str, one: Packages, other: Packages) -> list[str]:
        return [name for name, _ in one.get(package, {}).items() - other.get(package, {}).items()]

    edited = [
        package
        for package in ([] if stake.is_yours else before)
        if (displaced := differing(package, before, after))
        and receipts.is_edited(f"{copy}/{package}", displaced, cache_folder)
    ]
    if stake.save_as and os.path.lexists(copy):
        saved.keep(copy, run, stake.save_as, is_yours=stake.is_yours or bool(edited))
    elif not stake.is_reversible:
        for package in edited:
            old = f"{copy}/{package}"
            saved.keep(old, run, _saved_name(f"{stake.path}/{package}", old), is_yours=True)
    for package, files in ({} if stake.is_restoring else after).items():
        folder, old = f"{stake.path}/{package}", f"{copy}/{package}"
        if files != before.get(package) or receipts.has_one(old) != receipts.has_one(folder):
            known = {name: digest for name, digest in receipts.read(old).items() if name in files}
            hides_an_edit = stake.is_reversible and package in edited
            receipts.write(folder, known, [] if hides_an_edit else differing(package, after, before))


def _saved_name(place: str, package: str) -> str:
    """An edit belongs to one version of a package, in one place."""
    mark = folders.short_name(f"{place}@{REAL.package_json(package).get('version')}")
    return f"{os.path.basename(place)}-{mark[:8]}"


def _return_edits(
    saved: SavedFolders, runs: tuple[int, ...], top: str, before: Packages, after: Packages
) -> Iterator[SavedFolder]:
    """Give each package that was installed afresh the edits that the first of these runs saved of it."""
    waiting = {each.name: each for each in reversed(saved.all()) if each.run in runs}
    for package, files in after.items() if waiting else ():
        folder, is_fresh = f"{top}/{package}", files.items().isdisjoint(before.get(package, {}).items())
        if is_fresh and (edited := waiting.get(_saved_name(folder, folder))):
            for name in {*os.listdir(edited.path), *os.listdir(folder)} - {FOLDER}:  # Those inside are judged alone.
                _put_back(f"{edited.path}/{name}", f"{folder}/{name}")
            yield edited


def _shows_work(path: str, copy: str) -> bool:
    """Whether a half-made folder differs from a receipt or a commit. A package with no receipt may be half written."""
    if os.path.isdir(f"{path}/.git") and (clones.edited_files(path) or clones.own_commits(path)):
        return True
    for package, files in receipts.packages_in(path).items():
        folder = f"{path}/{package}"
        displaced = (name for name in files if not _is_same(f"{folder}/{name}", f"{copy}/{package}/{name}"))
        if receipts.has_one(folder) and receipts.is_edited(folder, displaced, npm_cache=lambda: ""):
            return True
    return False


def _put_back(copy: str, path: str) -> None:
    """Make `path` like `copy`, touching only what differs. If this is cut short, it can be done again."""
    if all(os.path.isdir(each) and not os.path.islink(each) for each in (copy, path)):
        for name in {*os.listdir(copy), *os.listdir(path)}:
            _put_back(f"{copy}/{name}", f"{path}/{name}")
    elif not _is_same(copy, path):
        folders.remove(path)
        if os.path.lexists(copy):
            copy_tree(copy, path)


def _remove_if_empty(innermost_first: list[str]) -> None:
    for folder in innermost_first:
        with suppress(OSError):
            os.rmdir(folder)


def _is_same(one: str, other: str) -> bool:
    if os.path.islink(one) or os.path.islink(other):
        return os.path.islink(one) and os.path.islink(other) and os.readlink(one) == os.readlink(other)
    if not (os.path.isfile(one) and os.path.isfile(other)):
        return False
    return os.stat(one).st_mode == os.stat(other).st_mode and filecmp.cmp(one, other)


def _mark(live: Live) -> Mark:
    return Mark(f"{live.state_dir}/installing.json")


def _copy_of(live: Live, path: str) -> str:
    return f"{live.state_dir}/installing/{os.path.basename(path)}"


def _end(live: Live) -> None:
    _mark(live).end()
    folders.remove(f"{live.state_dir}/installing")
