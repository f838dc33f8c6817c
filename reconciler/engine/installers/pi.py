"""pi itself. The location's `file` is the way of installing it, and a private one has its launcher as the `path`."""

from reconciler.documents.values import MISSING
from reconciler.engine.installers.base import Installer
from reconciler.engine.machine.live import Live
from reconciler.engine.model.changes import Effects
from reconciler.engine.model.claim_values import Value
from reconciler.engine.model.location import Location
from reconciler.pi import facts, locate
from reconciler.pi.install import program
from reconciler.system import folders


class PiInstaller(Installer):
    def observe(self, live: Live, location: Location, *expected: Value) -> Value:
        pi = locate.describe(location.path[0]) if location.file == "private" else locate.pi_on_path()
        if pi is None or pi.package != facts.PACKAGE:
            return MISSING
        if location.file == "private" and not (pi.node and program.runtime_is_ready(pi.node)):
            return MISSING
        if location.file == "global" and program.global_mark().is_set():
            return MISSING
        version = locate.version_of(pi)
        if version and version not in expected and location.file == "external":
            import nodesemver

            ranges = (each for each in expected if isinstance(each, str))
            return next((wanted for wanted in ranges if nodesemver.satisfies(version, wanted)), version)
        return version or MISSING

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        version, offline, progress = str(after), effects.offline, effects.progress
        if location.file == "private":
            data_dir, agent_dir = folders.data_dir(), live.target.agent_dir
            program.install_private(version, data_dir, agent_dir, offline=offline, progress=progress)
        else:
            program.install_global(version, program.global_prefix(), progress)
