"""The code of an npm or git package. The location's `file` is the package's identity."""

from reconciler.documents.values import MISSING
from reconciler.engine.installers.base import Effects, Installer
from reconciler.engine.installers.patches import diffs_of
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claim_values import PackageState, Value
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.errors import failure
from reconciler.pi import files, locate, packages, patches
from reconciler.pi.sources import parse_source


class PackageInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        states = [each for each in expected if isinstance(each, PackageState)]
        source = parse_source(states[0].source if states else location.file, live.root)
        if packages.is_only_a_dependency(source, live.root):
            return MISSING
        if packages.takes_any_version(source):
            # Every version satisfies a tag. Tried first, it would hide a move to it from a version that we installed.
            states.reverse()
        for state in states:
            if state.is_complete and packages.is_satisfied(parse_source(state.source, live.root), live.root):
                return state
        version = packages.installed(source, live.root)
        if version is None:
            return MISSING
        return PackageState(source.at(version), is_complete=not packages.is_incomplete(source, live.root))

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
        if not isinstance(found, PackageState):
            return found
        source = parse_source(found.source, live.root)
        return PackageState(source.at(packages.installed(source, live.root) or str(source.wanted)))

    def local_work(self, live: Live, location: Location, ledger: Ledger) -> list[str]:
        source = parse_source(location.file, live.root)
        if source.kind != "git":
            return []
        our_diffs = diffs_of(live, ledger.value_of(Location(Kind.PATCHES, location.file)))
        if our_diffs and patches.are_only_changes(source.folder(live.root), our_diffs):
            return packages.local_work(source, live.root, patches.touched_files(our_diffs))
        return packages.local_work(source, live.root, ())

    def folder_worth_a_copy(self, live: Live, location: Location, *, has_local_work: bool) -> str | None:
        """pi also discards git-ignored files. They are no conflict, since a build makes such files."""
        source = parse_source(location.file, live.root)
        return source.folder(live.root) if has_local_work or packages.has_ignored_files(source, live.root) else None

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        pi = locate.require_pi(live.target.agent_dir)
        npm_command = files.read_document(live.root, files.SETTINGS).keyed.get("npmCommand")
        if isinstance(after, PackageState):
            if effects.offline:
                hint = "run again without --offline"
                raise failure("offline", f"installing {after.source} needs the network", hint=hint)
            with effects.progress(f"Installing {after.source}"):
                packages.install(pi, live.root, after.source, npm_command)
        elif isinstance(before, PackageState):
            with effects.progress(f"Removing {before.source}"):
                packages.remove(pi, live.root, before.source, npm_command, offline=effects.offline)
