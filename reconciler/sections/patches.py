"""The `patches` section: for each package, one series of diffs tied to one version."""

import os
import re
from collections.abc import Iterator

from reconciler.engine.model.claim_values import Patch, PatchSeries
from reconciler.engine.model.claims import Claim, Conditions
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import facts
from reconciler.pi.sources import Source, parse_identity, parse_source
from reconciler.profile.layers import YamlValue
from reconciler.sections import packages
from reconciler.sections.context import Context
from reconciler.sections.section import Section, Spelling, always, at_the_top
from reconciler.system import folders
from reconciler.system.errors import ReconcileError, failure

_PI_ITSELF = ("pi", facts.PACKAGE, facts.DEPRECATED_PACKAGE, *facts.BUNDLED_PACKAGES)


def claims(context: Context) -> Iterator[Claim]:
    by_package: dict[str, dict[str, YamlValue]] = {}
    for patch in context.profile.items("patches"):
        source = packages.source_of(patch.fields()["package"])
        if source.name in _PI_ITSELF or patch.value["package"] in _PI_ITSELF:
            message = "pi runs a bundle, so a patch to its own files would do nothing"
            context.skip("no-core-patches", message, ("patches", patch.value["package"]), patch)
        elif context.wants(("patches", source.identity), patch):
            series = by_package.setdefault(source.identity, {})
            series[_name_in(series, patch)] = patch
    for identity, series in by_package.items():
        first = next(iter(series.values()))
        with context.reporting(("patches", identity), first.origin):
            yield from _series_claim(context, identity, series)


def _name_in(series: dict[str, YamlValue], patch: YamlValue) -> str:
    """A stronger layer's patch replaces one of the same file name. Within a layer, folders tell two apart."""
    file: str = patch.value["file"]
    other = series.get(os.path.basename(file))
    is_another = other is not None and other.layer.rank == patch.layer.rank and other.value["file"] != file
    return f"./{file}" if is_another else os.path.basename(file)


def _series_claim(context: Context, identity: str, series: dict[str, YamlValue]) -> Iterator[Claim]:
    from reconciler.pi.install import patches

    address, first = ("patches", identity), next(iter(series.values()))
    version, package = first.value["version"], packages.declared(context).get(identity)
    wanted = parse_identity(identity, context.root)
    if package:
        wanted = parse_source(packages.locked_source(context, package["source"]), context.root)
    diffs = {name: context.disk.read(patch.resolve(patch.value["file"])) for name, patch in series.items()}
    errors = len(context.errors)
    if wanted.kind == "local":
        message = "only npm: and git: packages are patched"
        context.error("invalid-patch", message, address, first, "edit a local one in place")
    for name, patch in series.items():
        if diffs[name] is None:
            context.error("no-match", f"{patch.value['file']} does not exist", address, patch)
        elif patch.value["version"] != version:
            context.error("patch-version", f"another patch to this package is for {version}", address, patch)
    if wanted.kind == "npm" and not re.fullmatch(r"\d+\.\d+\.\d+\S*", version):
        context.error("patch-version", "a patch is tied to one exact version", address, first)
    elif wanted.kind == "npm" and wanted.is_exact and wanted.wanted != version:
        message = f"the patch is for {version}, and the package is pinned at {wanted.wanted}"
        context.error("patch-version", message, address, first, "make the patch again for that version")
    if len(context.errors) > errors:
        return
    contents = [patches.as_made(data or b"") for data in diffs.values()]
    patches.touched_files(contents)
    value = PatchSeries(version, tuple(map(Patch, diffs, map(context.live.library.keep, contents))))
    location = Location(Kind.PATCHES, identity)
    if context.live.is_real:
        _check_fit(context, wanted, package is not None, location, value)
    after_package = Conditions(awaits=Location(Kind.PACKAGE, identity))
    yield Claim(address, location, value, first.origin, first.layer.rank, conditions=after_package)


def _check_fit(context: Context, wanted: Source, is_declared: bool, location: Location, value: PatchSeries) -> None:
    """Where the package will stay as it is, a misfit is known before anything is written."""
    from reconciler.engine.installers.package import PatchInstaller, check_fit
    from reconciler.pi.install import packages as on_disk

    if on_disk.is_satisfied(wanted, context.root):
        recorded = context.ledger.value_of(location)
        applied = PatchInstaller().observe(context.live, location, value, recorded)
        try:
            if applied != value:
                check_fit(context.live, location, applied, value)
        except ReconcileError as error:
            if recorded == value and error.notices[0].code == "patch-misfit":
                folder = folders.contract_home(wanted.folder(context.root))
                hint = f"put that edit into the patch; then delete {folder}, which the next apply installs and patches"
                raise failure("patch-misfit", "a patched file was edited since", hint=hint) from None
            raise
    elif not is_declared:
        raise failure("invalid-patch", "this package is neither declared nor installed", hint="add it to `packages`")


# A patched package does not show which diffs made it, so there is nothing to capture.
SECTION = Section(
    "patches",
    claims,
    Spelling(
        capture=None,
        name_of_item=lambda context, folder, item: packages.name_of_item(context, folder, item["package"]),
        is_list=at_the_top,
        goes_with="packages",
    ),
    why_not_in_project="pi installs a project's packages itself, so a patch would not reach a colleague",
    compiles_last=True,
    needs_restart=True,
    can_stop_pi=always,
    names_source=lambda keys: keys[1:] == ("file",),
)
