"""The `packages` section: an entry in the settings, and the code on disk."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from reconciler.capture.tree import PASSED_OVER
from reconciler.disk import REAL
from reconciler.documents.formats import is_shadowed
from reconciler.documents.values import MISSING, Json, Members, as_map
from reconciler.engine.machine.fence import ProjectFence
from reconciler.engine.model.claim_values import PackageState
from reconciler.engine.model.claims import UNCONDITIONAL, Blocker, Claim, Conditions, LiveItem
from reconciler.engine.model.ledger import Ledger
from reconciler.engine.model.location import Kind, Location
from reconciler.pi import files
from reconciler.pi.install import trees
from reconciler.pi.resource_kinds import EXTENSIONS, LOADED_BY_PI
from reconciler.pi.sources import Source, parse_identity, parse_source
from reconciler.profile.layers import Profile, YamlValue
from reconciler.sections import descriptions
from reconciler.sections.context import Context, Network
from reconciler.sections.evidence import CONFIRMED, UNCHECKED, UNCONFIRMED, Answer, Evidence
from reconciler.sections.json_values import JsonPlace
from reconciler.sections.project import names_this_machine
from reconciler.sections.resources.copying import copy_claims, read_source
from reconciler.sections.section import Inspecting, MachineReader, Section, Spelling, VersionOf, always, at_the_top
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, ReconcileError
from reconciler.system.wording import counted, listed

if TYPE_CHECKING:
    from reconciler.sections.upstream import Tracked

ROOT = JsonPlace(("packages",), files.SETTINGS, ("packages",))
_FROM_REPOSITORY = "repo-packages"  # Local packages from git are copied to this folder of the agent directory.
PUSH_THE_WORK = "push that work and name its commit in the package's source, or keep it as a patch"
_NPM_NAME = r"(@[\w~-][\w.~-]*/)?[\w~][\w.~-]*"


def declared(context: Context) -> dict[str, dict[str, YamlValue]]:
    """The fields of each package by its identity, merged across layers."""
    packages: dict[str, dict[str, YamlValue]] = {}
    for item in context.profile.items("packages"):
        fields = item.fields() or {"source": item}
        identity = identity_of(context, fields["source"])
        if context.wants(ROOT.below(identity).address, item):
            packages[identity] = packages.get(identity, {}) | fields
    return packages


def sources_in(profile: Profile) -> list[YamlValue]:
    return [item.get("source") or item for item in profile.items("packages")]


def source_of(written: YamlValue) -> Source:
    return parse_source(written.value, written.layer.folder)


def identity_of(context: Context, written: YamlValue) -> str:
    return lasting_source(context, source_of(written)).identity


def name_of_item(context: Context, folder: str, item: Json) -> str:
    return lasting_source(context, parse_source(str(files.package_source(item)), folder)).identity


def locked_source(context: Context, written: YamlValue) -> str:
    """The source as written, at the version in pi.lock if it floats."""
    version = context.locks.pin_of(written)
    return source_of(written).at(version) if version else str(written.value)


def locked_state(context: Context, written: YamlValue) -> PackageState:
    tree = context.locks.tree_of(written)
    is_followed = tree and not other_installer(context)
    return PackageState(locked_source(context, written), tree=trees.as_text(tree) if tree and is_followed else "")


def other_installer(context: Context) -> str:
    """What installs this profile's npm packages, where it is not npm run by us. That cannot be given a tree."""
    from reconciler.pi.install import npm

    if context.project:
        return "pi"
    declared = context.profile.merged("settings").get("npmCommand")
    command = declared.value if declared else context.settings.get(("npmCommand",))
    manager = npm.Npm(tuple(map(str, command))).manager if isinstance(command, list) and command else "npm"
    return "" if manager == "npm" else manager


def after_apply(context: Context) -> list[str]:
    """The identities of the packages that pi will have: the profile's, and those of the user's that stay."""
    kept = []
    for identity in as_map(context.settings.keyed.get("packages")):
        place = ROOT.below(identity)
        if not context.goes_unless_declared(place.address, place.below("source").location):
            kept.append(identity)
    return [*declared(context), *kept]


def claims(context: Context) -> Iterator[Claim]:
    _check_duplicates(context)
    for identity, fields in declared(context).items():
        place, written = ROOT.below(identity).as_unit(), fields["source"]
        source, text = lasting_source(context, source_of(written)), locked_source(context, written)
        if problem := _problem(source, written.value):
            context.error("invalid-package", problem, place.address, written)
            continue
        installation, when = Location(Kind.PACKAGE, identity), UNCONDITIONAL
        if source.kind == "local":
            text, blocker = _local_entry(context, place, source, written)
            when = Conditions(blocker=blocker)
            if blocker and not context.project:  # This makes it count as drift, though its entry is in place.
                yield place.claim(PackageState(text), written, when=when)._replace(location=installation)
            else:
                with context.reporting(place.address, written.origin):
                    yield from _local_code(context, place, written, source.name, blocker)
        elif not context.project:  # pi installs a project's packages itself, so there the entry is the whole claim.
            when, blocker = Conditions(awaits=installation), _blocker(context, place, written)
            claim = place.claim(locked_state(context, written), written, when=Conditions(blocker=blocker))
            yield claim._replace(location=installation)
        for key, field in fields.items():
            yield place.below(key).claim(text if key == "source" else field.value, field, when=when)


def _local_code(
    context: Context, place: JsonPlace, written: YamlValue, target: str, blocker: Blocker | None
) -> Iterator[Claim]:
    """The claims of its copy, if it needs one. In a project, the code must be there in every clone."""
    origin = source_of(written).name
    if context.project and not context.is_cached(origin):
        ProjectFence(context.live.target).require_linkable(origin)
    if blocker:
        raise ReconcileError(blocker.notice)
    if context.is_cached(origin):
        context.named_sources.add(origin)
        found = read_source(context, origin, context.disk.is_dir(origin))
        yield from copy_claims(context, place.below("files").claim(MISSING, written), found, target)


def live_items(context: Context) -> list[LiveItem]:
    if context.project:
        return [ROOT.live_item()]
    in_store = context.live.disk.package_json(f"{context.root}/npm").get("dependencies")
    identities = [*as_map(context.settings.keyed.get("packages")), *(f"npm:{name}" for name in as_map(in_store))]
    installed = filter(re.compile(rf"npm:{_NPM_NAME}|git:[^\0]+").fullmatch, dict.fromkeys(identities))
    on_disk = [LiveItem(ROOT.below(identity).address, Location(Kind.PACKAGE, identity)) for identity in installed]
    return [ROOT.live_item(), *on_disk]


def lasting_source(context: Context, source: Source) -> Source:
    """The source at a path that outlives this run. A local package in the download cache is copied out of it."""
    for checkout in context.cached_folders:
        if source.kind == "local" and folders.is_within(source.name, checkout):
            copies = context.live.path(_FROM_REPOSITORY)
            if checkout != context.checkout:  # Each base gets a folder, named as its repository is in the cache.
                copies += "/" + os.path.basename(os.path.dirname(checkout))
            return source._replace(name=copies + source.name.removeprefix(checkout))
    return source._replace(name=context.live.lasting_path(source.name))


def local_folders(context: Context) -> list[str]:
    """Where the code of the profile's and the user's local packages lies."""
    identities = [*declared(context), *as_map(context.settings.keyed.get("packages"))]
    return [source.name for each in identities if (source := parse_identity(each, context.root)).kind == "local"]


def _check_duplicates(context: Context) -> None:
    seen: dict[tuple[int, str], YamlValue] = {}
    for item in context.profile.items("packages"):
        identity = source_of(item.get("source") or item).identity
        first = seen.setdefault((item.layer.rank, identity), item)
        if first is not item:
            message = f"this package is listed twice, first on line {first.origin.line}"
            context.error("duplicate", message, ROOT.below(identity).address, item)


def _problem(source: Source, text: str) -> str | None:
    if source.kind == "npm" and not re.fullmatch(_NPM_NAME, source.name):
        return "this is not the name of an npm package"
    if source.kind == "local" and re.match(r"git:|git@|github:|https?:|ssh:", text):
        return "pi would take this for a local path; a git source is git:HOST/OWNER/REPO[@REF], or a URL"
    if source.kind == "git" and "@" in source.name:
        return "pi would take this branch for a part of the repository's name; start the source with https://"
    return "a version or ref cannot start with `-`" if (source.wanted or "").startswith("-") else None


def _local_entry(context: Context, place: JsonPlace, source: Source, written: YamlValue) -> tuple[str, Blocker | None]:
    """The text of a local package's entry. One that is already in the settings is kept, if it serves every clone."""
    key = context.live.file_key(source.name)
    spelling = folders.contract_home(key) if os.path.isabs(key) else f"./{key}"
    if context.project and os.path.isabs(key):
        spelling = os.path.relpath(key, context.root)
    live = context.settings.get(place.below("source").path)
    is_kept = isinstance(live, str) and not (context.project and names_this_machine(live))
    text, origin = str(live) if is_kept else spelling, source_of(written).name
    if context.is_coming(origin) or not context.live.is_real or context.disk.exists(origin):
        return text, None
    hint = "put it there, or declare it in an overlay for the machines that have it"
    if "/" not in written.value:
        hint = "a package from npm is written npm:NAME"
    message = f"{folders.contract_home(origin)} does not exist"
    return text, Blocker(Notice("package-missing", message, place.address, written.origin, hint))


def _blocker(context: Context, place: JsonPlace, written: YamlValue) -> Blocker | None:
    if context.network is Network.OFFLINE:
        code, message, hint = "offline", "installing it needs the network", "run again without --offline"
    elif context.installed is None and not context.is_pinned:
        code, message, hint = "pi-missing", "there is no pi to install it for", "pin one in the `pi` section"
    else:
        return None
    return Blocker(Notice(code, message, place.address, written.origin, hint))


def capture(reader: MachineReader) -> None:
    captured, packages = reader.capture, reader.keyed_documents[files.SETTINGS].get("packages", Members())
    if not isinstance(packages, Members):
        captured.skip("dropped-by-pi", ("packages",), "in settings.json this is not a list")
        return
    for identity, fields in packages.items():
        address = ("packages", identity)
        if is_shadowed(identity):
            captured.skip("dropped-by-pi", address[:1], PASSED_OVER)
        elif reader.values.screen.in_value(fields["source"], ("source",)):
            hint = "let git or npm hold the login, and write the source without it"
            captured.skip("secret", address, "its source holds a secret", hint)
        elif parse_source(fields["source"], reader.live.root).kind == "local":
            # pi reads a relative path from the agent directory, and a profile from its own folder.
            captured.put(*address, fields | {"source": identity})
        else:
            captured.put(*address, dict(fields))


def _name_gaps(reader: MachineReader) -> None:
    """A local package among the dotfiles is no gap, since it can be named from the profile."""
    from reconciler.engine.installers import INSTALLERS

    capture, live, dotfiles = reader.capture, reader.live, reader.dotfiles
    for identity, fields in as_map(capture.tree.get("packages")).items():
        address, source = ("packages", identity), parse_source(identity, live.root)
        if work := INSTALLERS[Kind.PACKAGE].local_work(live, Location(Kind.PACKAGE, identity), Ledger()):
            message = f"its clone holds work that is not captured: {listed(work, 5)}"
            capture.warn("local-changes", address, message, PUSH_THE_WORK)
        if source.kind != "local" or not os.path.exists(source.name):
            continue
        if not capture.is_project and reader.brings(source.name):
            if folders.is_within(source.name, live.root) and live.root != folders.usual_agent_dir():
                message = "is named by its path in this agent directory, which is not the usual one"
                hint = "use the same agent directory there, or set the package's path in an overlay"
                capture.warn("machine-path", address, message, hint)
        elif dotfiles.top and folders.is_within(source.name, dotfiles.top):
            relative = os.path.relpath(source.name, dotfiles.folder)
            fields["source"] = relative if relative.startswith("../") else f"./{relative}".removesuffix("/.")
        else:
            message = "is a local package outside the agent directory, so its code is not captured"
            hint = "put it at the same path there, or move it beside the profile, or name it as a git: package"
            capture.warn("local-package", address, message, hint)


def _confirm(evidence: Evidence, address: Address, _claims: list[Claim]) -> Answer:
    folder = parse_identity(address[1], evidence.agent_dir).folder(evidence.agent_dir)
    if not evidence.answers.is_up:
        return evidence.blame([folder])
    entry, folder = evidence.settings.get(address), REAL.real_path(folder)
    if entry is MISSING or not os.path.exists(folder):
        return UNCONFIRMED, "it is not installed"
    kinds = dict.fromkeys((EXTENSIONS, *LOADED_BY_PI))
    counts = Counter(kind for kind in kinds for path in evidence.loaded[kind.folder] if folders.is_within(path, folder))
    if counts:
        return CONFIRMED, ", ".join(counted(count, kind.noun) for kind, count in counts.items())
    if len(as_map(entry)) > 1:
        return UNCHECKED, "installed; its filters leave pi nothing to load"
    return UNCONFIRMED, "it is installed, and pi loads nothing from it"


def _tracked(context: Context, version_of: VersionOf) -> Iterator["Tracked"]:
    """A local package has no releases."""
    from reconciler.pi.install import npm
    from reconciler.sections.upstream import Tracked, of_git, of_npm

    for identity, fields in declared(context).items():
        written = fields["source"]
        source = source_of(written)
        if source.kind == "local":
            continue
        current = (source.wanted or "").removeprefix("v") if source.is_exact else version_of(written)
        if source.kind == "git":
            ask = partial(of_git, source.clone_url, source.wanted)
        else:
            asked = npm.Npm.of(context.live.target.agent_dir, context.project)
            ask = partial(of_npm, asked, source.alias_of or source.name, source.wanted, current)
        yield Tracked((("packages", identity),), written.value, (written,), current, not source.is_exact, ask, True)


SECTION = Section(
    "packages",
    claims,
    Spelling(
        capture,
        is_list=at_the_top,
        spell_item=lambda _name, fields: fields if len(fields) > 1 else fields["source"],
        comment="`reconcile lock` pins those that have no exact version.",
        item_key="source",
        name_of_item=name_of_item,
        indivisible=2,
        tracked=_tracked,
        name_gaps=_name_gaps,
    ),
    Inspecting(
        noun="package",
        describe=descriptions.package,
        bookkeeping={"source": "its entry in the settings"},
        confirm=_confirm,
        inventory=lambda setup: setup.packages(),
    ),
    live_items=live_items,
    compiles_last=True,
    needs_restart=True,
    can_stop_pi=always,
    names_source=lambda keys: keys[1:] in ((), ("source",)),
)
