"""The series of patches to one package. The location's `file` is that package's identity."""

from reconciler.disk import REAL
from reconciler.documents.values import MISSING
from reconciler.engine.installers.attempt import attempt, stake_in, unfinished
from reconciler.engine.installers.base import Effects, Installer, folder_of
from reconciler.engine.machine.live import Live
from reconciler.engine.model.claim_values import PatchSeries, Value
from reconciler.engine.model.location import Location
from reconciler.engine.model.step import MovedError
from reconciler.pi.install import packages, patches
from reconciler.pi.sources import parse_identity
from reconciler.system.errors import failure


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
            if (diffs := diffs_of(live, series)) and not patches.misfit(folder_of(live, location), diffs, ()):
                return series
        return MISSING

    def install(self, live: Live, location: Location, before: Value, after: Value, effects: Effects) -> None:
        # Installing the package may have taken the old patches off since the plan was made.
        applied = self.observe(live, location, after, before)
        if applied != after:
            check_fit(live, location, applied, after)
            stake = stake_in(live, parse_identity(location.file, live.root))._replace(is_reversible=True)
            with attempt(live, effects, stake):
                patches.swap(folder_of(live, location), diffs_of(live, applied), diffs_of(live, after))


def check_fit(live: Live, location: Location, applied: Value, wanted: Value) -> None:
    """Raise, having changed nothing, unless the series `wanted` can take the place of `applied`."""
    if folder_of(live, location) in unfinished(live):
        return  # Only a dry run gets here, since an apply first undoes half-written patches.
    hint = "make the patch again for what is installed, or pin the package"
    if isinstance(wanted, PatchSeries) and not is_for_installed_version(live, location, wanted):
        found = packages.installed(parse_identity(location.file, live.root), live.root) or "nothing"
        raise failure("patch-version", f"the patch is for {wanted.version}, and {found} is installed", hint=hint)
    if complaint := patches.misfit(folder_of(live, location), diffs_of(live, applied), diffs_of(live, wanted)):
        raise failure("patch-misfit", f"the patch does not fit:\n{complaint}", hint=hint)


def is_for_installed_version(live: Live, location: Location, series: PatchSeries) -> bool:
    """A clone's version may be given as a tag, as a commit, or as the one in its package.json."""
    source = parse_identity(location.file, live.root)
    if REAL.package_json(source.folder(live.root)).get("version") == series.version:
        return True
    return source.kind == "git" and packages.is_satisfied(source._replace(wanted=series.version), live.root)


def diffs_of(live: Live, series: Value) -> list[bytes]:
    """The diffs of a series. There are none if it is MISSING, or if its content is gone from the state folder."""
    try:
        return [live.library.read(patch.digest) for patch in series.patches] if isinstance(series, PatchSeries) else []
    except MovedError:
        return []
