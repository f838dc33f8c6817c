"""What pi would load if it were started in a folder, read from the disk alone."""

import os
from collections.abc import Callable, Iterator, Mapping

from reconciler.disk import REAL, Disk
from reconciler.documents.values import Json, Members, as_list, as_map
from reconciler.pi import discovery, facts, files, locate, mcp, precedence, project
from reconciler.pi.discovery import Found
from reconciler.pi.filters import Filters, IgnoreFiles, found_by_glob, includes_among, is_glob
from reconciler.pi.precedence import ACTIVE, DISABLED, INVALID, ConfigFolder, Item, Search, judged, ranked
from reconciler.pi.release import Release
from reconciler.pi.resource_kinds import EXTENSIONS, TEMPLATES, ResourceKind
from reconciler.pi.sources import Source, parse_source
from reconciler.system import folders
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
        self.user = ConfigFolder("user", agent_dir, self._settings_in(agent_dir), True, self.version, disk)
        folder = os.path.join(cwd or "/", project.FOLDER)
        is_trusted = as_if_trusted or bool(cwd and project.is_trusted(cwd, agent_dir))
        settings = self._settings_in(folder) if cwd else {}
        self.project = ConfigFolder("project", folder, settings, is_trusted, self.version, disk)
        self.configs = (self.project, self.user) if cwd else (self.user,)  # The stronger comes first.
        self.warnings: list[Notice] = []  # These name the files that could not be read.
        listed = [source.identity for config, source in self.sources() if config.is_trusted]
        self.mcp_reader = mcp.reader_of(self.version, listed)

    def _settings_in(self, folder: str) -> dict[str, Json]:
        renamed = self.release.migrated_settings(project.settings_in(folder))
        return {key: list(value) if isinstance(value, Members) else value for key, value in renamed.items()}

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
            count = len(set(map(files.row_name, as_list(as_map(provider).get("models")))) - {None})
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
        own = [config.unless_untrusted(each) for config in self.configs for each in Search(kind, config).sightings()]
        packaged = list(self._in_packages(kind))
        # Where one path is found twice, a package decides, then the settings, then a folder.
        by_path = _deciding(packaged + sorted(own, key=lambda each: not each.is_listed), str)
        found = [each for each in own + packaged if by_path[each.path] is each]
        by_file = _deciding(found, os.path.realpath).values()  # pi takes a file once, however many links lead to it.
        kept = {each.path for each in by_file}
        found = [each for each in found if each.path in kept]
        if kind is TEMPLATES:
            found = list(map(self._with_header_checked, found))
        return found if kind is EXTENSIONS else ranked(found)

    def _with_header_checked(self, template: Item) -> Item:
        """A template's name does not depend on its header, so the search has not read that."""
        fault = discovery.header_of(self.disk, template.path).fault if template.state == ACTIVE else None
        return judged(template, "", str(fault or ""))

    def _in_packages(self, kind: ResourceKind) -> Iterator[Item]:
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
            yield from map(self.project.unless_untrusted, _in_package(kind, self.project, source, root, entry))
        for source, entry in users:
            if source.identity not in done - adjusted:
                yield from _in_package(kind, self.user, source, source.folder(self.user.path), entry)
            done.add(source.identity)

    def servers(self) -> list[Item]:
        """The MCP servers that pi or the adapter finds. Their commands and URLs may hold keys, and are left out."""
        found, switched_off = self._pis_servers() if self.mcp_reader == mcp.PI else self._adapters_servers()
        return [
            each._replace(state=DISABLED) if each.state == ACTIVE and switched_off[each.name] else each
            for each in ranked(found)
        ]

    def _servers_in(self, path: str) -> dict[str, Json]:
        return as_map(self.read(*os.path.split(path)).get(mcp.SERVERS))

    def _pis_servers(self) -> tuple[list[Item], Mapping[str, bool | None]]:
        """pi reads the user's file and then the project's, whose entry replaces or adjusts one of the same name."""
        taken: dict[str, Json] = {}
        found: list[Item] = []
        for config in reversed(self.configs):
            path, items, is_project = f"{config.path}/{files.MCP}", [], config is self.project
            for name, server in self._servers_in(path).items():
                if is_project and name in taken and mcp.is_override(server, self.version):
                    if config.is_trusted and not mcp.faults(taken[name] | server, self.version):
                        taken[name] = taken[name] | server
                    continue
                item = Item(name, path, config.name, detail=mcp.transport_of(server))
                if reason := mcp.why_dropped(name, server, taken, is_project, self.version):
                    item = item._replace(state=INVALID, detail=reason)
                elif config.is_trusted:
                    taken[name] = server
                items.append(config.unless_untrusted(item))
            found = items + found
        return found, {name: mcp.is_switched_off(server, mcp.PI) for name, server in taken.items()}

    def _adapters_servers(self) -> tuple[list[Item], Mapping[str, bool | None]]:
        """Without the adapter, these are the servers that nothing reads."""
        reader = self.mcp_reader
        places = [(f"{config.path}/{files.MCP}", config.name) for config in (self.project, self.user)]
        if reader:
            places.insert(1, (os.path.join(os.path.dirname(self.project.path), ".mcp.json"), self.project.name))
            places += [(folders.expand_home(path), "shared") for path in mcp.SHARED_FILES]
        found: list[Item] = []
        is_off: dict[str, bool] = {}  # The strongest entry decides this, even one that has no transport of its own.
        for path, origin in places:
            for name, server in self._servers_in(path).items():
                transport = "http" if "url" in as_map(server) else "stdio" if "command" in as_map(server) else ""
                item, switch = Item(name, path, origin, detail=transport), mcp.is_switched_off(server, reader)
                is_read = self.project.is_trusted or origin != self.project.name
                if switch is not None and is_read:
                    is_off.setdefault(name, switch)
                if reader is None:
                    needs = f"it needs pi {facts.SINCE['mcp']} or {mcp.ADAPTER}"
                    item = item._replace(state=precedence.UNSUPPORTED, detail=needs)
                elif not is_read:
                    item = self.project.unless_untrusted(item)
                elif not transport and origin == self.project.name:
                    continue
                elif not transport:
                    item = item._replace(state=INVALID, detail="it has no command or url")
                else:
                    is_off.setdefault(name, False)
                found.append(item)
        return found, is_off


def _deciding(items: list[Item], key_of: Callable[[str], str]) -> dict[str, Item]:
    """For the key of each path, the first item that pi does not pass over, or else the first."""
    in_order = sorted(items, key=lambda each: each.is_passed_over)
    return {key_of(each.path): each for each in reversed(in_order)}


def _packages(config: ConfigFolder) -> Iterator[tuple[Source, dict[str, Json]]]:
    """Each source, with its filters."""
    for entry in as_list(config.settings.get("packages")):
        if text := files.package_source(entry):
            yield parse_source(text, config.path), as_map(entry)


def _package_item(config: ConfigFolder, source: Source) -> Item:
    from reconciler.pi.install import packages

    item = Item(source.identity, source.folder(config.path), config.name)
    if not config.is_trusted:
        return config.unless_untrusted(item)
    if not os.path.exists(item.path):
        return item._replace(state=precedence.NOT_INSTALLED, detail="it is not installed")
    if source.kind == "local":
        return item
    version = packages.installed(source, config.path) or "nothing"
    if source.kind == "git":  # pi loads a clone at whatever commit it is
        return item._replace(detail=version[:12])
    if packages.is_satisfied(source, config.path):
        return item._replace(detail=version)
    return item._replace(state=precedence.NOT_INSTALLED, detail=f"{version} is installed, not {source.wanted}")


def brought_by(disk: Disk, source: Source, root: str, kind: ResourceKind, version: str) -> list[str]:
    """The names of what pi would load from a package that lies at `root`, without any filter."""
    sightings = _in_package(kind, ConfigFolder("user", root, {}, True, version, disk), source, root, {})
    return [each.name for each in sightings if each.state == ACTIVE]


def _in_package(kind: ResourceKind, config: ConfigFolder, source: Source, root: str, entry: Json) -> Iterator[Item]:
    """`entry` is the package's object in the settings, and is empty where that is only a source."""
    filters = Filters(discovery.entries_of(entry.get(kind.folder)), root, config.version)
    package = source.identity if config.name == "user" else None
    left_out = "the package's filters leave it out"
    for name, path, fault, ignored_by in _package_files(kind, config, source, root, entry):
        is_passed_over = bool(ignored_by)
        if ignored_by:
            why_off = precedence.ignore_reason(ignored_by)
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
        yield judged(Item(name, path, source.identity, package=package, is_passed_over=is_passed_over), why_off, fault)


def _package_files(kind: ResourceKind, config: ConfigFolder, source: Source, root: str, entry: Json) -> list[Found]:
    disk, version, is_local = config.disk, config.version, source.kind == "local"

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
        named = [found_by_glob(each, root) if is_glob(each) else [each] for each in includes_among(listed)]
        found = (each for paths in named for path in paths for each in find(path))
        return [each for each in found if not Filters(listed, root, version).why_off(each.path, [])]
    if not entry:
        if lists or (lists is not None and not facts.has(version, "manifest-without-lists")):
            return []
        if is_local and kind is EXTENSIONS and not any(disk.exists(f"{root}/{key}") for key in files.RESOURCE_ARRAYS):
            return [Found(os.path.basename(root), path) for path in discovery.extension_entries(disk, root)]
    return find(kind.folder)
