"""The code of an npm or git package. The location's `file` is the package's identity."""

import os
from collections.abc import Sequence

from reconciler.disk import trail
from reconciler.documents.values import MISSING
from reconciler.engine.installers.base import Effects, Installer
from reconciler.engine.installers.patches import diffs_of
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change
from reconciler.engine.model.claim_values import PackageState, Value
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import files
from reconciler.pi.install import clone_work, clones, npm_store, packages, patches
from reconciler.pi.install.npm import Npm
from reconciler.pi.sources import Source, parse_identity, parse_source
from reconciler.pi.trust import is_trusted
from reconciler.system import folders
from reconciler.system.errors import ReconcileError, failure


class PackageInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        states = [each for each in expected if isinstance(each, PackageState)]
        source = parse_source(states[0].source, live.root) if states else parse_identity(location.file, live.root)
        if packages.is_incomplete(source, live.root):
            return PackageState(packages.exact_source(source, live.root) or source.base, is_complete=False)
        if packages.is_only_a_dependency(source, live.root):
            return MISSING
        if packages.takes_any_version(source):
            # Every version satisfies a tag. Tried first, it would hide a move to it from a version that we installed.
            states.reverse()
        for state in states:
            if state.is_complete and packages.is_satisfied(parse_source(state.source, live.root), live.root):
                return state
        return _exact_state(source, live)

    def observe_for_plan(self, live: Live, location: Location, wanted: Value, applied: Value) -> Value:
        """The disk cannot say which tag its code was installed for, but the entry in the settings can."""
        if isinstance(wanted, PackageState):
            source = parse_source(wanted.source, live.root)
            listed = live.document(files.SETTINGS).get(("packages", location.file, "source"))
            differs = isinstance(listed, str) and parse_source(listed, live.root).wanted != source.wanted
            if differs and packages.takes_any_version(source):
                return self.observe(live, location, wanted, applied, PackageState(listed))
        return self.observe(live, location, wanted, applied)

    def exactly(self, live: Live, location: Location, found: Value) -> Value:
        return _exact_state(parse_source(found.source, live.root), live) if isinstance(found, PackageState) else found

    def local_work(self, live: Live, location: Location, ledger: Ledger) -> list[str]:
        folder = _clone_of(live, location)
        if folder is None:
            return []
        trail.note_untraceable()  # git looks at the whole clone.
        work = clone_work.own_commits(folder) + clone_work.other_work_trees(folder)
        if _is_the_users_checkout(folder, live, ledger.entries.get(location)):
            work.append(f"a link to your checkout {folders.contract_home(live.disk.real_path(folder))}")
        if _was_cut_short(folder):
            return work
        our_diffs = diffs_of(live, ledger.value_of(Location(Kind.PATCHES, location.file)))
        is_only_patched = our_diffs and patches.are_only_changes(folder, our_diffs)
        patched = patches.touched_files(our_diffs) if is_only_patched else set()
        return clone_work.edited_files(folder, patched) + work

    def folder_worth_a_copy(self, live: Live, change: Change, *, has_local_work: bool) -> str | None:
        source = parse_identity(change.location.file, live.root)
        if source.kind == "npm":
            return source.folder(live.root) if npm_store.was_edited(source, live.root) else None
        folder = _clone_of(live, change.location)
        if folder is None or has_local_work or clone_work.may_hide_work(folder, is_removed=change.after is MISSING):
            return folder
        return folder if _was_cut_short(folder) and clone_work.edited_files(folder) else None

    def recover(self, live: Live, ledger: Ledger) -> None:
        npm_store.mark_of(live.root).stop_leftovers()
        for location in ledger.entries:
            if location.kind is Kind.PACKAGE and location.file.startswith("git:"):
                clones.mark_of(parse_identity(location.file, live.root).folder(live.root)).stop_leftovers()

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        if isinstance(after, PackageState):
            self._install_all(live, [after.source], effects)
            return
        source = parse_identity(location.file, live.root)
        with effects.progress(f"Removing {before.source if isinstance(before, PackageState) else location.file}"):
            if source.kind == "git":
                clones.remove(live.root, source)
            elif source.kind == "npm":
                npm = npm_for(live)
                npm_store.remove(npm.offline() if effects.offline else npm, live.root, source)

    def install_together(self, live: Live, changes: Sequence[Change], effects: Effects) -> set[Location]:
        """One run of npm serves every npm package. If it fails, it is undone, and each is then tried alone."""
        wanted = {
            change.location: change.after.source
            for change in changes
            if isinstance(change.after, PackageState) and change.location.file.startswith("npm:")
        }
        if len(wanted) < 2:
            return set()
        try:
            self._install_all(live, list(wanted.values()), effects)
        except ReconcileError:
            return set()
        return set(wanted)

    def _install_all(self, live: Live, texts: list[str], effects: Effects) -> None:
        """Install one git package, or any number of npm packages."""
        named, sources = ", ".join(texts), [parse_source(text, live.root) for text in texts]
        if effects.offline:
            raise failure("offline", f"installing {named} needs the network", hint="run again without --offline")
        with effects.progress(f"Installing {named}"):
            if sources[0].kind == "git":
                clones.install(npm_for(live), live.root, sources[0])
            elif sources[0].kind == "npm":
                npm_store.install(npm_for(live), live.root, sources)
        for text, source in zip(texts, sources, strict=True):
            if source.kind != "local" and not packages.is_satisfied(source, live.root):
                found = packages.installed(source, live.root) or "nothing"
                message = f"installing {text} left {found} in {folders.contract_home(source.folder(live.root))}"
                raise failure("package-install", message)


def npm_for(live: Live) -> Npm:
    """npm as this agent directory's pi would run it now."""
    target = live.target
    if target.project and not is_trusted(target.project, target.agent_dir):
        message = "npm could run the project's code, and pi does not trust this folder"
        raise failure("untrusted-project", message, hint="run pi there once and trust the folder")
    return Npm.of(target.agent_dir, target.project)


def _exact_state(source: Source, live: Live) -> Value:
    text = packages.exact_source(source, live.root)
    return PackageState(text) if text else MISSING


def _clone_of(live: Live, location: Location) -> str | None:
    source = parse_identity(location.file, live.root)
    folder = source.folder(live.root)
    return folder if source.kind == "git" and os.path.isdir(f"{folder}/.git") else None


def _is_the_users_checkout(clone: str, live: Live, entry: Entry | None) -> bool:
    """Whether a link leads out of pi's folder of clones, other than to a clone that we made behind that link."""
    if entry and entry.tenure is Tenure.CREATED and not os.path.islink(clone):
        return False
    return not folders.is_within(live.disk.real_path(clone), live.disk.real_path(f"{live.root}/git"))


def _was_cut_short(clone: str) -> bool:
    """Whether an install was killed. Its half-written files look like edits, so the whole clone is copied."""
    return bool(clones.mark_of(clone).notes())
