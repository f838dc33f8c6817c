"""What pi would load if it were started in a folder, read from the disk alone."""

import os
from collections.abc import Iterator

from reconciler.disk import REAL, Disk
from reconciler.documents.values import Json, Members, as_map
from reconciler.pi import discovery, facts, files, locate, mcp, migrations
from reconciler.pi.discovery import Found
from reconciler.pi.filters import Filters, IgnoreFiles, found_by_glob, includes_among, is_glob
from reconciler.pi.install import packages
from reconciler.pi.precedence import (
    ACTIVE,
    NOT_INSTALLED,
    UNTRUSTED,
    ConfigFolder,
    Item,
    Search,
    Sighting,
    ignore_reason,
    judged,
    ranked,
)
from reconciler.pi.project import FOLDER as PROJECT_FOLDER
from reconciler.pi.project import is_trusted, settings_in
from reconciler.pi.release import Release
from reconciler.pi.resource_kinds import EXTENSIONS, TEMPLATES, ResourceKind
from reconciler.pi.sources import Source, parse_source
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.wording import counted

_LOGIN_TYPES = {"api_key": "API key", "oauth": "OAuth"}


class Setup:
    def __init__(
        self, agent_dir: str, cwd: str | None, pi: locate.Pi | None, *, as_if_trusted: bool = False, disk: Disk = REAL
    ) -> None:
        """Without `cwd`, this is what pi loads in every folder."""
        self.release = Release.of(pi)
        self.disk, self.version = disk, self.release.version
        project = os.path.join(cwd or "/", PROJECT_FOLDER)
        settings = _settings_as_read(project, self.release) if cwd else {}
        trusted = as_if_trusted or bool(cwd and is_trusted(cwd, agent_dir))
        self.project = ConfigFolder("project", project, settings, trusted, self.version, disk)
        self.user = ConfigFolder(
            "user", agent_dir, _settings_as_read(agent_dir, self.release), True, self.version, disk
        )
        self.configs = (self.project, self.user) if cwd else (self.user,)  # The stronger comes first.
        self.warnings: list[Notice] = []  # These name the files that could not be read.
        listed = [source.identity for config in self.configs if config.is_trusted for source, _ in _packages(config)]
        self.mcp_reader = mcp.reader_of(self.version, listed)

    def read(self, folder: str, file: str) -> dict[str, Json]:
        """One of pi's JSON files. One that cannot be read is empty, and is named among the warnings."""
        try:
            document = files.read_document(folder, file, disk=self.disk)
            if file == files.MCP and self.mcp_reader == mcp.PI and document.data is not None:
                mcp.require_strict_json(folder, document.data, self.version)
            return as_map(document.get(()))
        except ReconcileError as error:
            self.warnings += error.notices
            return {}

    def providers(self) -> list[Item]:
        """Those of models.json, by name only, without any URL or key."""
        found = []
        for name, provider in as_map(self.read(self.user.path, files.MODELS).get("providers")).items():
            rows = as_map(provider).get("models")
            count = len(set(map(files.row_name, rows)) - {None}) if isinstance(rows, list) else 0
            detail = counted(count, "model") if count else ""
            found.append(Item(name, f"{self.user.path}/{files.MODELS}", self.user.name, detail=detail))
        return found

    def logins(self) -> list[Item]:
        path, origin = f"{self.user.path}/{files.AUTH}", self.user.name
        types = {name: str(as_map(login).get("type")) for name, login in self.read(self.user.path, files.AUTH).items()}
        return [Item(name, path, origin, detail=_LOGIN_TYPES.get(type_, "")) for name, type_ in types.items()]

    def sources(self) -> list[tuple[ConfigFolder, Source]]:
        return [(config, source) for config in self.configs for source, _ in _packages(config)]

    def packages(self) -> list[Item]:
        return ranked([_package_item(config, source) for config, source in self.sources()])

    def resources(self, kind: ResourceKind) -> list[Item]:
        """The resources of one kind that pi comes across, the strongest first."""
        own = [_seen_from(config, each) for config in self.configs for each in Search(kind, config).sightings()]
        packaged = list(self._in_packages(kind))
        # Where one path is found twice, a package decides, then the settings, then a folder.
        by_path: dict[str, Sighting] = {}
        for each in sorted(packaged + sorted(own, key=lambda each: not each.is_listed), key=_is_passed_over):
            by_path.setdefault(each.item.path, each)
        deciding = [each for each in own + packaged if by_path[each.item.path] is each]
        by_file: dict[str, Sighting] = {}  # pi takes a file once, however many links lead to it
        for each in sorted(deciding, key=_is_passed_over):
            by_file.setdefault(os.path.realpath(each.item.path), each)
        kept = {each.item.path for each in by_file.values()}
        found = [each.item for each in deciding if each.item.path in kept]
        if kind is TEMPLATES:
            found = [_with_header_checked(self.disk, each) for each in found]
        return found if kind is EXTENSIONS else ranked(found)

    def _in_packages(self, kind: ResourceKind) -> Iterator[Sighting]:
        """The resources that packages bring.

        Where a package is listed twice, a project's last entry counts, or else the user's first.
        """
        users = list(_packages(self.user))
        projects = {source.identity: (source, entry) for source, entry in _packages(self.project)}
        done, adjusted = set[str](), set[str]()
        for source, entry in projects.values():
            root = source.folder(self.project.path)
            # With `autoload: false` a project only adjusts the user's entries, whose files it then means.
            is_adjustment = entry.get("autoload") is False
            if is_adjustment:
                root = next((own.folder(self.user.path) for own, _ in users if own.identity == source.identity), root)
            if self.project.is_trusted:
                (adjusted if is_adjustment else done).add(source.identity)
            yield from (_seen_from(self.project, each) for each in _in_package(kind, self.project, source, root, entry))
        for source, entry in users:
            if source.identity not in done - adjusted:
                yield from _in_package(kind, self.user, source, source.folder(self.user.path), entry)
            done.add(source.identity)


def _settings_as_read(folder: str, release: Release) -> dict[str, Json]:
    renamed = migrations.settings(settings_in(folder), release)
    return {key: list(value) if isinstance(value, Members) else value for key, value in renamed.items()}


def _seen_from(config: ConfigFolder, sighting: Sighting) -> Sighting:
    return sighting._replace(item=config.unless_untrusted(sighting.item))


def _is_passed_over(sighting: Sighting) -> bool:
    return sighting.is_ignored or sighting.item.state == UNTRUSTED


def _with_header_checked(disk: Disk, template: Item) -> Item:
    """A template's name does not depend on its header, so the search has not read that."""
    fault = discovery.header_of(disk, template.path).fault if template.state == ACTIVE else None
    return judged(template, "", str(fault or ""))


def _packages(config: ConfigFolder) -> Iterator[tuple[Source, dict[str, Json]]]:
    """Each source, with its filters."""
    entries = config.settings.get("packages")
    if isinstance(entries, list):
        for entry in entries:
            if text := files.package_source(entry):
                yield parse_source(text, config.path), as_map(entry)


def _package_item(config: ConfigFolder, source: Source) -> Item:
    item = Item(source.identity, source.folder(config.path), config.name)
    if not config.is_trusted:
        return config.unless_untrusted(item)
    if not os.path.exists(item.path):
        return item._replace(state=NOT_INSTALLED, detail="it is not installed")
    if source.kind == "local":
        return item
    version = packages.installed(source, config.path) or "nothing"
    if source.kind == "git":  # pi loads a clone at whatever commit it is
        return item._replace(detail=version[:12])
    if packages.is_satisfied(source, config.path):
        return item._replace(detail=version)
    return item._replace(state=NOT_INSTALLED, detail=f"{version} is installed, not {source.wanted}")


def brought_by(disk: Disk, source: Source, root: str, kind: ResourceKind, version: str) -> list[str]:
    """The names of what pi would load from a package that lies at `root`, without any filter."""
    sightings = _in_package(kind, ConfigFolder("user", root, {}, True, version, disk), source, root, {})
    return [each.item.name for each in sightings if each.item.state == ACTIVE]


def _in_package(
    kind: ResourceKind, config: ConfigFolder, source: Source, root: str, entry: dict[str, Json]
) -> Iterator[Sighting]:
    """`entry` is the package's object in the settings, and is empty where that is only a source."""
    filters = Filters(discovery.entries_of(entry.get(kind.folder)), root, config.version)
    package = source.identity if config.name == "user" else None
    left_out = "the package's filters leave it out"
    for name, path, fault, ignored_by in _package_files(
        config.disk, kind, root, entry, source.kind == "local", config.version
    ):
        is_passed_over = bool(ignored_by)
        if ignored_by:
            why_off = ignore_reason(ignored_by)
        elif path == root:  # no filter applies to a package that is one file
            why_off = ""
        elif entry.get("autoload") is False:
            last = filters.last_about(path)
            is_switched_on = last and last[0] not in "-!"
            why_off = "" if is_switched_on else left_out
            is_passed_over = last is None
        elif entry.get(kind.folder) == []:
            why_off = left_out
        else:
            why_off = filters.why_off(path, includes_among(filters.entries))
        if kind is EXTENSIONS and path != root:
            name = os.path.relpath(path, root)
        yield Sighting(judged(Item(name, path, source.identity, package=package), why_off, fault), is_passed_over)


def _package_files(
    disk: Disk, kind: ResourceKind, root: str, entry: dict[str, Json], is_local: bool, version: str
) -> list[Found]:
    def find(path: str) -> list[Found]:
        path = os.path.normpath(os.path.join(root, path))
        return discovery.find(disk, kind.folder, path, deep=True, ignore_files=IgnoreFiles(disk, path, version))

    if disk.is_file(root):
        return find(root) if kind is EXTENSIONS else []
    lists = discovery.manifest_lists(disk, root)
    listed = (lists or {}).get(kind.folder)
    is_filtered = kind.folder in entry or entry.get("autoload") is False
    # If the package has a filter and its manifest has an empty list, pi looks in the usual folder instead.
    if listed or (listed is not None and not is_filtered):
        found = []
        for each in includes_among(listed):
            paths = found_by_glob(each, root) if is_glob(each) else [each]
            for path in paths:
                found += find(path)
        return [each for each in found if not Filters(listed, root, version).why_off(each.path, [])]
    if not entry:
        if lists or (lists is not None and not facts.has(version, "manifest-without-lists")):
            return []
        if is_local and kind is EXTENSIONS and not any(disk.exists(f"{root}/{key}") for key in files.RESOURCE_ARRAYS):
            return [Found(os.path.basename(root), path) for path in discovery.extension_entries(disk, root)]
    return find(kind.folder)
