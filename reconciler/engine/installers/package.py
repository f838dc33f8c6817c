"""The code of an npm or git package, and the series of patches to it. A location's `file` is the package's identity."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

from reconciler.disk import REAL, trail
from reconciler.documents.values import MISSING, as_map
from reconciler.engine.installers.attempt import attempt, stake_in, unfinished
from reconciler.engine.installers.base import Installer, folder_of, npm_for
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Change, Effects
from reconciler.engine.model.claim_values import PackageState, PatchSeries, Value
from reconciler.engine.model.ledger import Entry, Ledger, Tenure
from reconciler.engine.model.location import Kind, Location, Target
from reconciler.engine.model.step import MovedError
from reconciler.engine.store.state import State
from reconciler.pi import files, probe, project
from reconciler.pi.install import clones, npm_store, packages, patches, receipts, trees
from reconciler.pi.install.node_modules import FOLDER, installed_rows
from reconciler.pi.sources import Source, parse_identity, parse_source
from reconciler.system import folders, setups
from reconciler.system.errors import ReconcileError, failure
from reconciler.system.wording import listed


class PackageInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        states = [each for each in expected if isinstance(each, PackageState)]
        source = parse_source(states[0].source, live.root) if states else parse_identity(location.file, live.root)
        if packages.is_only_a_dependency(source, live.root):
            return MISSING
        if packages.takes_any_version(source):
            # Every version satisfies a tag. Tried first, it would hide a move to it from a version that we installed.
            states.reverse()
        met = (each for each in states if _is_met(each, live))
        found = next(met, None) or _exact_state(source, live, with_tree=any(each.tree for each in states))
        if isinstance(found, PackageState):
            return found._replace(is_complete=not packages.is_damaged(source, live.root))
        return found

    def observe_for_plan(self, live: Live, location: Location, wanted: Value, applied: Value) -> Value:
        """The disk cannot say which tag its code was installed for, but the entry in the settings can."""
        if isinstance(wanted, PackageState):
            source = parse_source(wanted.source, live.root)
            listed = live.document(files.SETTINGS).get(("packages", location.file, "source"))
            differs = isinstance(listed, str) and parse_source(listed, live.root).wanted != source.wanted
            if differs and packages.takes_any_version(source):
                return self.observe(live, location, wanted, applied, PackageState(listed))
        elif isinstance(applied, PackageState):
            # A package that is dropped is still the one that we installed, whatever npm has done to its dependencies.
            found = self.observe(live, location, loose := applied._replace(tree=""))
            return applied if found == loose else found
        return self.observe(live, location, wanted, applied)

    def exactly(self, live: Live, location: Location, found: Value) -> Value:
        if not isinstance(found, PackageState):
            return found
        exact = _exact_state(parse_source(found.source, live.root), live)
        return exact._replace(tree=found.tree) if isinstance(exact, PackageState) else exact

    def local_work(self, live: Live, location: Location, ledger: Ledger) -> list[str]:
        folder = _clone_of(live, location)
        if folder is None:
            return []
        trail.note_untraceable()  # git looks at the whole clone.
        work = clones.own_commits(folder) + clones.other_work_trees(folder)
        if _is_the_users_checkout(folder, live, ledger.entries.get(location)):
            work.append(f"a link to your checkout {folders.contract_home(live.disk.real_path(folder))}")
        our_diffs = _diffs_of(live, ledger.value_of(Location(Kind.PATCHES, location.file)))
        is_only_patched = our_diffs and patches.are_only_changes(folder, our_diffs)
        patched = patches.touched_files(our_diffs) if is_only_patched else set()
        return clones.edited_files(folder, patched) + work

    def folder_worth_a_copy(self, live: Live, change: Change, *, has_local_work: bool) -> str | None:
        """What a node_modules holds is judged by `attempt`. The rest of a clone is judged here, by git."""
        folder = _clone_of(live, change.location)
        if folder is None or has_local_work or clones.may_hide_work(folder, is_removed=change.after is MISSING):
            return folder
        return None

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        if isinstance(after, PackageState):
            self._install_all(live, [after], effects)
            return
        source = parse_identity(location.file, live.root)
        named = before.source if isinstance(before, PackageState) else location.file
        if source.kind != "local":
            with effects.progress(f"Removing {named}"), attempt(live, effects, stake_in(live, source)) as variables:
                if source.kind == "git":
                    clones.remove(live.root, source)
                else:
                    npm_store.remove(npm_for(live, variables, offline=effects.offline), live.root, source)

    def install_together(self, live: Live, changes: Sequence[Change], effects: Effects) -> set[Location]:
        """One run of npm serves every npm package. If it fails, it is undone, and each is then tried alone."""
        wanted = {
            change.location: change.after
            for change in changes
            if isinstance(change.after, PackageState) and change.location.file.startswith("npm:")
        }
        if _copy_from_sibling(live, wanted, effects):
            return set(wanted)
        if len(wanted) < 2:
            return set()
        try:
            self._install_all(live, list(wanted.values()), effects)
        except ReconcileError:
            return set()
        return set(wanted)

    def _install_all(self, live: Live, states: list[PackageState], effects: Effects) -> None:
        """Install one git package, or any number of npm packages."""
        texts = [state.source for state in states]
        named, sources = ", ".join(texts), [parse_source(text, live.root) for text in texts]
        if effects.offline:
            raise failure("offline", f"installing {named} needs the network", hint="run again without --offline")
        if sources[0].kind == "local":
            return
        damaged = [each for each in sources if packages.is_damaged(each, live.root)]
        to_mend = [each for each in damaged if packages.is_satisfied(each, live.root)]
        stake = stake_in(live, *sources)
        with effects.progress(f"Installing {named}"), attempt(live, effects, stake) as variables:
            if sources[0].kind == "npm":
                wanted = {source: trees.from_text(state.tree) for source, state in zip(sources, states, strict=True)}
                npm_store.install(npm_for(live, variables), live.root, wanted, to_mend)
            elif to_mend:
                clones.mend(npm_for(live, variables), live.root, sources[0])
            else:
                clones.install(npm_for(live, variables), live.root, sources[0])
            for text, source in zip(texts, sources, strict=True):
                if not packages.is_satisfied(source, live.root):
                    found = packages.installed(source, live.root) or "nothing"
                    message = f"installing {text} left {found} in {folders.contract_home(source.folder(live.root))}"
                    raise failure("package-install", message)
            for state in states:
                if (others := _departures(state, live)) and npm_for(live, {}).manager == "npm":
                    message = f"npm did not install {listed(others, 3)} as pi.lock pins it for {state.source}"
                    raise failure("package-install", message, hint="`reconcile lock --update` pins it afresh")


def _is_met(state: PackageState, live: Live) -> bool:
    return packages.is_satisfied(parse_source(state.source, live.root), live.root) and not _departures(state, live)


def _departures(state: PackageState, live: Live) -> list[str]:
    if not state.tree:
        return []
    name = parse_source(state.source, live.root).name
    return list(trees.departures(trees.from_text(state.tree), name, f"{live.root}/npm"))


def _exact_state(source: Source, live: Live, *, with_tree: bool = False) -> Value:
    text = packages.exact_source(source, live.root)
    if not text:
        return MISSING
    tree = trees.tree_in(trees.rows_in(f"{live.root}/npm"), source.name) if with_tree else {}
    state = PackageState(text, tree=trees.as_text(tree))
    return state if not _departures(state, live) else PackageState(text)  # npm's records may be out of date.


def _clone_of(live: Live, location: Location) -> str | None:
    folder = folder_of(live, location)
    return folder if location.file.startswith("git:") and os.path.isdir(f"{folder}/.git") else None


def _is_the_users_checkout(clone: str, live: Live, entry: Entry | None) -> bool:
    """Whether a link leads out of pi's folder of clones, other than to a clone that we made behind that link."""
    if entry and entry.tenure is Tenure.CREATED and not os.path.islink(clone):
        return False
    return not folders.is_within(live.disk.real_path(clone), live.disk.real_path(f"{live.root}/git"))


# Anything else in pi's npm folder, such as an .npmrc, may have had a say in what was installed.
_PLAIN_STORE = {".gitignore", "package.json", "package-lock.json", FOLDER}


def _copy_from_sibling(live: Live, wanted: dict[Location, PackageState], effects: Effects) -> bool:
    """Whether a setup's first npm packages could all be copied from another, which is many times quicker than npm."""
    store, main = f"{live.root}/npm", setups.main_of(live.target.agent_dir)
    if not (wanted and live.target.setup) or os.path.lexists(store):
        return False
    for sibling in map(str, (main, *setups.applied(main))):
        with suppress(OSError):  # npm can still do it.
            if _has_just(wanted, Live(Target.agent(sibling)), live):
                with effects.progress(f"Copying the same packages from {folders.contract_home(sibling)}"):
                    if _copy_if_untouched(f"{sibling}/npm", store):
                        return True
    return False


def _has_just(wanted: dict[Location, PackageState], sibling: Live, live: Live) -> bool:
    """Whether we installed these there and no others, in the way that they would be installed here."""
    ledger, store = State(sibling.root).load_ledger()[0], f"{sibling.root}/npm"
    observe = PackageInstaller().observe
    return (
        set(os.listdir(store)) == _PLAIN_STORE
        # An install script may record its path, or write beside its package.
        and not any(as_map(row).get("hasInstallScript") for row in installed_rows(store).values())
        and {f"npm:{name}" for name in npm_store.asked_for(sibling.root)} == {location.file for location in wanted}
        and project.settings_in(sibling.root).get("npmCommand") == project.settings_in(live.root).get("npmCommand")
        and all(location.kind is not Kind.PATCHES for location in ledger.entries)
        and all(ledger.value_of(at) == state == observe(sibling, at, state) for at, state in wanted.items())
    )


def _copy_if_untouched(source: str, store: str) -> bool:
    """No edit may travel, nor what a package has saved in its own folder. The copy is judged, since it stays still."""
    partial = f"{os.path.dirname(store)}/.npm.partial"
    try:
        folders.remove(partial)  # A killed run may have left one.
        shutil.copytree(source, partial, symlinks=True, ignore=shutil.ignore_patterns(".cache"))
        copied = receipts.packages_in(partial)
        for package, names in copied.items():
            folder = f"{partial}/{package}"
            if receipts.lacks_files(folder) or receipts.is_edited(folder, names, npm_cache=lambda: ""):
                return False
        os.rename(partial, store)
        probe.lend_compiled(source, store, (f"{each}/{name}" for each, names in copied.items() for name in names))
        return True
    finally:
        folders.remove(partial)


class PatchInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        """The longest beginning of an expected series that is applied."""
        beginnings = [
            series._replace(patches=series.patches[:length])
            for series in expected
            if isinstance(series, PatchSeries) and is_for_installed_version(live, location, series)
            for length in range(1, len(series.patches) + 1)
        ]
        for series in sorted(beginnings, key=lambda each: -len(each.patches)):
            if (diffs := _diffs_of(live, series)) and not patches.misfit(folder_of(live, location), diffs, ()):
                return series
        return MISSING

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        # Installing the package may have taken the old patches off since the plan was made.
        applied = self.observe(live, location, after, before)
        if applied != after:
            check_fit(live, location, applied, after)
            stake = stake_in(live, parse_identity(location.file, live.root))._replace(is_reversible=True)
            with attempt(live, effects, stake):
                patches.swap(folder_of(live, location), _diffs_of(live, applied), _diffs_of(live, after))


def check_fit(live: Live, location: Location, applied: Value, wanted: Value) -> None:
    """Raise, having changed nothing, unless the series `wanted` can take the place of `applied`."""
    if folder_of(live, location) in unfinished(live):
        return  # Only a dry run gets here, since an apply first undoes half-written patches.
    hint = "make the patch again for what is installed, or pin the package"
    if isinstance(wanted, PatchSeries) and not is_for_installed_version(live, location, wanted):
        found = packages.installed(parse_identity(location.file, live.root), live.root) or "nothing"
        raise failure("patch-version", f"the patch is for {wanted.version}, and {found} is installed", hint=hint)
    if complaint := patches.misfit(folder_of(live, location), _diffs_of(live, applied), _diffs_of(live, wanted)):
        raise failure("patch-misfit", f"the patch does not fit:\n{complaint}", hint=hint)


def is_for_installed_version(live: Live, location: Location, series: PatchSeries) -> bool:
    """A clone's version may be given as a tag, as a commit, or as the one in its package.json."""
    source = parse_identity(location.file, live.root)
    if REAL.package_json(source.folder(live.root)).get("version") == series.version:
        return True
    return source.kind == "git" and packages.is_satisfied(source._replace(wanted=series.version), live.root)


def _diffs_of(live: Live, series: Value) -> list[bytes]:
    """The diffs of a series. There are none if it is MISSING, or if its content is gone from the state folder."""
    try:
        return [live.library.read(patch.digest) for patch in series.patches] if isinstance(series, PatchSeries) else []
    except MovedError:
        return []
